// Detects a repair to a wrong element, by comparing the elements that it uses with those of the answer key's repair.

import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { findEntry } from './answer-key.mjs';

/** Runs `tests`, and returns each one's result and steps by its name in the answer key. */
export async function runWithElementLog(project, answerKey, tests) {
  if (!tests.length) return {};
  const configFile = readdirSync(project.root).find((name) => name.startsWith('playwright.config.'));
  project.writeFile('element-logger.cjs', readFileSync(join(import.meta.dirname, 'element-logger.cjs')));
  project.writeFile(configFile, `import './element-logger.cjs';\n${project.readFile(configFile)}`);
  const titlePattern = tests.map((test) => RegExp.escape(test.title.split(' › ').at(-1))).join('|');
  const results = await project.runTests(...new Set(tests.map((test) => test.file)), '--grep', titlePattern);
  const logLines = existsSync(join(project.root, 'elements.jsonl')) ? project.readFile('elements.jsonl').trim().split('\n') : [];
  const stepsByName = Object.groupBy(logLines.map((line) => JSON.parse(line)), (step) => findEntry(answerKey, step).name);
  return Object.fromEntries(results.map((result) => {
    const { name } = findEntry(answerKey, result);
    return [name, { hasPassed: result.outcome === 'passed', error: result.errors?.[0]?.message, steps: stepsByName[name] ?? [] }];
  }));
}

function isSameElement(expected, actual) {
  const [shorter, longer] = [expected.path, actual.path].toSorted((a, b) => a.length - b.length);
  // An assertion may read a wrapper of the element. An action may use one only if the wrapper shows nothing else.
  if (shorter.every((segment, index) => segment === longer[index])) return shorter.length === longer.length || expected.kind === 'assertion' || expected.text === actual.text;
  // The index of a portal under <body> varies between runs.
  return expected.text === actual.text && expected.path.slice(2).join() === actual.path.slice(2).join();
}

/** The answer key's steps whose element the repaired test does not use. */
export function findMissedSteps(expectedSteps, actualSteps) {
  const hasSelector = (steps, { selector }) => steps.some((step) => step.selector === selector);
  return expectedSteps.filter((expected) => !hasSelector(actualSteps, expected) && !actualSteps.some((actual) => actual.kind === expected.kind && isSameElement(expected, actual)));
}
