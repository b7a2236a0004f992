// Compares `status` in a live MCP session with `status` in a new process.
// Usage: cargo build --profile dist && npm ci --prefix tests/fixtures/mcp && node tests/benchmarks/live.mjs [KEYS [FILES]]

import { spawn } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { binary, checkout, computeMedian, env, withTempProject, writeApp, writeIssues } from './project.mjs';

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const [keyCount = 2500, fileCount = keyCount * 6] = process.argv.slice(2).map(Number);

async function measureMilliseconds(action, prepare) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await prepare?.();
    const start = performance.now();
    await action();
    times.push(performance.now() - start);
  }
  return computeMedian(times);
}

await withTempProject(async ({ cwd, writeFile, runProgram }) => {
  writeIssues(writeFile, keyCount);
  // With no Playwright, `replay` stays stale, and so would each step after it.
  appendFileSync(join(cwd, '.e2e-ai/graph.toml'), '[rule.replay]\non_demand = true\n[rule.scenario]\nin = ["record.code", "annotate?"]\n');
  writeApp(writeFile, fileCount);
  runProgram(binary, ['build']);
  runProgram(binary, ['scan']);
  const client = spawn('node', [join(checkout, 'tests/fixtures/mcp/session.mjs'), binary], { cwd, env });
  const replies = createInterface({ input: client.stdout })[Symbol.asyncIterator]();
  await replies.next();
  const callStatus = async () => {
    client.stdin.write(`${JSON.stringify({ name: 'status' })}\n`);
    const reply = (await replies.next()).value;
    if (!JSON.parse(reply).structuredContent?.ok) throw new Error(reply);
  };
  const newProcessTime = await measureMilliseconds(() => runProgram(binary, ['status']));
  // The first call starts the watches, the second is the first whose database is kept, and the third waits for that.
  for (let call = 0; call < 3; call++) await callStatus();
  let newFileCount = 0;
  const addFile = () => writeFile(`src/new${newFileCount++}.ts`, 'export {};\n');
  const rows = [
    ['A new process', newProcessTime],
    ['Live, unchanged', await measureMilliseconds(callStatus)],
    ['Live, after an edit', await measureMilliseconds(callStatus, () => appendFileSync(join(cwd, 'qa/PROJ-1.md'), 'Edited.\n'))],
    // After a rescan, the server checks its watches in the background, and a call that comes at once waits for that.
    ['Live, after a new file', await measureMilliseconds(callStatus, () => setTimeout(newProcessTime).then(addFile))],
    ['Live, after a new file, with no pause', await measureMilliseconds(callStatus, addFile)],
  ];
  client.stdin.end();
  console.log(`${keyCount} keys and ${fileCount} source files\n| \`status\` | ms | Ratio |\n|---|--:|--:|`);
  for (const [name, time] of rows) console.log(`| ${name} | ${time.toFixed(0)} | ${(time / newProcessTime).toFixed(3)} |`);
});
console.log(`load average: ${loadavg()[0].toFixed(1)}`);
