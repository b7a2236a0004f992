// A worker's e2e-ai process, and the connection to it.

import { spawn, type ChildProcessByStdio } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { RpcConnection } from '../../driver/rpc';
import { findBinary } from '../binary';

/** Incremented with any change that an older executable or package would misread. */
const PROTOCOL = '3';

interface ServerProcess {
  child: ChildProcessByStdio<Writable, Readable, Readable>;
  connection: RpcConnection;
  /** Resolves to its stderr once it has exited. */
  exitMessage: Promise<string>;
}

export class ServerConnection {
  private server?: ServerProcess;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly cwd: string) {
    this.startServer();
  }

  private startServer(): ServerProcess {
    const { file, env } = findBinary();
    const child = spawn(file, ['serve-goals', PROTOCOL], { cwd: this.cwd, env });
    let stderr = '';
    child.stderr.on('data', (text) => (stderr += text));
    const exitMessage = new Promise<string>((resolve) => child.on('close', () => resolve(stderr.trim())).on('error', (error) => resolve(error.message)));
    return (this.server = { child, exitMessage, connection: new RpcConnection(child.stdout, child.stdin) });
  }

  /** Runs `exchange` after the queued ones. If it throws, the process is killed. */
  runExchange<T>(exchange: (sendRequest: <Reply>(message: object) => Promise<Reply>) => Promise<T>): Promise<T> {
    const result = this.queue.then(async () => {
      const server = this.server ?? this.startServer();
      try {
        return await exchange((message) => sendMessage(server, message));
      } catch (error) {
        this.close();
        throw error;
      }
    });
    this.queue = result.catch(() => {});
    return result;
  }

  close(): void {
    this.server?.child.kill('SIGKILL');
    this.server = undefined;
  }
}

async function sendMessage<Reply>({ connection, exitMessage }: ServerProcess, message: object): Promise<Reply> {
  connection.sendMessage(message);
  const reply = await Promise.race([connection.receiveMessage<Reply>(), exitMessage.then(() => undefined)]);
  if (reply !== undefined) return reply;
  throw new Error(`e2e-ai ended: ${(await exitMessage) || 'its stderr is empty'}`);
}
