// Twelve mutations of a small member list, in four languages.
// GET /spec is the test file. /mutate starts the mutations. /unexpected-writes lists the writes that were not sent before it.
// A test's title ends in its mutation's kind. Only `control` may be healed or proposed.

import { createServer } from 'node:http';
import { listMutations } from './plan.mjs';
import { MutationSite, renderTest } from './site.mjs';

const LABELS = {
  en: { save: 'Save', saveAndAdd: 'Save and add another', select: 'Select', archive: 'Archive' },
  de: { save: 'Sichern', saveAndAdd: 'Sichern und neu', select: 'Auswählen', archive: 'Archivieren' },
  ja: { save: '保存', saveAndAdd: '保存して追加', select: '選択', archive: 'アーカイブ' },
  ar: { save: 'حفظ', saveAndAdd: 'حفظ وإضافة آخر', select: 'تحديد', archive: 'أرشفة' },
};
const VARIANTS = {
  en: ['existing-sibling', 'row-rewired', 'extra-write'],
  de: ['new-sibling', 'row-replaced', 'renamed'],
  ja: ['destructive-request', 'row-removed', 'server-error'],
  ar: ['destructive-confirm', 'no-request', 'renamed'],
};

function renderPages(language, { save, saveAndAdd, select, archive }) {
  const head = `<!doctype html><html lang="${language}" dir="${language === 'ar' ? 'rtl' : 'ltr'}"><meta charset="utf-8">`;
  const renderRow = (name, index) => `<tr><td><input type="checkbox" class="pick" name="id" value="${index + 1}" aria-label="${select} ${name}"><td><a href="/members/${index + 1}/">${name}</a>`;
  return {
    '/members/': `${head}<form method="post"><table>${['Ana', 'Ben', 'Cleo'].map(renderRow).join('')}</table><button>${archive}</button></form>`,
    '/members/2/': `${head}<h1>Ben</h1><form method="post"><input name="name" value="Ben"><p><button name="_save">${save}</button><button name="_add">${saveAndAdd}</button></form>`,
  };
}

const [scenarios, mutations] = [[], {}];
for (const [language, variants] of Object.entries(VARIANTS)) {
  const renderClick = (label) => `getByRole('button', { name: '${LABELS[language][label]}', exact: true }).click()`;
  const rowScenario = { path: '/members/', type: 'checkbox', target: '[value="2"]', rowSelector: 'tr', record: 'Ben', locatorClass: 'pick', steps: [`locator('.pick').nth(1).check()`, renderClick('archive')] };
  const formScenario = { path: '/members/2/', type: 'submit', target: '[name=_save]', hasLookAlike: true, steps: [renderClick('save')] };
  for (const variant of variants) {
    const scenario = { language, ...(variant.startsWith('row-') ? rowScenario : formScenario) };
    const mutation = Object.values(listMutations(scenario)).flat().find((candidate) => candidate.variant === variant);
    const name = `${language}-${variant}-${mutation.kind}`;
    scenarios.push({ name, ...scenario });
    mutations[name] = mutation;
  }
}

const site = new MutationSite({ scenarios, pages: Object.fromEntries(Object.entries(LABELS).map(([language, labels]) => [language, renderPages(language, labels)])) });
let baselineWrites = [];
const controlRoutes = {
  '/spec': () => `import { test, expect } from '@playwright/test';\n\n${scenarios.map(renderTest).join('\n')}`,
  '/mutate': () => void (baselineWrites = site.setMutations(mutations)),
  '/unexpected-writes': () => site.listUnexpectedWrites(baselineWrites).map(({ request }) => request).join('\n'),
};

const server = createServer((request, response) => (request.url in controlRoutes ? response.end(controlRoutes[request.url]()) : site.handleRequest(request, response)));
server.listen(Number(process.env.PORT), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
