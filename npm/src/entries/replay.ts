// Helpers for the script that replays a recording. They observe pages and block writes. Rust analyzes the logs.

import { appendFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BrowserContext, Dialog, Locator, Page } from '@playwright/test';
import { createClassifier } from '../driver/request-classifier';
import { observeInput } from '../driver/input-observer';
import { findRequestFrame } from '../driver/request-tracker';
import { trackActivity, waitUntilStable } from '../driver/stability';
import { WriteGuard, type OutgoingRequest, type Verdict } from '../driver/write-guard';

const { isWrite } = createClassifier({});
const STABILITY_TIMEOUT_MS = 5000;
const MAX_RENDER_MS = 1500;
/** How long an element may take to appear before the replay tries to prepare it. */
const TARGET_TIMEOUT_MS = 1000;
const MAX_TEXT_LENGTH = 200_000;
const TRIGGER_TIMEOUT_MS = 5000;
const RETRY_TIMEOUT_MS = 2000;

interface Statement {
  index: number;
  run: () => Promise<void>;
}

/** A statement that raises a dialog whose answer is unknown. */
interface Trigger extends Statement {
  page: Page;
}

/** Whether `promise` is fulfilled within `timeoutMs`. */
function succeedsWithin(promise: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  const result = promise.then(() => true).catch(() => false);
  return Promise.race([result, sleep(timeoutMs, false, { ref: false })]);
}

/** Raises the trigger's dialog again and answers it. Returns whether it appeared. */
async function raiseDialog({ page, run }: Trigger, answer: 'accept' | 'dismiss'): Promise<boolean> {
  let onAnswered: () => void;
  const answered = new Promise<void>((resolve) => (onAnswered = resolve));
  const onDialog = (dialog: Dialog): void => void dialog[answer]().then(onAnswered, () => {});
  page.once('dialog', onDialog);
  const hasAppeared = await succeedsWithin(Promise.all([run(), answered]), TRIGGER_TIMEOUT_MS);
  page.off('dialog', onDialog);
  return hasAppeared;
}

export class Replay {
  /** The current action loads a page. */
  isLoading = false;
  private readonly guard: WriteGuard;
  private decide: (request: OutgoingRequest) => Verdict = () => 'release';
  private readonly isTracking: Promise<unknown>;
  /** The pages whose document is the response to a form, which a reload would submit again. */
  private readonly submittedPages = new WeakSet<Page>();
  private stop: () => void = () => {};
  private isStopped = false;
  private readonly triggers: Trigger[] = [];
  private statement: Statement | undefined;

  constructor(
    private readonly context: BrowserContext,
    private readonly files: Record<'log' | 'eventLog' | 'probeResult', string>,
  ) {
    this.isTracking = trackActivity(context);
    this.guard = new WriteGuard(context, async (request) => this.decide(request));
    context.on('request', (request) => {
      const frame = request.isNavigationRequest() ? findRequestFrame(request) : null;
      if (frame && !frame.parentFrame()) this.submittedPages[request.method() === 'GET' ? 'delete' : 'add'](frame.page());
    });
  }

  /** Runs the recorded statements until they end, fail, or try a write that has been forbidden. */
  async run(statements: () => Promise<void>): Promise<void> {
    const stopped = new Promise<void>((resolve) => (this.stop = resolve));
    await Promise.all([this.isTracking, this.guard.ready]);
    await observeInput(this.context, this.files.eventLog);
    try {
      await Promise.race([statements(), stopped]);
    } catch (error) {
      // A probe that cannot finish proves nothing, and the statement's own error is the one to report.
      await this.probeDialogs().catch(() => {});
      throw error;
    }
  }

  /** Names the statement that runs next. */
  setStatement(index: number, run: () => Promise<void>): void {
    this.statement = { index, run };
  }

  addTrigger(index: number, run: () => Promise<void>, page: Page): void {
    this.triggers.unshift({ index, run, page });
    this.setStatement(index, run);
  }

  /** With the page isolated from the app, finds a dialog that makes the failed statement pass only if accepted. */
  private async probeDialogs(): Promise<void> {
    const { statement, context } = this;
    // Only Chromium lets Playwright intercept a service worker's requests.
    if (!statement || (await this.triggers[0]?.page.evaluate(() => Boolean(navigator.serviceWorker?.controller)))) return;
    let hasRequests = false;
    // A GET is stubbed too, since a link can delete.
    this.decide = () => {
      hasRequests = true;
      return 'stub';
    };
    await this.guard.arm();
    // An earlier attempt at an action may be the one that succeeds.
    const attempts: Promise<void>[] = [];
    const retryStatement = (): Promise<boolean> => {
      attempts.push(statement.run());
      return succeedsWithin(Promise.any(attempts), RETRY_TIMEOUT_MS);
    };
    try {
      for (const trigger of this.triggers.filter(({ index }) => index < statement.index)) {
        if (!(await raiseDialog(trigger, 'dismiss')) || (await retryStatement())) return;
        if (!(await raiseDialog(trigger, 'accept'))) return;
        if (!(await retryStatement())) continue;
        // An optimistic update precedes its request.
        await sleep(RETRY_TIMEOUT_MS / 4);
        return writeFileSync(this.files.probeResult, JSON.stringify({ dialog: trigger.index, statement: statement.index, hasRequests }));
      }
    } finally {
      // A page may send what it has queued when it closes.
      await context.setOffline(true);
    }
  }

  /** From here on, the replay ends at the first request or socket message that could change the app's data. */
  async forbidWrites(): Promise<void> {
    this.decide = ({ method, url, kind, body, isTimerDriven }) => {
      // A socket's subscriptions come with the page, and its heartbeat from a timer.
      const isRead = kind === 'websocket' ? this.isLoading || isTimerDriven || !isWrite('POST', url, body) : !isWrite(method, url, body);
      if (isRead) return 'release';
      this.isStopped = true;
      this.stop();
      return 'abort';
    };
    await this.guard.arm();
  }

  /** If `target` exists and is hidden, calls `hover` with its nearest visible ancestor, provided that this reveals it. */
  async revealTarget(target: Locator, hiddenTarget: Locator, hover: (ancestor: Locator) => Promise<void>): Promise<void> {
    const waitForTarget = (): Promise<boolean> => target.first().waitFor({ timeout: TARGET_TIMEOUT_MS }).then(() => true, () => false);
    if ((await waitForTarget()) || (await hiddenTarget.count().catch(() => 0)) !== 1) return;
    // By index, because more ancestors are visible after the hover.
    const ancestors = hiddenTarget.locator('xpath=ancestor::*').locator('visible=true');
    const ancestor = ancestors.nth((await ancestors.count()) - 1);
    await ancestor.hover({ timeout: TARGET_TIMEOUT_MS }).catch(() => {});
    if (await waitForTarget()) await hover(ancestor);
  }

  /** Whether `field` is a rich-text editor or a read-only field, which a click may make editable. */
  needsActivation(field: Locator): Promise<boolean> {
    const isInactive = (element: Element): boolean => !element.matches('input:read-write, textarea:read-write, label, label *');
    return field.evaluate(isInactive, undefined, { timeout: TARGET_TIMEOUT_MS }).catch(() => false);
  }

  /** Reloads `page` and logs it under `index`, unless that would submit a form again. */
  async observeReload(index: number, page: Page, idleMs: number): Promise<void> {
    if (!this.submittedPages.has(page) && (await page.reload().catch(() => null))) await this.observe(index, page, idleMs);
  }

  /** Logs what `page` shows once statement `index` has run and the page has been idle for `idleMs`. */
  async observe(index: number, page: Page, idleMs: number): Promise<void> {
    if (idleMs > 0) await waitUntilStable(page, { timeoutMs: STABILITY_TIMEOUT_MS, idleMs, maxRenderMs: MAX_RENDER_MS, maxTimerMs: idleMs * 4 });
    // The argument marks this call, and so its snapshot, in the trace.
    const text = await page.evaluate(() => document.body.innerText, [`replay:${index}`]).catch(() => null);
    if (this.isStopped) return new Promise(() => {});
    appendFileSync(this.files.log, `${JSON.stringify({ index, url: page.url(), text: text?.slice(0, MAX_TEXT_LENGTH) })}\n`);
  }
}
