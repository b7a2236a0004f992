// Holds a context's outgoing requests and WebSocket messages, and applies a verdict to each. It decides nothing:
// `WritePolicy` in crates/page/src/request does.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Browser, BrowserContext, Frame, Page, Request, Route, Worker } from '@playwright/test';
import { interceptChannels, type ChannelMessage } from './channel-interceptor';
import { runUntraced } from './playwright-internals';
import { findRequestFrame, RequestTracker } from './request-tracker';
import { filterResponse } from './response-filter';

export interface OutgoingRequest {
  /** `SEND` for a WebSocket message. */
  method: string;
  url: string;
  /** Playwright's resource type, or `websocket`. */
  kind: string;
  /** A binary WebSocket message is a NUL character followed by its Base64. */
  body: string | null;
  headers: Record<string, string>;
  /** The URL of the sender's tab, or of its service worker. */
  pageUrl: string;
  isSubframe: boolean;
  /** Sent by a timer that is periodic or older than the substituted action. */
  isTimerDriven: boolean;
  /** Sent before the test's first action. */
  isInitial: boolean;
}

/** `defer` keeps the request held until the next action. `stub` answers it with an empty success. */
export type Verdict = 'release' | 'defer' | 'stub' | 'abort';
/** `history` has the requests that were sent unguarded since the last call. Calls never overlap. */
export type Decide = (request: OutgoingRequest, history: OutgoingRequest[]) => Promise<Verdict>;

interface SocketMessage { id: number; url: string; body: string; isTimerDriven: boolean }
interface RealmGuard {
  setArmed(isArmed: boolean): void;
  takeMessages(): Promise<SocketMessage[]>;
  resolveMessage(id: number, isReleased: boolean): void;
  takeTimerRequest(url: string): boolean;
  isWorkerScript(url: string): boolean;
}
interface HeldRequest { request: OutgoingRequest; page: Page | null; source?: Request; apply(verdict: Verdict): Promise<unknown> }
type GuardedRealm = typeof globalThis & { __e2eWriteGuard: RealmGuard };

const DATA_RESOURCE_TYPES = ['document', 'fetch', 'xhr', 'ping', 'other'];
const FORWARDED_HEADERS = /^(next-|x-http-method|x-method-override|x-amz-target|soapaction|(sec-)?purpose)/;
const MAX_GUARDED_BODY_BYTES = 1 << 20;
const MAX_HISTORY_LENGTH = 2000;
/** A frame cannot evaluate during a synchronous request or a held navigation. */
const EVALUATE_TIMEOUT_MS = 1000;

/** Runs in a frame or a worker, so it is self-contained. It holds the messages that `intercept` reports. */
function installRealmGuard(intercept: typeof interceptChannels, isArmedNow: boolean): void {
  const realm = globalThis as GuardedRealm;
  if (realm.__e2eWriteGuard) return realm.__e2eWriteGuard.setArmed(isArmedNow);
  let [isArmed, isUnloading, hasInput, isInTimer] = [isArmedNow, false, false, false];

  // A timer is identified by its delay and source, because a polling loop creates a new one for each request.
  const [scheduledTimers, backgroundTimers] = [new Set<string>(), new Set<string>()];
  const timerRequests: string[] = [];
  const originalSetTimeout = realm.setTimeout.bind(realm);
  for (const name of ['setTimeout', 'setInterval'] as const) {
    const original: (...args: any[]) => unknown = realm[name].bind(realm);
    (realm as any)[name] = (handler: unknown, delay: unknown, ...args: unknown[]) => {
      if (typeof handler !== 'function' || !(Number(delay) >= 20)) return original(handler, delay, ...args);
      const key = `${delay} ${String(handler).slice(0, 200)}`;
      (name === 'setInterval' || !hasInput ? backgroundTimers : scheduledTimers).add(key);
      return original(() => {
        isInTimer = backgroundTimers.has(key);
        backgroundTimers.add(key);
        // The flag outlives the callback, for the promise continuations that it starts.
        if (isInTimer) originalSetTimeout(() => (isInTimer = false));
        handler.apply(realm, args);
      }, delay);
    };
  }
  for (const type of ['pointerover', 'pointerdown', 'click', 'keydown', 'input']) realm.addEventListener(type, () => ([hasInput, isInTimer] = [true, false]), true);
  const recordSender = (url: unknown): void => {
    if (isArmed && isInTimer) timerRequests.push(new URL(String(url), realm.document?.baseURI ?? location.href).href.split('#')[0]!);
  };

  // Playwright cannot intercept a request that outlives its document.
  realm.addEventListener('pagehide', () => (isUnloading = true), true);
  realm.addEventListener('pageshow', () => (isUnloading = false), true);

  const heldMessages = new Map<number, ChannelMessage & { closeArguments?: unknown[] }>();
  const unreported: Promise<SocketMessage>[] = [];
  let [messageCount, notify] = [0, (): void => {}];
  const holdMessage = (held: ChannelMessage): void => {
    // The sender may reuse its buffer.
    const copy = typeof held.data === 'string' ? held.data : new Blob([held.data as BlobPart]);
    const message = { id: ++messageCount, url: held.url, isTimerDriven: isInTimer };
    heldMessages.set(message.id, { ...held, data: copy });
    const encodeBody = (buffer: ArrayBuffer): string => `\0${btoa(Array.from(new Uint8Array(buffer), (byte) => String.fromCharCode(byte)).join(''))}`;
    const body = typeof copy === 'string' ? Promise.resolve(copy) : copy.arrayBuffer().then(encodeBody);
    unreported.push(body.then((text) => ({ ...message, body: text })));
    notify();
  };
  const workerUrls = new Set<string>();
  const setIntercepting = intercept({ onWorker: (url) => workerUrls.add(url), getWorkerScript: () => `(${installRealmGuard})(${intercept}, true)`, onMessage: holdMessage, onRequest: recordSender, blocksKeepalive: () => isUnloading || realm.document?.visibilityState === 'hidden' });
  setIntercepting(isArmed);
  const { close } = WebSocket.prototype;
  WebSocket.prototype.close = function (this: WebSocket, ...args: unknown[]) {
    const last = [...heldMessages.values()].findLast(({ channel }) => channel === this);
    if (last) last.closeArguments = args;
    else Reflect.apply(close, this, args);
  };

  Object.defineProperty(realm, '__e2eWriteGuard', {
    value: {
      setArmed(value) {
        setIntercepting((isArmed = value));
        if (hasInput) for (const key of scheduledTimers) backgroundTimers.add(key);
        notify();
      },
      async takeMessages() {
        if (isArmed && !unreported.length) await new Promise<void>((resolve) => (notify = resolve));
        return Promise.all(unreported.splice(0));
      },
      resolveMessage(id, isReleased) {
        const message = heldMessages.get(id);
        heldMessages.delete(id);
        if (message && isReleased) message.send(message.data);
        if (message?.closeArguments) Reflect.apply(close, message.channel, message.closeArguments);
      },
      takeTimerRequest: (url) => timerRequests.includes(url) && Boolean(timerRequests.splice(timerRequests.indexOf(url), 1)),
      isWorkerScript: (url) => workerUrls.has(url),
    } satisfies RealmGuard,
  });
}

const buildGuardScript = (isArmed: boolean): string => `(${installRealmGuard})(${interceptChannels}, ${isArmed})`;

const responseFilters = new WeakMap<Browser, Promise<unknown>>();
/** The scripts, not yet loaded, of workers that started while a guard was armed. Such a worker can send a message before Playwright can evaluate in it. */
const guardedWorkerUrls: string[] = [];

/** Speculation rules load with their document, so the filter is on before any guard is armed. Other browsers have no CDP session. */
function installResponseFilter(browser: Browser): Promise<unknown> {
  const startSession = async (): Promise<void> => {
    const session = await browser.newBrowserCDPSession();
    session.on('Fetch.requestPaused', (response) => {
      const index = guardedWorkerUrls.indexOf(response.request.url);
      if (index >= 0) guardedWorkerUrls.splice(index, 1);
      void runUntraced(browser, () => filterResponse(session, response, index >= 0 ? buildGuardScript(true) : undefined));
    });
    await session.send('Fetch.enable', { patterns: [{ resourceType: 'Other', requestStage: 'Response' }] });
  };
  return responseFilters.getOrInsertComputed(browser, () => runUntraced(browser, startSession));
}

export function describeOutgoingRequest(request: Request): OutgoingRequest {
  const frame = findRequestFrame(request);
  return {
    method: request.method(),
    url: request.url(),
    kind: request.resourceType(),
    body: request.postDataBuffer()?.toString('utf8', 0, MAX_GUARDED_BODY_BYTES) ?? null,
    headers: Object.fromEntries(Object.entries(request.headers()).filter(([name]) => FORWARDED_HEADERS.test(name))),
    pageUrl: (frame?.page() ?? request.serviceWorker())?.url() ?? '',
    isSubframe: Boolean(frame?.parentFrame()),
    isTimerDriven: false,
    isInitial: false,
  };
}

export class WriteGuard {
  private isArmed = false;
  private hasActed = false;
  private queue: Promise<unknown> = Promise.resolve();
  private readonly history: OutgoingRequest[] = [];
  private readonly deferred = new Set<HeldRequest>();
  private readonly heldRequests = new WeakSet<Request>();
  private readonly polledRealms = new WeakSet<Frame | Worker>();
  /** For the context and each page, the function that puts the guard's route handler before the test's own. */
  private readonly routeRegistrars = new WeakMap<BrowserContext | Page, () => Promise<unknown>>();
  private readonly navigationListeners: (() => void)[] = [];
  private readonly matchesAnyUrl = (): boolean => true;
  /** Resolves when documents that load from now on record their timers. */
  readonly ready: Promise<unknown>;

  /** Create it as early as possible. It only observes until `arm` is called. */
  constructor(private readonly context: BrowserContext, private readonly decide: Decide) {
    this.wrapRouting(context);
    context.pages().forEach((page) => this.watchPage(page));
    context.on('page', (page) => this.watchPage(page));
    context.on('serviceworker', (worker) => this.guardRealm(worker));
    context.on('request', (request) => DATA_RESOURCE_TYPES.includes(request.resourceType()) && this.recordRequest(this.describeRequest(request)));
    const browser = context.browser();
    this.ready = Promise.all([runUntraced(context, () => context.addInitScript(buildGuardScript(false))), browser && installResponseFilter(browser)]);
  }

  /** Call it before each substituted action. Requests are held from then until `disarm`. */
  async arm(): Promise<void> {
    const wasArmed = this.isArmed;
    this.isArmed = true;
    if (!wasArmed) await Promise.all([this.context, ...this.context.pages()].map((owner) => this.routeRegistrars.get(owner)?.()));
    await this.updateRealms(!wasArmed);
  }

  /** Call it before each action, once the policy knows of that action. Deferred requests are decided again. */
  advance(): void {
    this.hasActed = true;
    for (const held of this.takeDeferred()) this.enqueue(held);
  }

  /** Call it before the context closes, or the browser may send a held `keepalive` request. */
  async abortDeferred(): Promise<void> {
    await this.queue;
    await Promise.all(this.takeDeferred().map((held) => held.apply('abort')));
  }

  /** Aborts the deferred requests, and stops holding new ones. */
  async disarm(): Promise<void> {
    if (!this.isArmed) return;
    await this.abortDeferred();
    this.isArmed = false;
    await this.updateRealms(true);
    await Promise.all([this.context, ...this.context.pages()].map((owner) => runUntraced(owner, () => owner.unroute(this.matchesAnyUrl))));
  }

  /** The requests that were sent unguarded since the last call or verdict. */
  takeHistory(): OutgoingRequest[] {
    return this.history.splice(0);
  }

  private takeDeferred(page?: Page): HeldRequest[] {
    return [...this.deferred].filter((held) => (!page || held.page === page) && this.deferred.delete(held));
  }

  private recordRequest(request: OutgoingRequest): void {
    if (!this.isArmed && this.history.length < MAX_HISTORY_LENGTH) this.history.push(request);
  }

  /** The newest handler runs first, and a test's own handler may call `continue` or `fetch`. So the guard's stays the newest. */
  private wrapRouting(owner: BrowserContext | Page): void {
    const route = owner.route.bind(owner);
    const registerRoute = (): Promise<unknown> => runUntraced(owner, () => route(this.matchesAnyUrl, (intercepted) => this.holdRoute(intercepted)));
    this.routeRegistrars.set(owner, registerRoute);
    for (const name of ['route', 'unrouteAll'] as const) {
      const original: (...args: any[]) => Promise<unknown> = owner[name].bind(owner);
      (owner as any)[name] = (...args: unknown[]) => {
        if (!this.isArmed) return original(...args);
        return Promise.all([original(...args), registerRoute(), name === 'unrouteAll' && this.abortDeferred()]).then(([result]) => result);
      };
    }
  }

  private watchPage(page: Page): void {
    this.wrapRouting(page);
    const encodeBody = (payload: string | Buffer): string => (typeof payload === 'string' ? payload : `\0${payload.toString('base64')}`);
    page.on('websocket', (socket) => socket.on('framesent', ({ payload }) => this.recordRequest(this.describeMessage(socket.url(), encodeBody(payload), page.url()))));
    page.on('framenavigated', (frame) => this.isArmed && this.guardRealm(frame));
    page.on('worker', (worker) => this.isArmed && this.guardRealm(worker));
    if (this.isArmed) page.frames().forEach((frame) => this.guardRealm(frame));
  }

  private async updateRealms(hasChanged: boolean): Promise<void> {
    const { context } = this;
    if (hasChanged) await runUntraced(context, () => context.addInitScript(buildGuardScript(this.isArmed)));
    const realms = [...context.serviceWorkers(), ...context.pages().flatMap((page) => [...page.frames(), ...page.workers()])];
    // A frame that is still loading does not respond, and gets the init script.
    await Promise.race([Promise.all(realms.map((realm) => this.guardRealm(realm))), sleep(3 * EVALUATE_TIMEOUT_MS, null, { ref: false })]);
  }

  private evaluate<T>(realm: Frame | Worker, script: string | ((argument: any) => T | Promise<T>), argument?: unknown): Promise<T | null> {
    return runUntraced(this.context, () => (realm as Frame).evaluate(script, argument));
  }

  private async guardRealm(realm: Frame | Worker): Promise<void> {
    if (!this.isArmed && !this.polledRealms.has(realm)) return;
    await this.evaluate(realm, buildGuardScript(this.isArmed));
    if (!this.polledRealms.has(realm)) void this.pollMessages(realm);
  }

  /** A worker has no bindings, so every realm is polled. */
  private async pollMessages(realm: Frame | Worker): Promise<void> {
    this.polledRealms.add(realm);
    const page = 'page' in realm ? realm.page() : null;
    // One failure is a navigation. Repeated failures are a realm that has closed.
    for (let failureCount = 0; this.isArmed && failureCount < 3; ) {
      const messages = await this.evaluate(realm, () => (globalThis as GuardedRealm).__e2eWriteGuard.takeMessages());
      failureCount = messages ? 0 : failureCount + 1;
      for (const { id, url, body, isTimerDriven } of messages ?? []) {
        const apply = async (verdict: Verdict): Promise<void> =>
          void this.evaluate(realm, ([message, isReleased]) => (globalThis as GuardedRealm).__e2eWriteGuard.resolveMessage(message, isReleased), [id, verdict === 'release']);
        this.enqueue({ request: { ...this.describeMessage(url, body, (page ?? realm).url()), isTimerDriven }, page, apply });
      }
    }
    this.polledRealms.delete(realm);
  }

  private describeMessage(url: string, body: string, pageUrl: string): OutgoingRequest {
    return { method: 'SEND', url, kind: 'websocket', body: body.slice(0, MAX_GUARDED_BODY_BYTES).toWellFormed(), headers: {}, pageUrl, isSubframe: false, isTimerDriven: false, isInitial: !this.hasActed };
  }

  private describeRequest(request: Request): OutgoingRequest {
    const described = describeOutgoingRequest(request);
    return { ...described, pageUrl: described.pageUrl || (this.context.pages()[0]?.url() ?? ''), isInitial: !this.hasActed };
  }

  private async isWorkerScript(request: Request): Promise<boolean> {
    const frame = findRequestFrame(request);
    if (!frame || request.method() !== 'GET' || !['script', 'other'].includes(request.resourceType())) return false;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const checks = [frame, ...frame.page().workers()].map(async (realm) => {
      if (await this.evaluate(realm, (url) => (globalThis as GuardedRealm).__e2eWriteGuard.isWorkerScript(url), request.url())) resolve(true);
    });
    return Promise.race([promise, Promise.all(checks).then(() => false), sleep(EVALUATE_TIMEOUT_MS, false, { ref: false })]);
  }

  private async holdRoute(route: Route): Promise<void> {
    const intercepted = route.request();
    if (this.isArmed && (await this.isWorkerScript(intercepted))) {
      guardedWorkerUrls.push(intercepted.url());
      // Chromium takes an extended script for a public one, whose connections to a local server need this permission.
      await runUntraced(this.context, () => this.context.grantPermissions(['local-network-access']));
    }
    const isAsset = intercepted.method() === 'GET' && ![...DATA_RESOURCE_TYPES, 'image'].includes(intercepted.resourceType());
    if (!this.isArmed || isAsset || this.heldRequests.has(intercepted)) return route.fallback();
    this.heldRequests.add(intercepted);
    const [request, frame] = [this.describeRequest(intercepted), findRequestFrame(intercepted)];
    const isNavigation = intercepted.isNavigationRequest();
    const findSender = async (): Promise<void> => {
      if (!frame || isNavigation || request.kind === 'image') return;
      const senderCheck = this.evaluate(frame, (url) => (globalThis as GuardedRealm).__e2eWriteGuard.takeTimerRequest(url), request.url);
      // The result cannot arrive while a navigation is held behind this request.
      const navigation = new Promise<null>((resolve) => this.navigationListeners.push(() => resolve(null)));
      request.isTimerDriven = Boolean(await Promise.race([senderCheck, navigation, sleep(EVALUATE_TIMEOUT_MS, null, { ref: false })]));
    };
    if (isNavigation) this.navigationListeners.splice(0).forEach((listener) => listener());
    const page = frame?.page() ?? null;
    return new Promise((resolve) => {
      const apply = async (verdict: Verdict): Promise<void> => {
        if (verdict === 'release') {
          // The browser would send a held `keepalive` request once its document is gone.
          if (isNavigation && page && !request.isSubframe) await Promise.all(this.takeDeferred(page).map((held) => held.apply('abort')));
          return resolve(route.fallback());
        }
        // Every browser stays on its page when a navigation has no content.
        await runUntraced(this.context, () => (isNavigation ? route.fulfill({ status: 204 }) : verdict === 'stub' ? route.fulfill({ json: {} }) : route.abort()));
        resolve();
      };
      this.enqueue({ request, page, source: intercepted, apply }, findSender());
    });
  }

  /** Verdicts are applied in the order of the requests. A request that gets no verdict is aborted. */
  private enqueue(held: HeldRequest, described?: Promise<void>): void {
    this.queue = Promise.all([this.queue, described]).then(async () => {
      const verdict = await this.decide(held.request, this.takeHistory()).catch((): Verdict => 'abort');
      if (held.source) RequestTracker.watchContext(this.context).deferredRequests[verdict === 'defer' ? 'add' : 'delete'](held.source);
      if (verdict === 'defer') this.deferred.add(held);
      else await held.apply(verdict);
    });
  }
}
