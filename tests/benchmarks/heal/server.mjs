// Runs an app's serve.sh for the duration of a callback.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const isListening = (origin) => fetch(origin, { redirect: 'manual' }).then(() => true, () => false);

export async function withServer({ command, args, env, origin }, callback) {
  if (await isListening(origin)) throw new Error(`${origin} is already in use. Stop that server, or pass another --port.`);
  const server = spawn(command, args, { stdio: ['ignore', 'ignore', 'pipe'], env: { ...process.env, ...env } });
  const exited = once(server, 'exit');
  let stderrTail = '';
  server.stderr.on('data', (chunk) => (stderrTail = (stderrTail + chunk).slice(-2000)));
  while (!(await isListening(origin))) {
    if (server.exitCode !== null) throw new Error(`${command} exited with ${server.exitCode} before it served ${origin}:\n${stderrTail}`);
    await sleep(200);
  }
  try {
    return await callback();
  } finally {
    server.kill();
    await exited;
  }
}
