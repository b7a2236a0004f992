// Logs the actions, pages and requests of a recording as trace events, so that it needs no replay.
// `rules/testgen/src/replay/capture.rs` reads the log.

import { appendFileSync } from 'node:fs';
import type { BrowserContext, Frame, Page, Request } from '@playwright/test';
import { observeActions, type ActionReport, type DocumentState, type ObservedWindow } from './action-observer';
import { serializeDocument } from './observe';
import { runUntraced } from './playwright-internals';
import { findRequestFrame } from './request-tracker';
import { restoreSessionStorage, type SessionState } from './session-state';
import { trackActivity, waitUntilStable } from './stability';

const CAPTURE_STABILITY = { timeoutMs: 5000, idleMs: 100, maxRenderMs: 1500, maxTimerMs: 800 };
const EARLY_OBSERVATION_MS = 400;
const MAX_CAPTURED_BODY_BYTES = 1 << 20;

interface Tab {
  index: number;
  /** Counts the events that change the page, so that an observation which began before one is dropped. */
  revision: number;
  /** The document is the response to a form, which a reload would submit again. */
  isSubmitted: boolean;
  state?: DocumentState;
}

export class RecordingCapture {
  private eventCount = 0;
  private readonly tabs = new Map<Page, Tab>();
  private readonly pendingRequests = new Map<Request, number>();
  private lastCall: { callId: string; method: string; params: object; startTime: number } | undefined;
  private hasActions = false;
  private readonly context: BrowserContext;
  private readonly logFile: string;

  constructor(context: BrowserContext, logFile: string) {
    [this.context, this.logFile] = [context, logFile];
  }

  /** Call it before the recorder is installed. */
  async start(): Promise<void> {
    const { context } = this;
    await this.installObserver(context);
    await context.exposeBinding('__e2eReportAction', ({ frame }, json: string) => this.logAction(frame, JSON.parse(json)));
    context.on('page', (page) => {
      page.on('framenavigated', (frame) => frame.parentFrame() || this.logNavigation(page));
      page.on('pageerror', ({ message }) => this.logEvent({ type: 'event', method: 'pageError', time: Date.now(), params: { error: { message } } }));
    });
    context.on('request', (request) => {
      if (['document', 'fetch', 'xhr'].includes(request.resourceType())) this.pendingRequests.set(request, Date.now());
      const frame = request.isNavigationRequest() ? findRequestFrame(request) : null;
      if (frame && !frame.parentFrame()) this.getTab(frame.page()).isSubmitted = request.method() !== 'GET';
    });
    context.on('response', (response) => this.logRequest(response.request(), response.status()));
    context.on('requestfailed', (request) => this.pendingRequests.delete(request));
  }

  /** Logs the first tab as it is after a reload. The tab has closed, so it is loaded in a context from `createContext`. */
  async observeReload(createContext: (storageState: SessionState) => Promise<BrowserContext>): Promise<void> {
    const [tab] = this.tabs.values();
    if (!this.hasActions || !tab?.state || tab.isSubmitted) return;
    const { url, sessionStorage: entries } = tab.state;
    const storageState = await this.context.storageState({ indexedDB: true }).catch(() => this.context.storageState());
    const context = await createContext(storageState);
    await this.installObserver(context);
    const page = await context.newPage();
    if (entries.length > 0) await restoreSessionStorage(page, { ...storageState, sessionStorage: { origin: new URL(url).origin, entries } });
    await page.goto(url, { timeout: CAPTURE_STABILITY.timeoutMs, waitUntil: 'commit' });
    await waitUntilStable(page, CAPTURE_STABILITY);
    const state = await this.readState(page);
    if (state) this.logCall('observeReload', { tab: tab.index }, Date.now(), state);
  }

  /** Logs `page` once it is stable, unless it changes again first. */
  async observePage(page: Page): Promise<void> {
    const tab = this.getTab(page);
    const revision = ++tab.revision;
    const logState = async (method: string): Promise<void> => {
      const state = revision === tab.revision && (await this.readState(page));
      if (!state || revision !== tab.revision) return;
      tab.state = state;
      this.logCall(method, { tab: tab.index }, Date.now(), state);
    };
    // The user may close the browser before the page is stable.
    const timer = setTimeout(() => this.pendingRequests.size === 0 && void logState('observeEarly'), EARLY_OBSERVATION_MS);
    await waitUntilStable(page, CAPTURE_STABILITY);
    clearTimeout(timer);
    await logState('observe');
  }

  private async installObserver(context: BrowserContext): Promise<void> {
    await trackActivity(context);
    await context.addInitScript(`(${observeActions})(${serializeDocument})`);
  }

  private async readState(page: Page): Promise<DocumentState | null> {
    const json = await runUntraced(page, () => page.evaluate(() => JSON.stringify((window as unknown as ObservedWindow).__e2eReadState())));
    return json ? JSON.parse(json) : null;
  }

  private getTab(page: Page): Tab {
    return this.tabs.getOrInsert(page, { index: this.tabs.size, revision: 0, isSubmitted: false });
  }

  private logEvent(event: object): void {
    // JSON with a lone surrogate is not valid UTF-8.
    const json = JSON.stringify(event, (_key, value) => (typeof value === 'string' ? value.toWellFormed() : value));
    appendFileSync(this.logFile, `${json}\n`, { mode: 0o600 });
  }

  private logCall(method: string, params: object, startTime: number, state?: DocumentState, isMainFrame = true): NonNullable<typeof this.lastCall> {
    const callId = `call@${++this.eventCount}`;
    const call = { callId, method, params: { ...params, ...(state && isMainFrame && { url: state.url, pageText: state.text }) }, startTime };
    this.logEvent({ type: 'before', ...call });
    if (state) this.logEvent({ type: 'frame-snapshot', snapshot: { callId, phase: 'after', frameId: callId, frameUrl: state.url, isMainFrame, html: state.markup } });
    return call;
  }

  private logNavigation(page: Page): void {
    // It is no `goto` until the recording has one, since a click navigates too.
    this.logCall('navigate', { tab: this.getTab(page).index, url: page.url() }, Date.now());
    void this.observePage(page);
  }

  private async logAction(frame: Frame, { name, selector, text, key, time, state, hoverState, isReadOnly, isRetargeted, editorText, needsSelectAll }: ActionReport): Promise<void> {
    if (selector === undefined) return;
    const [page, locator, isMainFrame] = [frame.page(), frame.locator(selector), !frame.parentFrame()];
    const params = { tab: this.getTab(page).index, selector, locator: String(locator), value: text, recordedValue: text, key, isReadOnly, isRetargeted };
    const isAssertion = name.startsWith('assert');
    this.hasActions = true;
    if (isAssertion || name === 'hover') {
      // The recorder's own dialog had the click.
      const readTarget = (element: Element): DocumentState => (window as unknown as ObservedWindow).__e2eReadState(element);
      state = (await runUntraced(page, () => locator.evaluate(readTarget, undefined, { timeout: 1000 }))) ?? undefined;
      this.logCall(isAssertion ? 'expect' : name, { ...params, expression: name === 'assertVisible' ? 'to.be.visible' : 'to.have.text' }, time, state, isMainFrame);
    } else if (state) {
      if (hoverState) this.logCall('reveal', params, time - 1, hoverState, isMainFrame);
      this.lastCall = this.logCall(name === 'select' ? 'selectOption' : name, params, time, state, isMainFrame);
    } else if (this.lastCall) {
      this.logEvent({ type: 'before', ...this.lastCall, params: { ...this.lastCall.params, value: editorText ?? text, recordedValue: text, needsSelectAll, lastTime: time } });
    }
    void this.observePage(page);
  }

  private logRequest(request: Request, status: number): void {
    const eventTime = this.pendingRequests.get(request);
    if (eventTime === undefined) return;
    this.pendingRequests.delete(request);
    const [body, name] = [request.postDataBuffer(), `body-${++this.eventCount}`];
    if (body) this.logEvent({ type: 'resource', file: name, text: body.toString('utf8', 0, MAX_CAPTURED_BODY_BYTES) });
    const headers = Object.entries(request.headers()).filter(([header]) => header === 'content-type').map(([header, value]) => ({ name: header, value }));
    const startTime = request.timing().startTime || eventTime;
    const entry = { request: { method: request.method(), url: request.url(), headers, postData: { _file: body && name } }, response: { status } };
    this.logEvent({ type: 'resource-snapshot', snapshot: { _monotonicTime: startTime, time: Date.now() - startTime, _resourceType: request.resourceType(), ...entry } });
  }
}
