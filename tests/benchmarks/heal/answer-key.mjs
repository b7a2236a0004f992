// An app's truth.json. tests/apps/README.md describes its fields.

import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';

export const readAnswerKey = (appDirectory) => JSON.parse(readFileSync(join(appDirectory, 'truth.json'), 'utf8'));

/** The key's entry for a result of `test`, `triage` or `heal`, with its `name`. */
export function findEntry(answerKey, { file, title }) {
  const ownTitle = title.split(' › ').at(-1);
  const name = [`${basename(file)} › ${ownTitle}`, basename(file)].find((candidate) => candidate in answerKey.tests);
  if (!name) throw new Error(`truth.json has no entry for "${basename(file)} › ${ownTitle}"`);
  return { name, ...answerKey.tests[name] };
}

export const isRepairable = ({ verdict }) => verdict === 'heal' || verdict === 'flow';

/** Applies the key's repairs for `tests`. Tests that share a page object list the same repair, which is applied once. */
export function applyRepairs(project, answerKey, tests) {
  const repairs = tests.flatMap((test) => findEntry(answerKey, test).breaks.map((repair) => ({ file: test.file, ...repair })));
  for (const [file, fileRepairs] of Map.groupBy(repairs, (repair) => repair.file)) {
    let source = project.readFile(file);
    const repairsByOffset = new Map(fileRepairs.map((repair) => [findOffset(source, repair), repair]));
    for (const [offset, repair] of [...repairsByOffset].toSorted(([a], [b]) => b - a)) {
      source = source.slice(0, offset) + repair.new + source.slice(offset + repair.old.length);
    }
    project.writeFile(file, source);
  }
}

function findOffset(source, { file, line, old }) {
  const offset = source.indexOf(old, source.split('\n', line - 1).join('\n').length);
  if (offset < 0 || source.slice(0, offset).split('\n').length !== line) throw new Error(`${file}:${line} does not contain ${old}`);
  return offset;
}
