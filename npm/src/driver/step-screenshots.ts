// Takes the screenshot of each step of a QA document, while its test runs.

import type { Locator, Page } from '@playwright/test';
import { waitUntilStable } from './stability';

/** The screenshot's path by the line of a step's last action, in the test file `file`. */
export interface ScreenshotPlan {
  file: string;
  paths: Record<number, string>;
}

const CLIP_SIZE = { width: 640, height: 360 };
const MASK_ATTRIBUTE = 'data-e2e-ai-mask';
/** Their screenshot follows the action, so that it shows the value. */
const INPUT_METHODS = ['fill', 'pressSequentially', 'selectOption', 'check', 'uncheck'];
const POINTER_METHODS = ['click', 'dblclick', 'tap', 'hover', 'press'];
const screenshotSecrets = new Set(Object.entries(process.env).flatMap(([name, value]) => (/^E2E_.*_VALUE|PASS|SECRET|TOKEN|_KEY$/.test(name) && value && value.length > 2 ? [value] : [])));

/** Runs in the page. Marks each password field, and each element that shows a secret or a token. */
function markSecrets(elements: Element[], [attribute, secrets]: readonly [string, readonly string[]]): void {
  const isToken = (word: string): boolean => /\d/.test(word) && /[a-z]/i.test(word);
  for (const element of elements) {
    const ownText = [...element.childNodes].map((node) => (node instanceof Text ? node.data : '')).join('');
    const text = `${ownText} ${'value' in element ? String(element.value) : ''}`;
    const isSecret = element.matches('input[type=password]') || secrets.some((secret) => text.includes(secret)) || (text.match(/\w{20,}/g) ?? []).some(isToken);
    element.toggleAttribute(attribute, isSecret);
  }
}

async function saveScreenshot(page: Page, path: string, target?: Locator): Promise<void> {
  await target?.scrollIntoViewIfNeeded();
  const [box, viewport] = [await target?.boundingBox(), page.viewportSize()];
  const centerAxis = (center: number, size: number, limit: number): number => Math.max(0, Math.min(center - size / 2, limit - size));
  const clip = box && viewport && { ...CLIP_SIZE, x: centerAxis(box.x + Math.min(box.width, CLIP_SIZE.width / 2) / 2, CLIP_SIZE.width, viewport.width), y: centerAxis(box.y + box.height / 2, CLIP_SIZE.height, viewport.height) };
  // An animation changes the style and leaves the DOM alone.
  const outline = await target?.evaluateHandle((element) => element.animate([{ outline: '3px solid #e00', outlineOffset: '-2px' }], { fill: 'forwards' }));
  try {
    await Promise.all(page.frames().map((frame) => frame.locator('body, body *').evaluateAll(markSecrets, [MASK_ATTRIBUTE, [...screenshotSecrets]] as const)));
    const mask = page.frames().map((frame) => frame.locator(`[${MASK_ATTRIBUTE}]`));
    await page.screenshot({ path, type: 'jpeg', quality: 60, scale: 'css', animations: 'disabled', mask, maskColor: '#888', ...(clip && { clip }) });
  } finally {
    await outline?.evaluate((animation) => animation.cancel());
  }
}

/** Wraps the actions of all pages and locators. `getPlan` returns the running test's plan, if it has one. */
export function hookScreenshots(samplePage: Page, getPlan: () => ScreenshotPlan | undefined): void {
  const wrapAction = <T>(sample: T, name: string, runAction: (owner: T, callOriginal: () => Promise<unknown>, path: string | undefined, args: unknown[]) => Promise<unknown>): void => {
    const prototype = Object.getPrototypeOf(sample);
    const original = prototype[name];
    prototype[name] = function (this: T, ...args: unknown[]) {
      const plan = getPlan();
      if (!plan) return original.apply(this, args);
      const line = new Error().stack?.split(`${plan.file}:`)[1]?.match(/^\d+/)?.[0];
      return runAction(this, () => original.apply(this, args), plan.paths[Number(line)], args);
    };
  };
  // A step that cannot be shown has no screenshot.
  const trySaving = async (page: Page, path: string | undefined, target?: Locator): Promise<void> => {
    if (!path) return;
    await waitUntilStable(page, { timeoutMs: 2000, maxTimerMs: 0, finishesAnimations: true });
    await saveScreenshot(page, path, target).catch(() => {});
  };
  for (const name of ['goto', 'reload']) {
    wrapAction(samplePage, name, async (page, callOriginal, path) => {
      const response = await callOriginal();
      await trySaving(page, path);
      return response;
    });
  }
  for (const name of POINTER_METHODS) {
    wrapAction(samplePage.locator('html'), name, (locator, callOriginal, path) => trySaving(locator.page(), path, locator).then(callOriginal));
  }
  for (const name of INPUT_METHODS) {
    wrapAction(samplePage.locator('html'), name, async (locator, callOriginal, path, [value]) => {
      // A later page may reveal or repeat a password.
      if (typeof value === 'string' && value && (await locator.getAttribute('type')) === 'password') screenshotSecrets.add(value);
      const result = await callOriginal();
      await trySaving(locator.page(), (await locator.count()) === 1 ? path : undefined, locator);
      return result;
    });
  }
}
