// Logs what codegen's output omits: the type of each field that is typed into, and each dialog's answer.
// `crates/scenario/src/page_events.rs` reads the log.

import { appendFileSync } from 'node:fs';
import type { BrowserContext, Page } from '@playwright/test';

type PageEvent =
  | { kind: 'gesture' }
  | { kind: 'input'; element: string; type: string; value: string }
  | { kind: 'dialog'; type: string; message?: string; isAccepted?: boolean; text?: string };

const BINDING = '__e2eAiPageEvent';

/** Runs in each document, before its own scripts. */
function installListeners([binding, observesDialogs]: readonly [string, boolean]): void {
  const reportEvent = (event: PageEvent): void => void Reflect.get(window, binding)?.(event)?.catch?.(() => {});
  const documentId = Math.random();
  const elementIds = new Map<Element, string>();
  // A "show password" button turns the field into a text field.
  const maskedFields = new WeakSet<Node>();
  new MutationObserver((records) => {
    for (const { target, oldValue } of records) if (oldValue === 'password') maskedFields.add(target);
  }).observe(document, { subtree: true, attributeFilter: ['type'], attributeOldValue: true });

  const onInput = (event: Event): void => {
    const [field] = event.composedPath();
    if (!(field instanceof HTMLElement)) return;
    const type = field instanceof HTMLInputElement ? field.type : field.isContentEditable ? 'editor' : 'text';
    const isMasked =
      type === 'password' ||
      /-password|one-time-code/.test(field.getAttribute('autocomplete') ?? '') ||
      /disc|circle|square/.test(getComputedStyle(field).getPropertyValue('-webkit-text-security'));
    if (isMasked) maskedFields.add(field);
    const element = elementIds.get(field) ?? `${documentId}:${elementIds.size}`;
    elementIds.set(field, element);
    const value = 'value' in field ? String(field.value) : field.innerText;
    reportEvent({ kind: 'input', element, type: maskedFields.has(field) ? 'password' : type, value });
  };
  addEventListener('input', onInput, true);
  if (!observesDialogs) return;

  for (const name of ['pointerdown', 'keydown']) {
    addEventListener(name, (event) => event.isTrusted && reportEvent({ kind: 'gesture' }), true);
  }
  for (const type of ['alert', 'confirm', 'prompt'] as const) {
    const showDialog = window[type];
    Reflect.set(window, type, (...parameters: unknown[]): unknown => {
      const result: unknown = Reflect.apply(showDialog, window, parameters);
      const text = typeof result === 'string' ? result : undefined;
      reportEvent({ kind: 'dialog', type, message: String(parameters[0] ?? ''), isAccepted: result !== false && result !== null, text });
      return result;
    });
  }
}

/** Appends a JSON line to `logFile` for each event in any page or frame of `context`. Dialogs are observed only with `onDialogAnswered`. */
export async function observeInput(context: BrowserContext, logFile: string, onDialogAnswered?: (page: Page) => void): Promise<void> {
  const observesDialogs = onDialogAnswered !== undefined;
  const logEvent = (event: PageEvent): void => appendFileSync(logFile, `${JSON.stringify(event)}\n`, { mode: 0o600 });
  await context.exposeBinding(BINDING, ({ page }, event: PageEvent) => {
    logEvent(event);
    if (event.kind === 'dialog') onDialogAnswered?.(page);
  });
  await context.addInitScript(installListeners, [BINDING, observesDialogs] as const);
  if (!observesDialogs) return;
  // No script opens this one, so its answer is unknown.
  context.on('dialog', (dialog) => {
    if (dialog.type() === 'beforeunload') logEvent({ kind: 'dialog', type: 'beforeunload' });
  });
}
