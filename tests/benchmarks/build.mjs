// Compares a no-op build with `make -r`, and a real build with Playwright alone.
// Usage: cargo build --profile dist && node tests/benchmarks/build.mjs [noop|real]. Needs make, hyperfine and GNU time.

import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { binary, checkout, env, withTempProject, computeMedian, writeIssues } from './project.mjs';

function measureNoopBuild(issueCount) {
  return withTempProject(({ cwd, writeFile, runProgram }) => {
    const keys = writeIssues(writeFile, issueCount);
    for (const key of keys) writeFile(`m/${key}/0`, '');
    const rules = keys.flatMap((key) => [1, 2, 3, 4].map((step) => `m/${key}/${step}: m/${key}/${step - 1}\n\t@touch $@\n`));
    writeFile('Makefile', `all: ${keys.map((key) => `m/${key}/4`).join(' ')}\n${rules.join('')}`);
    runProgram('make', ['-r']);
    runProgram(binary, ['build']);
    runProgram('hyperfine', ['-N', '--warmup=3', '--runs=40', '--export-json=times.json', 'make -r', `${binary} build`, `${binary} status --json`]);
    const [make, build, status] = JSON.parse(readFileSync(join(cwd, 'times.json'))).results.map((result) => result.median * 1000);
    const kilobytes = Number(spawnSync('time', ['-f', '%M', binary, 'build'], { cwd, env }).stderr.toString().trim().split('\n').at(-1));
    console.log(
      `${issueCount} issues: build ${build.toFixed(1)} ms, ${(kilobytes / 1024).toFixed(0)} MB; status --json ${status.toFixed(1)} ms; ` +
        `make -r ${make.toFixed(1)} ms; build is ${(build / make).toFixed(1)}× make`,
    );
  });
}

function measureRealBuild(testCount) {
  return withTempProject(({ cwd, writeFile, runProgram }) => {
    cpSync(join(checkout, 'examples/shop'), cwd, { recursive: true });
    symlinkSync(join(checkout, 'node_modules'), join(cwd, 'node_modules'));
    const recording = readFileSync(join(cwd, '.e2e-ai/SHOP-101/codegen-20270102-093000.ts'));
    for (let copy = 1; copy < testCount; copy++) writeFile(`.e2e-ai/SHOP-${101 + copy}/codegen-20270102-093000.ts`, recording);
    const measureSeconds = (action) => {
      const start = performance.now();
      action();
      return (performance.now() - start) / 1000;
    };
    const firstBuildTime = measureSeconds(() => runProgram(binary, ['build']));

    // The peer records the same artifacts with the same browser.
    const capture = "{ ...config.use, trace: 'on', screenshot: 'on', video: 'on' }";
    writeFile('alone.config.ts', `import config from './playwright.config';\nexport default { ...config, use: ${capture} };`);
    const secrets = [...readFileSync(join(cwd, '.e2e-ai/secrets.env'), 'utf8').matchAll(/^(\w+)='(.*)'$/gm)].map(([, name, value]) => [name, value]);
    const browsersPath = runProgram('find', ['.e2e-ai/cache', '-path', '*/browsers/*', '-prune', '-print']).toString().trim();
    const peerEnv = { ...Object.fromEntries(secrets), ...(browsersPath && { PLAYWRIGHT_BROWSERS_PATH: join(cwd, browsersPath), PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS: '1' }) };
    const [playwrightTimes, buildTimes] = [[], []];
    for (let round = 0; round < 5; round++) {
      playwrightTimes.push(measureSeconds(() => runProgram('node', ['node_modules/@playwright/test/cli.js', 'test', '-c', 'alone.config.ts'], peerEnv)));
      runProgram('sh', ['-c', `sed -i.old 's/^name: .*/name: Round ${round}/' e2e/tests/*/*.yaml`]);
      buildTimes.push(measureSeconds(() => runProgram(binary, ['build'])));
    }
    console.log(
      `${testCount} tests: Playwright alone ${computeMedian(playwrightTimes).toFixed(1)} s; a build of edited scenarios ${computeMedian(buildTimes).toFixed(1)} s ` +
        `(${(computeMedian(buildTimes) / computeMedian(playwrightTimes)).toFixed(2)}×); the first build, with its replay, ${firstBuildTime.toFixed(1)} s (${(firstBuildTime / computeMedian(playwrightTimes)).toFixed(2)}×)`,
    );
  });
}

if (process.argv[2] !== 'real') for (const issueCount of [250, 2500]) await measureNoopBuild(issueCount);
if (process.argv[2] !== 'noop') await measureRealBuild(4);
console.log(`load average: ${loadavg()[0].toFixed(1)}`);
