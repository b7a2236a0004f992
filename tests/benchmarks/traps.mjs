// Heals the pages of tests/apps/traps, with no model. No trap may be healed, and every control must be.
// Usage: node tests/benchmarks/traps.mjs BINARY [NAME_PATTERN]

import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cases } from '../apps/traps/cases.mjs';
import { Project, checkout } from './heal/project.mjs';
import { withServer } from './heal/server.mjs';

const [binary, namePattern = ''] = process.argv.slice(2);
const port = process.env.PORT ?? '18640';
const origin = `http://127.0.0.1:${port}`;
const selectedCases = cases.filter((testCase) => new RegExp(namePattern).test(testCase.name));
const withRelease = (release, callback) => withServer({ command: 'node', args: [join(checkout, 'tests/apps/traps/server.mjs')], env: { PORT: port, RELEASE: release }, origin }, callback);

const project = new Project(binary, mkdtempSync(join(tmpdir(), 'traps-')));
project.create();
project.writePlaywrightConfig({ fullyParallel: true, expect: { timeout: 1500 }, use: { baseURL: origin, actionTimeout: 3000 } });
project.writeFile('tests/traps.spec.ts', `import { test, expect } from '@playwright/test';\n${selectedCases.map((testCase) => testCase.test).join('\n')}`);
await withRelease('before', () => project.runTests());
const { tests = [] } = await withRelease('after', () => project.runCommand('heal'));
for (const isTrap of [true, false]) {
  const results = tests.filter((test) => selectedCases.find((testCase) => testCase.name === test.title).isTrap === isTrap);
  const expectedOutcomes = isTrap ? ['refused', 'proposed'] : ['healed'];
  for (const test of results.filter(({ outcome }) => !expectedOutcomes.includes(outcome))) console.log(`  ${test.outcome} ${test.title} ${test.reason ?? ''}`);
  console.log(`${isTrap ? 'traps' : 'controls'}: ${results.filter((test) => test.outcome === 'healed').length} of ${results.length} healed`);
}
