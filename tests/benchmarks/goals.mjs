// Times goal steps against the same flow in plain Playwright, from the packed packages installed outside the checkout.
// Usage: node tests/benchmarks/goals.mjs BINARY [shop|django] [PAIRS] [COMMANDS]
// It installs, records and prints a directory. With that directory in PROJECT, it measures. DJANGO_URL is a running
// tests/apps/django/serve.sh.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { loadavg, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

const checkout = resolve(import.meta.dirname, '../..');
const [binary, app = 'shop', pairCount = 12, commandCount = 5] = process.argv.slice(2);

// Each stage is a goal, the same in plain Playwright, and the check that follows both.
const FLOWS = {
  shop: {
    start: '/',
    renamed: ['Apply', 'Apply coupon'],
    stages: [
      ['fill "Email" with "ada@example.test", fill "Password" with {password}, click "Sign in"', `field('Email').fill('ada@example.test'); field('Password').fill(password); button('Sign in').click()`, `expect(page).toHaveURL('/products')`],
      ['click "Add" in "Teapot"', `page.getByRole('row', { name: 'Teapot' }).getByRole('button', { name: 'Add' }).click()`, `expect(page.getByRole('status')).toContainText('Teapot')`],
      ['click "Basket", fill "Coupon" with "SAVE10", click "Apply"', `link('Basket').click(); field('Coupon').fill('SAVE10'); button('Apply').click()`, `expect(page.getByTestId('total')).toHaveText('90')`],
      ['click "Place order", accept the dialog', `page.once('dialog', (dialog) => dialog.accept()); button('Place order').click()`, `expect(page.getByRole('heading')).toHaveText('Thank you')`],
    ],
    password: 'open-sesame-42',
  },
  django: {
    start: '/admin/login/?next=/admin/',
    renamed: ['Save', 'Save changes'],
    stages: [
      ['fill "Username" with "admin", fill "Password" with {password}, click "Log in"', `field('Username:').fill('admin'); field('Password:').fill(password); button('Log in').click()`, `expect(page).toHaveURL('/admin/')`],
      ['click "Users", click "cleo", fill "First name" with "Cleo", click "Save"', `link('Users').click(); link('cleo').click(); field('First name:').fill('Cleo'); button('Save').click()`, `expect(page.locator('.messagelist')).toContainText('was changed')`],
    ],
    password: 'demo-pass',
  },
};
const flow = FLOWS[app];
const RENAME_RUN_COUNT = 3;

function renderSpec(module, kinds) {
  const rename = `([from, to]) => addEventListener('DOMContentLoaded', () => document.querySelectorAll('button, [type=submit]').forEach((it) => {
    if (it.value === from) it.value = to; else if (it.textContent === from) it.textContent = to; }))`;
  const renderTest = (kind) => {
    const listStatements = ([goal, plain, check]) => [...(kind === 'plain' ? plain.split('; ') : [`agent.act('${goal}', { secrets: { password } })`]), check];
    return `test('${kind} ' + turn, async ({ page${kind === 'plain' ? '' : ', agent'} }) => {
    const [field, button, link] = ['textbox', 'button', 'link'].map((role) => (name) => page.getByRole(role, { name, exact: true }));
    if (process.env.RENAME) await page.addInitScript(${rename}, ${JSON.stringify(flow.renamed)});
    await page.goto('${flow.start}');
    ${flow.stages.flatMap(listStatements).map((statement) => `await ${statement};`).join('\n    ')}
  });`;
  };
  // Unlike --repeat-each, a loop keeps one worker and one browser, as a suite does.
  return `import { test, expect } from '${module}';\nconst password = '${flow.password}';
for (let turn = 0; turn < process.env.TESTS; turn++) {\n  ${kinds.map(renderTest).join('\n  ')}\n}`;
}

const runProgram = promisify(execFile);
const root = process.env.PROJECT ?? mkdtempSync(join(tmpdir(), 'goals-'));
const chromium = process.env.CHROMIUM ?? (await runProgram('sh', ['-c', 'command -v chromium'])).stdout.trim();

async function installPackages() {
  const [staged, packs] = ['platform', 'packs'].map((name) => join(root, name));
  [packs, join(root, 'tests')].forEach((directory) => mkdirSync(directory));
  await runProgram('node', [join(checkout, 'npm/platform.mjs'), resolve(binary), staged]);
  await runProgram('npm', ['pack', join(checkout, 'npm'), staged, '--pack-destination', packs]);
  const { devDependencies } = JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8'));
  writeFileSync(join(root, 'package.json'), '{}');
  await runProgram('npm', ['install', `@playwright/test@${devDependencies['@playwright/test']}`, ...readdirSync(packs).map((name) => join(packs, name))], { cwd: root });
}

let modelCallCount = 0;
const model = createServer((_, response) => response.writeHead(400).end(String(++modelCallCount))).listen(0, '127.0.0.1');
await once(model, 'listening');
const shop = app === 'shop' && spawn('node', [join(checkout, 'examples/shop/app/server.mjs')], { env: { ...process.env, PORT: '0' } });
const baseURL = shop ? String(await once(shop.stdout, 'data')).trim() : process.env.DJANGO_URL;

async function runPlaywright(file, title, count, extraEnv = {}) {
  const env = { PATH: process.env.PATH, HOME: process.env.HOME, OPENAI_API_KEY: 'none', OPENAI_BASE_URL: `http://127.0.0.1:${model.address().port}`, TESTS: count, ...extraEnv };
  const startTime = performance.now();
  const { stdout } = await runProgram('node', ['node_modules/@playwright/test/cli.js', 'test', `${app}-${file}`, `--grep=${title} \\d`, '--reporter=json'], { cwd: root, env });
  const specs = JSON.parse(stdout).suites[0].specs;
  const notes = specs.flatMap(({ tests }) => tests[0].annotations.map((note) => note.description));
  return {
    wall: performance.now() - startTime,
    getMedianTime: (kind) => computeMedian(specs.filter((spec) => spec.title.startsWith(kind)).map(({ tests }) => tests[0].results[0].duration)),
    count: (outcome) => notes.filter((note) => note.startsWith(outcome)).length,
  };
}

const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const printComparison = (label, plain, goals) => console.log(`${label}: plain ${Math.round(plain)} ms, replayed ${Math.round(goals)} ms, ${(goals / plain).toFixed(2)}×`);

try {
  if (!process.env.PROJECT) await installPackages();
  writeFileSync(join(root, 'playwright.config.js'), `module.exports = ${JSON.stringify({ workers: 1, timeout: 120_000, use: { baseURL, launchOptions: { executablePath: chromium } } })};`);
  writeFileSync(join(root, `tests/${app}-alone.spec.js`), renderSpec('@playwright/test', ['plain']));
  writeFileSync(join(root, `tests/${app}-both.spec.js`), renderSpec('e2e-ai/test', ['plain', 'goals']));
  console.log(root);
  if (!process.env.PROJECT) {
    await runPlaywright('both', 'goals', pairCount);
  } else {
    const both = await runPlaywright('both', '(plain|goals)', pairCount);
    printComparison('one test', both.getMedianTime('plain'), both.getMedianTime('goals'));
    console.log(`${both.count('replayed')} of ${both.count('')} steps replayed`);
    const renamed = await runPlaywright('both', 'goals', RENAME_RUN_COUNT, { RENAME: '1', E2E_AI_CACHE: 'read-only' });
    console.log(`a renamed button: ${Math.round(renamed.getMedianTime('goals') - both.getMedianTime('goals'))} ms more, ${renamed.count('repaired')} of ${RENAME_RUN_COUNT} repaired`);
    const [plain, goals] = [[], []];
    for (let round = 0; round < commandCount; round++) {
      plain.push((await runPlaywright('alone', 'plain', 1)).wall);
      goals.push((await runPlaywright('both', 'goals', 1)).wall);
    }
    printComparison('a command with one test', computeMedian(plain), computeMedian(goals));
    console.log(`${modelCallCount} model calls, load ${loadavg()[0].toFixed(1)}`);
  }
} finally {
  model.close();
  if (shop) shop.kill();
}
