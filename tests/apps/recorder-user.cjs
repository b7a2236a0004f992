// Preloaded into the recorder, where it acts as the user: it runs RECORDER_SCRIPT on the first page, and closes it.
// The script has `page`, and `hover(locator)`, `click(locator)` and `type(locator, text)`, which use a person's pace.
const { readFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { setTimeout: sleep } = require('node:timers/promises');

const CAPTURE_TIMEOUT_MS = 20_000;

/** On a loaded machine, the capture of a stable page takes longer than any fixed pause. */
async function waitForCapture() {
  const { captureLog } = JSON.parse(process.env.E2E_AI_RECORD);
  const readLastMethod = () => readFileSync(captureLog, 'utf8').match(/(?<=^\{"type":"before","callId":"[^"]+","method":")\w+/gm)?.at(-1);
  for (const deadline = Date.now() + CAPTURE_TIMEOUT_MS; readLastMethod() !== 'observe' && Date.now() < deadline; ) await sleep(50);
}

async function performScript(page) {
  const waitForPage = () => page.waitForLoadState('networkidle').then(() => sleep(500)).then(waitForCapture);
  const hover = (locator) => locator.hover().then(() => sleep(200));
  const click = (locator) => hover(locator).then(() => page.mouse.down()).then(() => sleep(50)).then(() => page.mouse.up()).then(waitForPage);
  const type = (locator, text) => locator.click().then(() => page.keyboard.type(text, { delay: 10 }));
  page.setDefaultTimeout(20_000);
  await page.waitForURL(/^http/).then(waitForPage);
  const AsyncFunction = performScript.constructor;
  await new AsyncFunction('page', 'hover', 'click', 'type', process.env.RECORDER_SCRIPT)(page, hover, click, type).catch(console.error);
  await waitForPage();
  await page.close();
}

if (process.env.E2E_AI_RECORD) {
  const { chromium } = createRequire(JSON.parse(process.env.E2E_AI_RECORD).cli)('playwright');
  const launchBrowser = chromium.launch.bind(chromium);
  chromium.launch = async (options) => {
    const browser = await launchBrowser(options);
    browser.once('context', (context) => context.once('page', performScript));
    return browser;
  };
}
