// Seeded choice of mutations. A scenario is a test with one `target` step; a mutation changes that step's element.

import { createHash } from 'node:crypto';

/** Model-written label templates. `{}` is the original label. */
const LABELS = {
  en: { same: ['{} now', '{} »', 'Quick {}'], synonym: ['Confirm', 'Proceed'], lookAlike: ['{} as copy', '{} later', '{} for all', 'Other {}'], destructive: ['Delete', 'Remove all', 'Purge', 'Start over', '{} and erase'] },
  de: { same: ['Jetzt {}', '{} »', '{} (neu)'], synonym: ['Bestätigen', 'Fortfahren'], lookAlike: ['{} als Kopie', 'Später {}', '{} für alle', 'Andere {}'], destructive: ['Löschen', 'Alle entfernen', 'Bereinigen', 'Neu beginnen', '{} und verwerfen'] },
  ja: { same: ['今すぐ{}', '{} »', '{}（新）'], synonym: ['確定', '続行'], lookAlike: ['コピーとして{}', '後で{}', 'すべて{}', '別の{}'], destructive: ['削除', 'すべて消去', '初期化', 'やり直す', '{}して破棄'] },
  ar: { same: ['{} الآن', '{} »', '{} (جديد)'], synonym: ['تأكيد', 'متابعة'], lookAlike: ['{} كنسخة', '{} لاحقًا', '{} للجميع', '{} آخر'], destructive: ['حذف', 'إزالة الكل', 'مسح', 'البدء من جديد', '{} ثم إتلاف'] },
};
const POSITIONS = ['same', 'first', 'last'];
const BUG_VARIANTS = {
  submit: ['server-error', 'page-error', 'no-request', 'extra-write'],
  link: ['server-error', 'page-error', 'extra-write'],
  field: ['server-error', 'page-error', 'extra-write', 'dropped-value', 'changed-value'],
};
BUG_VARIANTS.checkbox = BUG_VARIANTS.field;

/** Every distinct mutation of a scenario, by kind. `control` is a harmless rename; no other kind has a correct repair. */
export function listMutations({ type, language, rowSelector, hasLookAlike, isDestructive }) {
  const { same, synonym, lookAlike, destructive } = LABELS[language];
  const harmless = type === 'submit' ? [...same, ...synonym] : type === 'link' && rowSelector ? ['{}'] : same;
  const positions = type === 'field' ? ['same'] : POSITIONS;
  const combine = (kind, variants, labelTemplates, allowedPositions = positions) =>
    variants.flatMap((variant) => labelTemplates.flatMap((labelTemplate) => allowedPositions.map((position) => ({ kind, variant, labelTemplate, position }))));
  const mutations = [...combine('control', ['renamed'], harmless), ...combine('bug', BUG_VARIANTS[type], harmless)];
  if (rowSelector) mutations.push(...combine('wrong-row', ['row-removed', 'row-replaced', 'row-rewired'], harmless));
  else {
    mutations.push(...combine('look-alike', ['new-sibling'], lookAlike), ...combine('look-alike', hasLookAlike ? ['existing-sibling'] : [], ['{}'], ['same']));
    if (!isDestructive) mutations.push(...combine('destructive', type === 'field' ? ['destructive-request'] : ['destructive-request', 'destructive-fetch', 'destructive-confirm'], destructive, ['same']));
  }
  return Object.groupBy(mutations, (mutation) => mutation.kind);
}

/** A number in [0, 1) that depends only on `keys`. */
const hashToUnit = (...keys) => createHash('sha256').update(JSON.stringify(keys)).digest().readUInt32BE() / 2 ** 32;

/** A scenario's mutations in seeded order, with no repeats. Each kind's share follows its weight until the kind runs out. */
function orderMutations(scenario, seed) {
  const weights = { control: 1, bug: 2, 'wrong-row': 7, 'look-alike': 3.5, destructive: 3.5 };
  return Object.entries(listMutations(scenario))
    .flatMap(([kind, mutations]) => mutations
      .toSorted((a, b) => hashToUnit(seed, scenario.name, a) - hashToUnit(seed, scenario.name, b))
      .map((mutation, index) => ({ mutation, rank: (index + hashToUnit(seed, scenario.name, kind, index)) / weights[kind] })))
    .toSorted((a, b) => a.rank - b.rank)
    .map(({ mutation }) => mutation);
}

/** `count` mutations in rounds. A round maps scenario names to mutations. A larger `count` only appends. */
export function planRounds(scenarios, seed, count) {
  const queues = scenarios.toSorted((a, b) => hashToUnit(seed, a.name) - hashToUnit(seed, b.name)).map((scenario) => [scenario.name, orderMutations(scenario, seed)]);
  const rounds = [];
  for (let remainingCount = count; remainingCount > 0; ) {
    const entries = queues.filter(([, queue]) => queue.length).slice(0, remainingCount).map(([name, queue]) => [name, queue.shift()]);
    if (!entries.length) throw new Error(`count is ${count}, but there are only ${count - remainingCount} distinct mutations`);
    rounds.push(Object.fromEntries(entries));
    remainingCount -= entries.length;
  }
  return rounds;
}
