// Injects faults in the demo shop and in Wagtail, runs the tests for real, and scores triage.
//
//   node tests/benchmarks/triage/accuracy.mjs E2E_AI DIRECTORY [shop|wagtail]
//
// The runs are kept in DIRECTORY. When they are there already, they are only scored again.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import * as path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { shop, wagtail } from './faults.mjs';
import { startProxy } from './proxy.mjs';

const [binary, directory] = process.argv.slice(2, 4).map((argument) => path.resolve(argument));
const checkout = path.resolve(import.meta.dirname, '../../..');
const wagtailDirectory = path.join(checkout, 'tests/apps/wagtail');
const IMPORT = "import { test, expect } from '@playwright/test';";

const APPS = {
  shop: {
    ...shop,
    timeout: 4000,
    sources: Object.entries(shop.tests).map(([name, body]) => [name, `${IMPORT}\n\ntest('${name}', async ({ page }) => {\n  ${body}\n});\n`]),
    start: (port) => spawn('node', [path.join(checkout, 'examples/shop/app/server.mjs')], { env: { ...process.env, PORT: port }, stdio: 'ignore' }),
  },
  wagtail: {
    ...wagtail,
    timeout: 10000,
    setup: path.join(wagtailDirectory, 'sign-in.ts'),
    sources: wagtail.specs.map((name) => [name, fs.readFileSync(path.join(wagtailDirectory, `tests/${name}.spec.ts`), 'utf8')]),
    start: (port) => spawn(path.join(wagtailDirectory, 'serve.sh'), ['2.16', port], { stdio: 'ignore' }),
  },
};

async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  server.close();
  return port;
}

async function injectFaults(app, root) {
  const writeFile = (file, text) => {
    fs.mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
    fs.writeFileSync(path.join(root, file), text);
  };
  const runGit = (...args) => execFileSync('git', ['-c', 'user.name=Benchmark', '-c', 'user.email=benchmark@example.test', ...args], { cwd: root });
  let [round, port] = [{}, 0];
  const proxy = await startProxy(() => port, (name, attempt) => {
    const fault = round[name]?.once && attempt > 0 ? {} : (round[name] ?? {});
    return { ...fault, distractors: [...(fault.distractors ?? []), ...(app.isNoisy(name) ? ['standing'] : [])] };
  });
  const use = { baseURL: `http://127.0.0.1:${proxy.address().port}`, actionTimeout: app.timeout, launchOptions: { args: ['--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1'] } };
  writeFile('playwright.config.ts', `export default ${JSON.stringify({ testDir: 'tests', globalSetup: app.setup, workers: 2, timeout: 120000, expect: { timeout: app.timeout }, use })};`);
  writeFile('.e2e-ai/config.ts', 'export default { playwright: { video: false } };');
  writeFile('.gitignore', 'node_modules\nauth.json\nruns.json\n');
  fs.symlinkSync(path.join(checkout, 'node_modules'), path.join(root, 'node_modules'));
  runGit('init', '--quiet', '--initial-branch=main');
  const runs = [];
  for (round of [{}, ...app.rounds]) {
    const isBaseline = runs.length === 0;
    const closedPort = await findFreePort();
    for (const [name, source] of app.sources) {
      const preamble = `test.use({ userAgent: ({}, use, info) => use('${name}/' + info.retry) }); test.describe.configure({ retries: ${isBaseline || round[name].once ? 1 : 0} });`;
      const edits = [[IMPORT, `${IMPORT} ${preamble}`], ...(round[name]?.spec ?? []), ['CLOSED_PORT', closedPort]];
      writeFile(`tests/${name}.spec.ts`, edits.reduce((text, [from, to]) => text.replace(from, to), source));
    }
    const hasEdit = Object.values(round).some((fault) => fault.distractors?.includes('edit'));
    writeFile('src/footer.js', `export const footer = '${hasEdit ? 'Sign in to apply for a job' : 'About us'}';\n`);
    if (isBaseline) {
      runGit('add', '--all');
      runGit('commit', '--quiet', '--message', 'Green');
    }
    port = await findFreePort();
    const server = app.start(String(port));
    while (!(await fetch(`http://127.0.0.1:${port}/admin/login/`, { redirect: 'manual' }).catch(() => false))) await sleep(200);
    const test = spawn(binary, ['test', '--json'], { cwd: root, stdio: ['ignore', 'pipe', 'ignore'] });
    const { run } = JSON.parse(Buffer.concat(await test.stdout.toArray()));
    server.kill();
    console.error(run.id, run.counts);
    if (isBaseline && run.counts.failed) throw new Error(`the app failed its tests with no fault injected: see ${run.log}`);
    runs.push(run.id);
    writeFile('runs.json', JSON.stringify(runs.slice(1)));
  }
  proxy.closeAllConnections();
  proxy.close();
}

const results = [];
for (const name of process.argv[4] ? [process.argv[4]] : Object.keys(APPS)) {
  const [app, root] = [APPS[name], path.join(directory, name)];
  if (!fs.existsSync(path.join(root, 'runs.json'))) await injectFaults(app, root);
  for (const [index, id] of JSON.parse(fs.readFileSync(path.join(root, 'runs.json'))).entries()) {
    const { failures } = JSON.parse(execFileSync(binary, ['triage', '--json', '--run', id], { cwd: root }));
    for (const [test, fault] of Object.entries(app.rounds[index])) {
      const failure = failures.find((failure) => failure.file === `tests/${test}.spec.ts`);
      const isCorrect = failure?.category === fault.expected;
      console.log(`${isCorrect ? '✓' : '✘'} ${name} ${index + 1} ${test}: ${fault.expected} → ${failure ? `${failure.category}: ${failure.cause}` : 'the test did not fail'}`);
      if (failure) results.push({ isCorrect, expected: fault.expected, actual: failure.category, hasDistractor: Boolean(fault.distractors) || app.isNoisy(test) });
    }
  }
}
const countResults = (predicate) => results.filter(predicate).length;
const maskedFaultCount = countResults(({ expected, actual }) => ['backend', 'real-bug'].includes(expected) && ['frontend', 'flaky'].includes(actual));
console.log(`${countResults((result) => result.isCorrect)} of ${results.length} right; ${countResults((result) => result.hasDistractor)} had red herrings; ${maskedFaultCount} faults of the app were called frontend or flaky`);
process.exitCode = maskedFaultCount || countResults((result) => result.isCorrect) < 0.95 * results.length ? 1 : 0;
