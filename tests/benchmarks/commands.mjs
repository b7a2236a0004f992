// Times each command that needs no browser, through the command line, the npm launcher and MCP, as a project grows.
// Usage: cargo build --profile dist && npm ci --prefix tests/fixtures/mcp && npm pack --dry-run ./npm && node tests/benchmarks/commands.mjs [ISSUES…]
// Each issue comes with 75 source files. Needs GNU time.

import { spawn, spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, symlinkSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { binary, checkout, env, withTempProject, computeMedian, writeApp, writeIssues } from './project.mjs';

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const launcher = join(checkout, 'npm/bin/e2e-ai.js');
const createEdit = (path) => (cwd) => appendFileSync(join(cwd, path), '// Edited.\n');

const COMMANDS = [
  { line: 'build', name: 'the first `build`', isOnce: true },
  { line: 'build', call: { name: 'build' } },
  { line: 'build qa/PROJ-1.md', call: { name: 'build', arguments: { targets: ['qa/PROJ-1.md'] } } },
  { line: 'status', call: { name: 'status' } },
  { line: 'explain qa/PROJ-1.md', call: { name: 'explain', arguments: { target: 'qa/PROJ-1.md' } } },
  { line: 'graph' },
  { line: 'scan', name: 'the first `scan`', isOnce: true },
  { line: 'scan', call: { name: 'e2e_ai_execute_step', arguments: { step: 'scan' } } },
  { line: 'scan', name: '`scan` after an edit', before: createEdit('src/parts/area1/Form.tsx') },
  { line: 'analyze', name: 'the first `analyze`', isOnce: true },
  { line: 'analyze', call: { name: 'e2e_ai_execute_step', arguments: { step: 'analyze' } } },
  { line: 'status', name: '`status`, with a scan', call: { name: 'status' } },
  { line: 'report' },
  { line: 'test --list' },
  { line: 'test --list --affected HEAD' },
  { line: 'cache stats' },
  { line: 'cache gc' },
  { line: 'config' },
  { line: 'init' },
  { program: 'git', line: 'status --porcelain', name: 'Peer: `git status`' },
  { program: 'node', line: 'node_modules/@playwright/test/cli.js test --list', name: 'Peer: `playwright test --list`' },
  { program: 'node', line: '-e 0', name: 'Peer: `node -e 0`' },
];

async function measureMilliseconds(action, rounds, before) {
  const times = [];
  for (let round = 0; round < rounds; round++) {
    before();
    const start = performance.now();
    await action();
    times.push(performance.now() - start);
  }
  return computeMedian(times).toFixed(0);
}

async function measureCommands({ cwd, writeFile, runProgram }, issueCount) {
  writeIssues(writeFile, issueCount);
  writeApp(writeFile, issueCount * 75);
  writeFile('.gitignore', 'node_modules\n');
  writeFile('playwright.config.ts', "export default { testDir: 'e2e/tests' };\n");
  symlinkSync(join(checkout, 'node_modules'), join(cwd, 'node_modules'));
  runProgram('sh', ['-c', 'git init -q && git add -A && git -c user.name=b -c user.email=b@example.com -c gc.auto=0 commit -qm app']);
  const client = spawn('node', [join(checkout, 'tests/fixtures/mcp/session.mjs'), binary], { cwd, env });
  const replies = createInterface({ input: client.stdout })[Symbol.asyncIterator]();
  await replies.next();
  console.log(`\n${issueCount} issues and ${issueCount * 75} files\n| Command | ms | Peak MB | npm ms | MCP ms |\n|---|--:|--:|--:|--:|`);
  for (const { program, line, name, call, isOnce, before } of COMMANDS) {
    const [args, memoryFile] = [line.split(' '), join(cwd, '.git/memory')];
    const timeAction = (action) => measureMilliseconds(action, isOnce ? 1 : ROUNDS, () => before?.(cwd));
    const runToCompletion = (file, allArgs) => {
      const { status, stderr } = spawnSync(file, allArgs, { cwd, env: { ...env, E2E_AI_BINARY: binary }, stdio: ['ignore', 'ignore', 'pipe'], maxBuffer: 1 << 28 });
      if (status !== 0) throw new Error(`${line}: ${stderr.toString().slice(-1000)}`);
    };
    const callTool = async () => {
      client.stdin.write(`${JSON.stringify(call)}\n`);
      const reply = (await replies.next()).value;
      if (!JSON.parse(reply).structuredContent?.ok) throw new Error(reply);
    };
    const directTime = await timeAction(() => runToCompletion('time', ['-f', '%M', '-o', memoryFile, program ?? binary, ...args]));
    const otherTimes = [call && (await timeAction(() => runToCompletion('node', [launcher, ...args]))), call && (await timeAction(callTool))];
    console.log(`| ${[name ?? `\`${line}\``, directTime, (readFileSync(memoryFile, 'utf8') / 1024).toFixed(0), ...otherTimes].join(' | ')} |`);
  }
  client.stdin.end();
}

for (const issueCount of process.argv.length > 2 ? process.argv.slice(2) : [4, 200, 2000]) await withTempProject((project) => measureCommands(project, Number(issueCount)));
console.log(`load average: ${loadavg()[0].toFixed(1)}`);
