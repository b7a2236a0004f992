// Keeps secrets out of what Playwright writes of a failed test: its errors, and its description of the page.

import { setTimeout as sleep } from 'node:timers/promises';
import type { BrowserContext, TestInfo } from '@playwright/test';
import { runUntraced } from '../../driver/playwright-internals';

const MASK = '••••';
/** A frozen page must not block the test. */
const MASK_TIMEOUT_MS = 2000;

function maskInPage(elements: Element[], [secrets, mask]: [string[], string]): void {
  const maskText = (text: string): string => secrets.reduce((text, secret) => text.replaceAll(secret, mask), text);
  for (const element of elements) {
    if ((element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) && maskText(element.value) !== element.value) element.value = maskText(element.value);
    for (const node of element.childNodes) if (node instanceof Text && maskText(node.data) !== node.data) node.data = maskText(node.data);
  }
}

export async function redactSecrets(info: TestInfo, context: BrowserContext, secretValues: string[]): Promise<void> {
  const secrets = secretValues.filter((secret) => secret.length > 2).flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]);
  for (const error of info.errors as Record<string, unknown>[]) {
    for (const [name, text] of Object.entries(error)) {
      if (typeof text === 'string') error[name] = secrets.reduce((text, secret) => text.replaceAll(secret, MASK), text);
    }
  }
  const frames = context.pages().flatMap((page) => page.frames());
  const masking = frames.map((frame) => runUntraced(context, () => frame.locator('body, body *').evaluateAll(maskInPage, [secrets, MASK] as [string[], string])));
  await Promise.race([Promise.all(masking), sleep(MASK_TIMEOUT_MS, undefined, { ref: false })]);
}
