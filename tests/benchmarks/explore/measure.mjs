// Explores a real app with no model, and scores the suite. The app must be freshly seeded, and running on PORT.
// Usage: node tests/benchmarks/explore/measure.mjs BINARY shop|django|wagtail PORT DIRECTORY [reads|writes|passes|faults]…

import { spawn } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { startProxy } from '../triage/proxy.mjs';
import { faults } from './faults.mjs';
import { features } from './features.mjs';

const checkout = resolve(import.meta.dirname, '../../..');
const [binary, app, port, directory, ...partNames] = process.argv.slice(2);
const [path, name, password] = app === 'shop' ? ['/', 'ada@example.com', 'open-sesame-42'] : ['/admin/', 'admin', 'demo-pass'];
const env = { ...process.env, E2E_AI_USERNAME: name, E2E_AI_PASSWORD: password };
const exploreDirectory = join(directory, '.e2e-ai/explore');

mkdirSync(directory, { recursive: true });
writeFileSync(join(directory, 'package.json'), '{}');
if (!existsSync(join(directory, 'node_modules'))) symlinkSync(join(checkout, 'node_modules'), join(directory, 'node_modules'));

async function runProgram(program, args, extraEnv = {}) {
  const startTime = Date.now();
  const output = await text(spawn(program, args, { cwd: directory, env: { ...env, ...extraEnv }, stdio: ['ignore', 'pipe', 'ignore'] }).stdout);
  return { ...JSON.parse(output), duration: `${(Date.now() - startTime) / 1000} s at load ${loadavg()[0].toFixed(1)}` };
}
const runExplore = (...args) => runProgram(resolve(binary), ['explore', `http://127.0.0.1:${port}${path}`, '--json', '--provider', 'builtin', ...args]);
const readModificationTimes = () => new Map(readdirSync(exploreDirectory, { recursive: true }).map((file) => [file, statSync(join(exploreDirectory, file))]).filter(([, stat]) => stat.isFile()).map(([file, stat]) => [file, stat.mtimeMs]));
const listSpecs = (suite) => [...(suite.specs ?? []), ...(suite.suites ?? []).flatMap(listSpecs)];

/** Plain Playwright, under the config that `explore` wrote, with these fields in place of its own. */
async function runPlaywright(fields, extraEnv) {
  writeFileSync(join(directory, 'measure.config.ts'), `import own from './playwright.config';\nexport default { ...own, reporter: 'json', use: { actionTimeout: 15000 }, ...${JSON.stringify(fields)} };`);
  const browsersDirectory = join(directory, '.e2e-ai/cache/browsers');
  const browsers = existsSync(browsersDirectory) ? { PLAYWRIGHT_BROWSERS_PATH: join(browsersDirectory, readdirSync(browsersDirectory)[0]) } : {};
  const report = await runProgram('node', ['node_modules/@playwright/test/cli.js', 'test', '-c', 'measure.config.ts'], { ...browsers, ...extraEnv });
  return listSpecs(report).flatMap(({ title, tests }) => tests.map(({ status, projectName }) => ({ title, projectName, hasPassed: status === 'expected' })));
}

const parts = {
  async reads() {
    const first = await runExplore('--max-pages', '50', '--skip', 'qa-reporter');
    const times = readModificationTimes();
    await runExplore('--max-pages', '50', '--skip', 'qa-reporter');
    const rewritten = [...readModificationTimes()].filter(([file, time]) => times.get(file) !== time).map(([file]) => file);
    console.log(`${first.site.pages.length} pages in ${first.duration}; a second run rewrote ${rewritten.length} files`, rewritten);
  },
  async writes() {
    const { site, duration } = await runExplore('--allow-writes', '--skip', 'qa-reporter');
    const scripts = join(exploreDirectory, 'test-scripts');
    const tests = readdirSync(scripts).flatMap((file) => readFileSync(join(scripts, file), 'utf8').split(/^test\(['"]/m).slice(1));
    const missed = Object.entries(features[app]).filter(([, patterns]) => !tests.some((test) => patterns.every((pattern) => pattern.test(test))));
    const total = Object.keys(features[app]).length;
    console.log(`${site.pages.length} pages, ${tests.length} tests in ${duration}; ${total - missed.length} of ${total} features`, missed.map(([feature]) => feature));
  },
  async passes() {
    for (const round of [1, 2, 3]) {
      const tests = await runPlaywright({});
      const failed = tests.filter((test) => !test.hasPassed).map((test) => test.title);
      console.log(`run ${round}: ${tests.length - failed.length} of ${tests.length} pass`, failed);
    }
  },
  async faults() {
    const injectedFaults = Object.entries(faults[app]);
    const proxy = await startProxy(() => port, (index) => injectedFaults[index]?.[1] ?? {});
    for (const [index, [fault, { specs }]] of injectedFaults.entries()) {
      const project = { testMatch: specs.split('|').map((spec) => `**/${spec}.spec.ts`), use: { userAgent: `${index}/1` } };
      const tests = await runPlaywright({ projects: [project], maxFailures: 1 }, { BASE_URL: `http://127.0.0.1:${proxy.address().port}` });
      console.log(`${fault}: ${tests.find((test) => !test.hasPassed)?.title ?? 'MISSED'}`);
    }
    // The proxy itself must fail nothing.
    const specs = [...new Set(injectedFaults.flatMap(([, fault]) => fault.specs.split('|')))].map((spec) => `**/${spec}.spec.ts`);
    const control = await runPlaywright({ projects: [{ testMatch: specs }] }, { BASE_URL: `http://127.0.0.1:${proxy.address().port}` });
    console.log(`with no fault: ${control.filter((test) => test.hasPassed).length} of ${control.length} pass`);
    proxy.close();
  },
};

for (const part of partNames.length ? partNames : Object.keys(parts)) await parts[part]();
