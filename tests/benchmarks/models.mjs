// How many model calls `analyze` makes on a source tree, and how large its prompts are.
// The model is a loopback mock that changes nothing, so this costs no money.
//
//   node tests/benchmarks/models.mjs path/to/e2e-ai path/to/tree

import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';

const [binary, tree] = process.argv.slice(2).map((path) => resolve(path));
const sizes = [];
const server = createServer(async (request, response) => {
  const body = await json(request);
  sizes.push(body.messages.reduce((sum, message) => sum + message.content.length, 0));
  const answer = body.response_format.json_schema.name.startsWith('feature')
    ? { name: 'A feature', description: 'It is unchanged.', workflows: [], components: [] }
    : { priorities: [], additions: [] };
  response.end(JSON.stringify({ choices: [{ message: { content: JSON.stringify(answer) } }] }));
});
await new Promise((onListening) => server.listen(0, '127.0.0.1', onListening));

const cwd = mkdtempSync(join(tmpdir(), 'e2e-ai-models-'));
cpSync(tree, cwd, { recursive: true, filter: (path) => !/\/(node_modules|\.git|\.e2e-ai)$/.test(path) });
const env = { OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`, AI_MODEL: 'stand-in' };
const runCommand = async (...args) =>
  JSON.parse((await promisify(execFile)(binary, [...args, '--json', '--max-calls', '10000'], { cwd, env })).stdout);

try {
  const { files } = await runCommand('scan', '--scan-dir', '.');
  const [first, second] = [await runCommand('analyze'), await runCommand('analyze')];
  sizes.sort((a, b) => a - b);
  console.log({
    files,
    features: first.features,
    calls: first.modelCalls,
    callsAgain: second.modelCalls,
    medianBytes: sizes[sizes.length >> 1],
    largestBytes: sizes.at(-1),
  });
} finally {
  rmSync(cwd, { recursive: true });
  server.close();
}
