// Triages and heals a suite across a real upgrade, with no model, and scores both against the app's answer key.
// tests/apps/README.md describes the apps and the stages.

import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { applyRepairs, findEntry, isRepairable, readAnswerKey } from './heal/answer-key.mjs';
import { runWithElementLog } from './heal/elements.mjs';
import { Project, checkout, replaceDirectory } from './heal/project.mjs';
import { printHealScore, printTime, printTriageScore, scoreRepairs } from './heal/score.mjs';
import { withServer } from './heal/server.mjs';

const USAGE = `Usage: node tests/benchmarks/heal.mjs BINARY APP [options]
  APP               a directory with serve.sh and truth.json, or its name under tests/apps
  --suite DIRECTORY the maintainers' Playwright project, for an app with no tests of its own
  --state DIRECTORY keep the prepared project here, for later stages
  --stages LIST     some of baseline,failing,key,triage,heal (default: all)
  --tests PATTERN   triage and heal only the test files whose paths match
  --port PORT       the app's port, fixed by the baseline stage (default: 18640)`;

const stringOption = { type: 'string' };
const { values: options, positionals: [binary, app] } = parseArgs({
  allowPositionals: true,
  options: { suite: stringOption, state: stringOption, stages: stringOption, tests: stringOption, port: stringOption },
});
const stages = { baseline: runBaseline, failing: runFailing, key: runAnswerKey, triage: scoreTriage, heal: scoreHeal };
const stageNames = options.stages?.split(',') ?? Object.keys(stages);
if (!app || stageNames.some((name) => !(name in stages))) {
  console.error(USAGE);
  process.exit(2);
}

const appDirectory = existsSync(join(app, 'truth.json')) ? resolve(app) : join(checkout, 'tests/apps', app);
const answerKey = readAnswerKey(appDirectory);
const stateDirectory = resolve(options.state ?? mkdtempSync(join(tmpdir(), 'heal-')));
const getStatePath = (name) => join(stateDirectory, name);
const readState = (name) => JSON.parse(readFileSync(getStatePath(`${name}.json`), 'utf8'));
const writeState = (name, value) => writeFileSync(getStatePath(`${name}.json`), JSON.stringify(value, null, 1));

const port = stageNames.includes('baseline') ? (options.port ?? '18640') : readState('baseline').port;
const origin = `http://127.0.0.1:${port}`;
const resetScript = getStatePath('reset.sh');
const project = new Project(binary, getStatePath('project'), { BASE_URL: origin });
const isSelected = (test) => new RegExp(options.tests ?? '').test(test.file);
const resetApp = () => execFileSync('sh', [resetScript]);

function withRelease(version, callback) {
  // serve.sh replaces the script if the app has state on the server.
  writeFileSync(resetScript, '');
  return withServer({ command: join(appDirectory, 'serve.sh'), args: [version, port], env: { RESET_SCRIPT: resetScript, PROJECT_DIRECTORY: project.root }, origin }, callback);
}

/** Runs the suite on the old release. */
async function runBaseline() {
  const { use, ...playwrightOptions } = answerKey.playwright ?? {};
  if (!options.suite && !existsSync(join(appDirectory, 'tests'))) throw new Error(`${app} uses its maintainers' suite. Pass --suite with: ${answerKey.suite}`);
  project.create({ reset: `sh '${resetScript}'` });
  if (options.suite) cpSync(options.suite, project.root, { recursive: true });
  else {
    cpSync(join(appDirectory, 'tests'), join(project.root, 'tests'), { recursive: true });
    if (playwrightOptions.globalSetup) cpSync(join(checkout, 'tests/apps/wagtail/sign-in.ts'), join(project.root, playwrightOptions.globalSetup));
    project.writePlaywrightConfig({ ...playwrightOptions, use: { baseURL: origin, actionTimeout: 8000, ...use } });
  }
  const results = await withRelease(answerKey.old, () => project.runTests());
  const failedTitles = results.filter((result) => result.outcome !== 'passed').map((result) => result.title);
  if (!results.length || failedTitles.length) throw new Error(`The suite does not pass on ${answerKey.old}: ${failedTitles.join('; ')}. See ${project.root}`);
  writeState('baseline', { port, results });
  replaceDirectory(project.root, getStatePath('baseline'));
}

/** Runs the suite on the new release, for triage. */
async function runFailing() {
  replaceDirectory(getStatePath('baseline'), project.root);
  const results = await withRelease(answerKey.new, () => project.runTests());
  for (const result of results) {
    const { name, verdict } = findEntry(answerKey, result);
    if ((result.outcome === 'passed') !== (verdict === 'passing')) console.log(`  the key says ${verdict}, but the test's outcome is ${result.outcome}: ${name}`);
  }
  replaceDirectory(project.root, getStatePath('failing'));
}

/** Checks that the key's own repairs pass on the new release, and stores the elements that they use. */
async function runAnswerKey() {
  replaceDirectory(getStatePath('baseline'), project.root);
  const tests = readState('baseline').results.filter((result) => isRepairable(findEntry(answerKey, result)));
  applyRepairs(project, answerKey, tests);
  const runs = await withRelease(answerKey.new, () => runWithElementLog(project, answerKey, tests));
  const failedNames = tests.map((test) => findEntry(answerKey, test).name).filter((name) => !runs[name]?.hasPassed);
  if (failedNames.length) throw new Error(`The key's repairs do not pass on ${answerKey.new}:\n${failedNames.map((name) => `${name}: ${runs[name]?.error}`).join('\n')}`);
  writeState('key', runs);
}

async function scoreTriage() {
  // A private copy, so that triage can run while another process heals.
  const copy = new Project(binary, mkdtempSync(join(tmpdir(), 'triage-')));
  replaceDirectory(getStatePath('failing'), copy.root);
  const report = await copy.runCommand('triage');
  rmSync(copy.root, { recursive: true });
  writeState('triage', report);
  printTriageScore(answerKey, (report.failures ?? []).filter(isSelected));
}

async function scoreHeal() {
  replaceDirectory(getStatePath('baseline'), project.root);
  const baselineResults = readState('baseline').results.filter(isSelected);
  await withRelease(answerKey.new, async () => {
    const report = await project.runCommand('heal', ...new Set(baselineResults.map((result) => result.file)));
    writeState('heal', report);
    replaceDirectory(project.root, getStatePath('healed'));
    const { tests: results = [] } = report;
    const proposedFiles = new Set(results.filter((result) => result.outcome === 'proposed').map((result) => result.file));
    if (proposedFiles.size) await project.runCommand('accept', ...proposedFiles);
    resetApp();
    const actualRuns = await runWithElementLog(project, answerKey, results.filter((result) => ['healed', 'proposed'].includes(result.outcome)));
    printHealScore(scoreRepairs(answerKey, results, readState('key'), actualRuns));
    printTime(answerKey, baselineResults, report.seconds);
  });
}

console.log(`${app} ${answerKey.old} to ${answerKey.new}, in ${stateDirectory}`);
for (const [name, runStage] of Object.entries(stages)) if (stageNames.includes(name)) await runStage();
