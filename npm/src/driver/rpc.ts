// The connection to e2e-ai: one JSON document on each line. `crates/playwright/src/rpc.rs` is the other side.

import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';

/** A loopback port, and the token that authenticates a connection to it. */
export interface RpcAddress {
  port: number;
  token: string;
}

/** A `JSON.stringify` replacer that also runs in the page. A lone surrogate is not valid UTF-8. */
export function replaceLoneSurrogates(_key: string, value: unknown): unknown {
  if (typeof value === 'string') return value.toWellFormed();
  const hasMalformedKey = typeof value === 'object' && value !== null && !Array.isArray(value) && Object.keys(value).some((key) => !key.isWellFormed());
  return hasMalformedKey ? Object.fromEntries(Object.entries(value).map(([key, field]) => [key.toWellFormed(), field])) : value;
}

export class RpcConnection {
  private readonly lines: AsyncIterator<string>;

  constructor(input: Readable, private readonly output: Writable) {
    // A broken pipe means that the peer has exited, which `receiveMessage` reports.
    output.on('error', () => {});
    this.lines = createInterface({ input })[Symbol.asyncIterator]();
  }

  static open({ port, token }: RpcAddress): RpcConnection {
    const socket = connect(port, '127.0.0.1').setNoDelay();
    const connection = new RpcConnection(socket, socket);
    connection.sendMessage(token);
    return connection;
  }

  sendMessage(message: unknown): void {
    this.output.write(`${JSON.stringify(message ?? null, replaceLoneSurrogates)}\n`);
  }

  /** Returns `undefined` once the peer has disconnected. */
  async receiveMessage<Message>(): Promise<Message | undefined> {
    const line = await this.lines.next().catch(() => undefined);
    return line && !line.done ? JSON.parse(line.value) : undefined;
  }

  /** Sends `message` and returns the next message. Throws if the peer has disconnected. */
  async sendRequest<Reply>(message: unknown): Promise<Reply> {
    this.sendMessage(message);
    const reply = await this.receiveMessage<Reply>();
    if (reply === undefined) throw new Error('e2e-ai closed the connection');
    return reply;
  }

  close(): void {
    this.output.destroy();
  }
}
