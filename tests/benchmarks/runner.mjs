// Times `e2e-ai test` against `playwright test` under the same config, interleaved, in wall and CPU seconds.
// Usage: cargo build --profile dist && node tests/benchmarks/runner.mjs [small|medium|heavy…]
// The config is the one that `npm init playwright` writes. A first run has no baseline and an empty transform cache.
// CPU time is that of the whole machine, since a browser's processes are not all waited for. Keep it otherwise idle.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { binary, checkout, computeMedian, withTempProject } from './project.mjs';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
/** A row has seven elements, and each action renders every row again. */
const APPS = { small: { testCount: 20, rowCount: 5 }, medium: { testCount: 12, rowCount: 200 }, heavy: { testCount: 8, rowCount: 1500 } };
const TESTS_PER_FILE = 4;

const renderConfig = (baseURL) => `import { defineConfig, devices } from '@playwright/test';
export default defineConfig({
  testDir: './tests',
  fullyParallel: true,
  reporter: [['html', { open: 'never' }]],
  use: { baseURL: '${baseURL}', trace: 'on-first-retry' },
  projects: [{ name: 'chromium', use: { ...devices['Desktop Chrome'] } }],
});`;

const renderSpec = (rowCount) => `import { test, expect } from '@playwright/test';
for (let index = 0; index < ${TESTS_PER_FILE}; index++) test('adds orders ' + index, async ({ page }) => {
  await page.goto('/?rows=${rowCount}');
  await expect(page.locator('[role=status]')).toHaveText('Last: nobody');
  for (const name of ['Ann', 'Bob']) {
    await page.locator('[name=customer]').fill(name);
    await page.locator('button').click();
    await expect(page.locator('[role=status]')).toHaveText('Last: ' + name);
  }
});`;

const readBusySeconds = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0) / 1000;

function measureRun(run) {
  const [start, busySeconds] = [performance.now(), readBusySeconds()];
  run();
  return { wall: (performance.now() - start) / 1000, cpu: readBusySeconds() - busySeconds };
}

/** Gives plain Playwright the system browser that e2e-ai linked, if Playwright's own is missing. */
function findBrowserEnv(cwd) {
  const directory = join(cwd, '.e2e-ai/cache/browsers');
  return existsSync(directory) ? { PLAYWRIGHT_BROWSERS_PATH: join(directory, readdirSync(directory)[0]), PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS: '1' } : {};
}

function measureApp(origin, { testCount, rowCount }) {
  return withTempProject(({ cwd, writeFile, runProgram }) => {
    writeFile('package.json', '{ "devDependencies": { "@playwright/test": "*" } }');
    writeFile('.gitignore', 'node_modules\nplaywright-report\ntest-results\ntmp-*\n');
    writeFile('playwright.config.ts', renderConfig(origin));
    for (let index = 0; index < testCount / TESTS_PER_FILE; index++) writeFile(`tests/orders-${index}.spec.ts`, renderSpec(rowCount));
    symlinkSync(join(checkout, 'node_modules'), join(cwd, 'node_modules'));
    runProgram('git', ['init', '--quiet']);
    runProgram(binary, ['test', '--list']);
    const commands = { playwright: ['npx', ['playwright', 'test'], findBrowserEnv(cwd)], 'e2e-ai': [binary, ['test'], {}] };
    const samples = [];
    for (let round = 0; round < ROUNDS; round++) {
      rmSync(join(cwd, '.e2e-ai/runs'), { recursive: true, force: true });
      const tools = round % 2 ? Object.keys(commands).toReversed() : Object.keys(commands);
      for (const run of ['first', 'repeated']) {
        for (const tool of tools) {
          const [program, args, env] = commands[tool];
          // Playwright's and Node's caches are in the temporary directory.
          const TMPDIR = join(cwd, `tmp-${tool}-${round}`);
          mkdirSync(TMPDIR, { recursive: true });
          samples.push({ run, tool, ...measureRun(() => runProgram(program, args, { ...env, TMPDIR })) });
        }
      }
    }
    return samples;
  });
}

const server = spawn(process.execPath, [join(import.meta.dirname, 'runner-app.mjs')], { stdio: ['ignore', 'pipe', 'inherit'] });
try {
  const [origin] = await once(createInterface(server.stdout), 'line');
  console.log(`Medians of ${ROUNDS} rounds, ${cpus().length} cores, load ${loadavg()[0].toFixed(1)} at the start\n`);
  console.log('| App | Run | Playwright, wall | e2e-ai, wall | Ratio | Playwright, CPU | e2e-ai, CPU | Ratio |\n|---|---|---|---|---|---|---|---|');
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(APPS)) {
    const samples = await measureApp(origin, APPS[name]);
    for (const run of ['first', 'repeated']) {
      const formatCells = (field) => {
        const [peer, own] = ['playwright', 'e2e-ai'].map((tool) => computeMedian(samples.filter((it) => it.run === run && it.tool === tool).map((it) => it[field])));
        return `${peer.toFixed(1)} | ${own.toFixed(1)} | ${(own / peer).toFixed(2)}`;
      };
      console.log(`| ${name} | ${run} | ${formatCells('wall')} | ${formatCells('cpu')} |`);
    }
  }
} finally {
  server.kill();
}
