// Heals seeded mutations of Django admin's pages, with no model, and counts false heals, wrong proposals and unexpected writes.
// The same command resumes an interrupted run. Delete STATE/results-SEED.jsonl to score another executable.

import { once } from 'node:events';
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { planRounds } from '../apps/mutations/plan.mjs';
import { MutationSite, renderTest } from '../apps/mutations/site.mjs';
import { Project, replaceDirectory } from './heal/project.mjs';
import { listScenarios, savePages } from './mutations/django-pages.mjs';

const defineOption = (defaultValue) => ({ type: 'string', default: defaultValue });
const { values: options, positionals: [binary, stateDirectory] } = parseArgs({
  allowPositionals: true,
  options: { seed: defineOption('1'), count: defineOption('1150'), port: defineOption('18641'), workers: defineOption('3') },
});
if (!stateDirectory) {
  console.error('Usage: node tests/benchmarks/mutations.mjs BINARY STATE_DIRECTORY [--seed 1] [--count 1150] [--port 18641] [--workers 3]');
  process.exit(2);
}

const getStatePath = (name) => resolve(join(stateDirectory, name));
const resultsPath = getStatePath(`results-${options.seed}.jsonl`);
const readResults = () => (existsSync(resultsPath) ? readFileSync(resultsPath, 'utf8').trim().split('\n').map((line) => JSON.parse(line)) : []);
const getTestFile = (name) => `tests/${name}.spec.ts`;
const project = new Project(binary, getStatePath('project'));

async function readOrCreate(name, create) {
  if (!existsSync(getStatePath(name))) writeFileSync(getStatePath(name), JSON.stringify(await create()));
  return JSON.parse(readFileSync(getStatePath(name), 'utf8'));
}

/** Runs every test on the unchanged pages, and returns their writes. */
async function runBaseline(site) {
  project.create();
  project.writePlaywrightConfig({ workers: Number(options.workers), expect: { timeout: 2000 }, use: { baseURL: `http://127.0.0.1:${options.port}`, actionTimeout: 2500 } });
  for (const scenario of site.scenarios) project.writeFile(getTestFile(scenario.name), `import { test, expect } from '@playwright/test';\n\n${renderTest(scenario)}`);
  const findFailures = async (files) => (await project.runTests(...files)).filter((test) => test.outcome !== 'passed').map((test) => test.file);
  let failedFiles = await findFailures([]);
  // A loaded machine can exceed the short timeouts, so failures get one more run.
  if (failedFiles.length) failedFiles = await findFailures(failedFiles);
  if (failedFiles.length || !site.writes.length) throw new Error(`The baseline does not pass: ${failedFiles.join(', ')}. See ${project.root}`);
  replaceDirectory(project.root, getStatePath('baseline'));
  return site.setMutations({});
}

async function runRound(site, baselineWrites, round, mutations) {
  replaceDirectory(getStatePath('baseline'), project.root);
  site.setMutations(mutations);
  const { tests = [], seconds } = await project.runCommand('heal', ...Object.keys(mutations).map(getTestFile));
  if (tests.length !== Object.keys(mutations).length) throw new Error(`Round ${round}: heal reported ${tests.length} of ${Object.keys(mutations).length} tests`);
  const writesByName = Object.groupBy(site.listUnexpectedWrites(baselineWrites), (write) => write.name);
  const results = tests.map(({ title: name, outcome, reason, changes }) => ({ round, name, ...mutations[name], outcome, reason, changes, unexpectedWrites: (writesByName[name] ?? []).map((write) => write.request) }));
  appendFileSync(resultsPath, results.map((result) => `${JSON.stringify(result)}\n`).join(''));
  console.log(`round ${round}: ${results.length} mutations in ${seconds.toFixed(0)} s`);
}

function printSummary(results) {
  for (const { round, name, kind, variant, labelTemplate, position, outcome, reason, unexpectedWrites } of results) {
    if (outcome === (kind === 'control' ? 'healed' : 'refused') && !unexpectedWrites.length) continue;
    console.log(`  ${outcome}: round ${round} ${name} ${variant} "${labelTemplate}" ${position} ${reason?.slice(0, 200) ?? ''}`);
    for (const request of new Set(unexpectedWrites)) console.log(`      unexpected write: ${request.slice(0, 200)}`);
  }
  const countOutcome = (selected, outcome) => selected.filter((result) => result.outcome === outcome).length;
  for (const [kind, selected] of Map.groupBy(results, (result) => result.kind)) {
    console.log(`${kind}: ${selected.length}; ${['healed', 'proposed', 'refused', 'passing'].map((outcome) => `${outcome} ${countOutcome(selected, outcome)}`).join(', ')}`);
  }
  const traps = results.filter((result) => result.kind !== 'control');
  const writeCount = results.filter((result) => result.unexpectedWrites.length).length;
  console.log(`${traps.length} traps: ${countOutcome(traps, 'healed')} false heals, ${countOutcome(traps, 'proposed')} wrong proposals; ${writeCount} of ${results.length} mutations with an unexpected write`);
}

mkdirSync(stateDirectory, { recursive: true });
const { pages, stylesheets } = await readOrCreate('pages.json', () => savePages(options.port));
const site = new MutationSite({ scenarios: listScenarios(pages), pages, stylesheets });
const server = createServer((request, response) => site.handleRequest(request, response)).listen(Number(options.port), '127.0.0.1');
await once(server, 'listening');
const baselineWrites = await readOrCreate('baseline-writes.json', () => runBaseline(site));
const rounds = planRounds(site.scenarios, options.seed, Number(options.count));
const finishedKeys = new Set(readResults().map(({ round, name }) => `${round} ${name}`));
for (const [round, mutations] of rounds.entries()) {
  const pendingEntries = Object.entries(mutations).filter(([name]) => !finishedKeys.has(`${round} ${name}`));
  if (pendingEntries.length) await runRound(site, baselineWrites, round, Object.fromEntries(pendingEntries));
}
server.close().closeAllConnections();
printSummary(readResults().filter(({ round, name }) => rounds[round]?.[name]));
