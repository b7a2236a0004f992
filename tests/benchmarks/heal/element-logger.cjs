// Imported by a Playwright config. Appends the element of each action and assertion to elements.jsonl beside this file.

const { appendFileSync } = require('node:fs');
const { join } = require('node:path');
const { chromium, test } = require('@playwright/test');

const ACTIONS = ['click', 'dblclick', 'hover', 'fill', 'type', 'press', 'focus', 'check', 'uncheck', 'selectOption', 'setInputFiles'];
const QUERIES = ['textContent', 'innerText', 'inputValue', 'getAttribute'];

/** Runs in the page. A click on an icon or a label counts as a click on its control. */
function describeFirstElement([element]) {
  if (!element) return null;
  const controlRoles = ['button', 'link', 'option', 'menuitem', 'tab', 'checkbox', 'radio', 'switch'].map((role) => `[role=${role}]`);
  const closestControl = element.closest(`a, button, input, select, textarea, label, summary, ${controlRoles}`) ?? element;
  const control = closestControl.control ?? closestControl;
  const path = [];
  for (let node = control; node.parentNode; node = node.parentNode.host ?? node.parentNode) {
    path.unshift(`${node.localName}[${[...node.parentNode.children].filter((sibling) => sibling.localName === node.localName).indexOf(node)}]`);
  }
  return { path, text: control.textContent.replace(/\s+/g, ' ').trim().slice(0, 200) };
}

async function logElement(frame, kind, selector) {
  const testInfo = test.info();
  // Which test a beforeAll hook runs under depends on earlier failures.
  if (!selector || testInfo._currentHookType()?.endsWith('All')) return;
  const element = await frame.locator(selector).evaluateAll(describeFirstElement).catch(() => null);
  if (element) appendFileSync(join(__dirname, 'elements.jsonl'), `${JSON.stringify({ file: testInfo.file, title: testInfo.title, kind, selector, ...element })}\n`);
}

let isPatched = false;
function patchFramePrototype(page) {
  if (isPatched) return;
  isPatched = true;
  const prototype = Object.getPrototypeOf(page.mainFrame());
  for (const method of [...ACTIONS, ...QUERIES]) {
    const original = prototype[method];
    prototype[method] = async function (selector, ...args) {
      await this.locator(selector).first().waitFor({ state: 'attached', timeout: args.at(-1)?.timeout });
      await logElement(this, ACTIONS.includes(method) ? 'action' : 'assertion', selector);
      return original.call(this, selector, ...args);
    };
  }
  const originalExpect = prototype._expect;
  prototype._expect = async function (expression, options) {
    const result = await originalExpect.call(this, expression, options);
    await logElement(this, 'assertion', options.selector);
    return result;
  };
}

const launch = chromium.launch.bind(chromium);
chromium.launch = async (options) => (await launch(options)).on('context', (context) => context.on('page', patchFramePrototype));
