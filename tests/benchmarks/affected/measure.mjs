// Breaks each source file of an app in turn, and compares the tests that fail with those that `--affected` selects.
// A broken file's functions all throw. So that one build serves every file, a copy of the app gets a switch in each function.
//
//   node measure.mjs instrument COPY       then build the copy, and serve it at BROKEN_URL
//   node measure.mjs fail APP COPY [N]     writes COPY/failing.json; every Nth file gets the whole suite
//   node measure.mjs select APP COPY [FILE…] after a passing `e2e-ai test` in APP, whose Playwright config reads BASE_URL
//
// A test that never enters a file cannot fail by it, so only those that do are run against it.

import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';

const binary = process.env.E2E_AI ?? resolve(import.meta.dirname, '../../../target/dist/e2e-ai');
const [command, ...rest] = process.argv.slice(2);
const [app, copy = app] = rest.slice(0, 2).map((path) => resolve(path));

function listSources() {
  const files = execFileSync('git', ['ls-files', '*.ts', '*.tsx', '*.jsx'], { cwd: app, encoding: 'utf8' }).trim().split('\n');
  return files.filter((file) => !/[./](d|config)\.ts$/.test(file));
}

/** The file with `call` at the start of each function. One with no function makes the call as it loads. */
function insertCall(file, call) {
  const ts = createRequire(join(app, 'package.json'))('typescript');
  const text = readFileSync(join(app, file), 'utf8');
  const inserts = [];
  const visitNode = (node) => {
    if (ts.isFunctionLike(node) && node.body && ts.isBlock(node.body)) {
      const directives = node.body.statements.filter((it) => ts.isExpressionStatement(it) && ts.isStringLiteral(it.expression));
      inserts.push([directives.at(-1)?.end ?? node.body.getStart() + 1, `;${call};`]);
    } else if (ts.isArrowFunction(node)) inserts.push([node.body.getStart(), `(${call},`], [node.body.end, ')']);
    ts.forEachChild(node, visitNode);
  };
  visitNode(ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true));
  if (!inserts.length) inserts.push([text.length, `\n;${call};\n`]);
  const reversedInserts = inserts.toSorted((a, b) => a[0] - b[0]).toReversed();
  return reversedInserts.reduce((all, [offset, added]) => all.slice(0, offset) + added + all.slice(offset), text);
}

function instrumentSources() {
  const [state, hits] = ['broken.txt', 'hits.txt'].map((name) => JSON.stringify(join(copy, name)));
  for (const file of listSources()) {
    const [name, mark] = [JSON.stringify(file), JSON.stringify(encodeURIComponent(file))];
    const check = `
function __enter() {
  const world = globalThis, fs = world.process?.getBuiltinModule?.('fs');
  const broken = fs ? fs.readFileSync(${state}, 'utf8') : /broken=([^;]*)/.exec(world.document.cookie)?.[1] ?? '';
  if (broken === ${mark}) throw new Error('broken');
  if (!broken.startsWith('http')) return;
  if (fs) fs.appendFileSync(${hits}, Date.now() + ' ' + ${name} + '\\n');
  else if (!world[${name}]) world[${name}] = world.navigator.sendBeacon(broken, Date.now() + ' ' + ${name});
}`;
    writeFileSync(join(copy, file), `${insertCall(file, '__enter()')}\n${check}\n`);
  }
  writeFileSync(join(copy, 'broken.txt'), '');
}

/** Each test's result, with the copy's switch set to `state`. */
function runTests(state, titles) {
  const cookie = { name: 'broken', value: state, url: process.env.BROKEN_URL };
  const config = join(app, '.e2e-ai-broken.config.mjs');
  const configImport = "import config from './playwright.config.mjs';";
  writeFileSync(config, `${configImport}\nexport default { ...config, workers: 1, use: { ...config.use, storageState: ${JSON.stringify({ cookies: [cookie] })} } };`);
  writeFileSync(join(copy, 'broken.txt'), state);
  const grep = titles ? [`--grep=(${titles.map((title) => title.replace(/[^\w ]/g, '\\$&')).join('|')})$`] : [];
  const options = { cwd: app, env: { ...process.env, BASE_URL: process.env.BROKEN_URL }, maxBuffer: 1 << 28 };
  const { stdout } = spawnSync('node', ['node_modules/@playwright/test/cli.js', 'test', '-c', config, '--reporter=json', ...grep], options);
  rmSync(config);
  return JSON.parse(stdout).suites.flatMap((suite) => suite.specs.map((spec) => ({ title: spec.title, ...spec.tests[0].results[0] })));
}

/** The titles of the tests that enter each file. */
async function collectCoverage() {
  const log = join(copy, 'hits.txt');
  writeFileSync(log, '');
  const collector = new Worker(import.meta.filename, { workerData: log, argv: process.argv.slice(2) });
  const tests = runTests(await new Promise((done) => collector.once('message', done)));
  await collector.terminate();
  const failedTests = tests.filter((test) => test.status !== 'passed');
  if (failedTests.length) throw new Error(`These fail with nothing broken: ${failedTests.map((test) => test.title).join(', ')}`);
  const entered = {};
  for (const [, time, file] of readFileSync(log, 'utf8').matchAll(/^(\d+) (.*)$/gm)) {
    (entered[file] ??= new Set()).add(tests.findLast((test) => Date.parse(test.startTime) <= Number(time))?.title);
  }
  return { all: tests.map((test) => test.title), entered: Object.fromEntries(Object.entries(entered).map(([file, titles]) => [file, [...titles]])) };
}

/** Resumes an earlier run, and stops after SECONDS if that is set. */
async function recordFailures(fullSuiteInterval) {
  const path = join(copy, 'failing.json');
  const progress = existsSync(path) ? JSON.parse(readFileSync(path)) : { ...(await collectCoverage()), failing: {} };
  for (const [index, file] of listSources().entries()) {
    if (progress.failing[file]) continue;
    if (performance.now() / 1000 > Number(process.env.SECONDS ?? Infinity)) process.exit(3);
    const entering = progress.entered[file] ?? [];
    // A file that most tests enter is taken to fail all of those, which is the hardest case for the selection.
    const isAssumed = entering.length > progress.all.length / 2;
    const titles = index % fullSuiteInterval === fullSuiteInterval - 1 ? progress.all : entering;
    const results = isAssumed || !titles.length ? [] : runTests(encodeURIComponent(file), titles);
    progress.failing[file] = isAssumed ? entering : results.filter((test) => test.status !== 'passed').map((test) => test.title);
    writeFileSync(path, JSON.stringify(progress));
  }
}

function measureSelection(only) {
  const { all, failing } = JSON.parse(readFileSync(join(copy, 'failing.json')));
  const rows = (only.length ? only : listSources()).map((file) => {
    const originalSource = readFileSync(join(app, file));
    writeFileSync(join(app, file), insertCall(file, "(() => { throw new Error('broken'); })()"));
    const { stdout } = spawnSync(binary, ['test', '--affected', 'HEAD', '--list', '--json'], { cwd: app });
    writeFileSync(join(app, file), originalSource);
    const selected = JSON.parse(stdout).tests.map((test) => test.title);
    // A failure that was only assumed is tried before it counts as a miss.
    const unselected = failing[file].filter((title) => !selected.includes(title));
    const missed = unselected.length ? runTests(encodeURIComponent(file), unselected).filter((test) => test.status !== 'passed').map((test) => test.title) : [];
    console.log(`${file}: ${failing[file].length} fail, ${selected.length} selected${missed.length ? `, MISSED ${missed.join('; ')}` : ''}`);
    return { selected: selected.length, failing: failing[file].length, missed: missed.length };
  });
  const sumField = (name) => rows.reduce((total, row) => total + row[name], 0);
  const computeMedian = (subset) => `${((100 * subset.map((row) => row.selected).toSorted((a, b) => a - b)[subset.length >> 1]) / all.length).toFixed(0)}%`;
  const failingRows = rows.filter((row) => row.failing);
  console.log(`${rows.length} files, ${all.length} tests: ${sumField('failing')} failures, ${sumField('missed')} missed`);
  console.log(`selected: median ${computeMedian(rows)}, mean ${((100 * sumField('selected')) / rows.length / all.length).toFixed(0)}%; median ${computeMedian(failingRows)} over the ${failingRows.length} files that fail a test`);
  console.log(`${rows.filter((row) => row.selected === all.length).length} files select every test`);
}

if (!isMainThread) {
  const server = createServer((request, response) => request.on('data', (line) => appendFileSync(workerData, `${line}\n`)).on('end', () => response.end()));
  // oxlint-disable-next-line unicorn/require-post-message-target-origin
  server.listen(0, '127.0.0.1', () => parentPort.postMessage(`http://127.0.0.1:${server.address().port}/`));
} else if (command === 'instrument') instrumentSources();
else if (command === 'fail') await recordFailures(Number(rest[2] ?? Infinity));
else measureSelection(rest.slice(2));
