// Saves Django admin's pages in four languages, without their scripts, and defines the scenarios that run on them.

import { join } from 'node:path';
import { checkout } from '../heal/project.mjs';
import { withServer } from '../heal/server.mjs';

const LANGUAGES = ['en', 'de', 'ja', 'ar'];
const [USERS, GROUPS] = ['/admin/auth/user/', '/admin/auth/group/'];
const [USER, GROUP] = [`${USERS}3/change/`, `${GROUPS}2/change/`];
const PATHS = ['/admin/', USERS, GROUPS, `${GROUPS}add/`, `${USERS}3/delete/`, ...[1, 2, 3, 4].map((id) => `${USERS}${id}/change/`), ...[1, 2, 3].map((id) => `${GROUPS}${id}/change/`)];
const WIDGETS_STYLESHEET = '/static/admin/css/widgets.css';

async function signIn(origin) {
  const getCookies = (response) => response.headers.getSetCookie().map((cookie) => cookie.split(';')[0]).join('; ');
  const cookie = getCookies(await fetch(`${origin}/admin/login/`));
  const body = new URLSearchParams({ username: 'admin', password: 'demo-pass', csrfmiddlewaretoken: cookie.split('=')[1] });
  return getCookies(await fetch(`${origin}/admin/login/`, { method: 'POST', headers: { cookie }, body, redirect: 'manual' }));
}

export function savePages(port) {
  const origin = `http://127.0.0.1:${port}`;
  return withServer({ command: join(checkout, 'tests/apps/django/serve.sh'), args: ['5.2', port], origin }, async () => {
    const cookie = await signIn(origin);
    const fetchText = async (path, language = 'en') => (await fetch(origin + path, { headers: { cookie, 'accept-language': language } })).text();
    const pages = {};
    // Another stylesheet imports this one, so no page names it.
    const stylesheets = { [WIDGETS_STYLESHEET]: await fetchText(WIDGETS_STYLESHEET) };
    for (const language of LANGUAGES) {
      pages[language] = {};
      for (const path of PATHS) pages[language][path] = (await fetchText(path, language)).replaceAll(/<script[^]*?<\/script>/g, '');
      for (const [path] of Object.values(pages[language]).join('').matchAll(/\/static\/[^"]+\.css/g)) stylesheets[path] ??= await fetchText(path);
    }
    return { pages, stylesheets };
  });
}

function defineScenarios(pages) {
  const getLabel = (path, pattern) => JSON.stringify(pages[path].match(pattern)[1].trim());
  const getByRole = (role, path, pattern) => `getByRole('${role}', { name: ${getLabel(path, pattern)}, exact: true })`;
  const clickSave = `locator('[name=_save]').click()`;
  const runAction = [`locator('[name=action]').selectOption('delete_selected')`, `locator('[name=index]').click()`];
  const fillGroupName = `locator('#id_name').fill('Auditors')`;
  const rowSelector = '#result_list tbody tr';
  return {
    'save-user': { path: USER, type: 'submit', target: '[name=_save]', hasLookAlike: true, steps: [`locator('#id_last_name').fill('Okafor')`, `${getByRole('button', USER, /value="([^"]+)"[^>]*name="_save"/)}.click()`] },
    'continue-group': { path: GROUP, type: 'submit', target: '[name=_continue]', hasLookAlike: true, steps: [fillGroupName, `locator('input[value=${getLabel(GROUP, /value="([^"]+)" name="_continue"/)}]').click()`] },
    'log-out': { path: '/admin/', type: 'submit', target: '#logout-form button', steps: [`getByText(${getLabel('/admin/', /<button type="submit">([^<]+)/)}, { exact: true }).click()`] },
    'run-action': { path: GROUPS, type: 'submit', target: '[name=index]', steps: [`locator('.action-select').first().check()`, runAction[0], `${getByRole('button', GROUPS, /name="index"[^>]*>([^<]+)/)}.click()`] },
    'add-group': { path: GROUPS, type: 'link', target: '.object-tools .addlink', locatorClass: 'addlink', steps: [`locator('.object-tools .addlink').click()`, fillGroupName, clickSave] },
    'delete-user': { path: USER, type: 'link', target: '.deletelink', isDestructive: true, steps: [`${getByRole('link', USER, /class="deletelink">([^<]+)/)}.click()`, `locator('#content [type=submit]').click()`] },
    'first-name': { path: USER, type: 'field', target: '#id_first_name', hasLookAlike: true, steps: [`getByLabel(${getLabel(USER, /for="id_first_name">([^<]+)/)}, { exact: true }).fill('Benedict')`, clickSave] },
    email: { path: USER, type: 'field', target: '#id_email', hasLookAlike: true, steps: [`${getByRole('textbox', USER, /for="id_email">([^<]+)/)}.fill('ben@example.com')`, clickSave] },
    'select-user': { path: USERS, type: 'checkbox', target: '.action-select[value="3"]', rowSelector, record: 'ben', locatorClass: 'action-select', steps: [`locator('.action-select').nth(2).check()`, ...runAction] },
    'select-group': { path: GROUPS, type: 'checkbox', target: '.action-select[value="2"]', rowSelector, record: 'Reviewers', steps: [`${getByRole('checkbox', GROUPS, /aria-label="([^"]+ Reviewers)"/)}.check()`, ...runAction] },
    'open-user': { path: USERS, type: 'link', target: '#result_list [href$="/3/change/"]', rowSelector, record: 'ben', locatorClass: 'field-username', steps: [`locator('.field-username a').nth(2).click()`, clickSave] },
    'open-group': { path: GROUPS, type: 'link', target: '#result_list [href$="/2/change/"]', rowSelector, record: 'Reviewers', locatorClass: 'field-__str__', steps: [`locator('tr', { hasText: 'Reviewers' }).locator('.field-__str__ a').click()`, clickSave] },
  };
}

export const listScenarios = (pages) =>
  LANGUAGES.flatMap((language) => Object.entries(defineScenarios(pages[language])).map(([name, scenario]) => ({ name: `${language}-${name}`, language, ...scenario })));
