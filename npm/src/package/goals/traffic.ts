// Records the requests and exceptions of a test's pages, and restricts their navigation while a model acts.

import type { BrowserContext, Page, Request, Route } from '@playwright/test';
import { findRequestFrame, RequestTracker } from '../../driver/request-tracker';
import { trackActivity } from '../../driver/stability';
import { FieldValues, type FieldValue } from './fields';
import { GuardController } from './guard-controller';

interface Exchange {
  id: number;
  /** How many actions the agent had begun when it was sent. */
  actionNumber: number;
  pageId: number;
  isMainDocument: boolean;
  isSetup: boolean;
  method: string;
  url: string;
  kind: string;
  body: string | null;
  headers?: Record<string, string>;
  status?: number;
  failure?: string;
  isBlocked?: boolean;
}

interface Exception {
  message: string;
  scriptUrl: string | undefined;
  pageId: number;
  actionNumber: number;
  requestCount: number;
  isSetup: boolean;
}

export interface NavigationFilter {
  origins: string[];
}

const RESOURCE_TYPES = ['document', 'fetch', 'xhr', 'script', 'stylesheet', 'ping'];
const MAX_SOCKET_MESSAGES = 2000;
const MAX_BODY_BYTES = 100_000;

function readRequestBody(request: Request): string | null {
  const body = request.postDataBuffer()?.toString('utf8', 0, MAX_BODY_BYTES) ?? null;
  // Each multipart body has a boundary of its own.
  const boundary = body?.match(/^--(.+)\r\n/)?.[1];
  return boundary ? body!.replaceAll(boundary, 'boundary') : body;
}

function isPageNavigation(request: Request): boolean {
  return request.isNavigationRequest() && !findRequestFrame(request)?.parentFrame();
}

export class TrafficRecorder {
  actionCount = 0;
  /** True until the test has the `agent` fixture. */
  isSetup = true;
  private readonly contexts = new Map<BrowserContext, Promise<unknown>>();
  private socketMessageCount = 0;
  private readonly pageIds = new Map<Page, number>();
  private readonly exchanges = new Map<Request | symbol, Exchange>();
  private readonly changed = new Set<Exchange>();
  private readonly exceptions: Exception[] = [];

  getPageId(page: Page | null | undefined): number {
    return page ? this.pageIds.getOrInsert(page, this.pageIds.size + 1) : 0;
  }

  listFieldValues(): FieldValue[] {
    return [...this.contexts.keys()].flatMap((context) => FieldValues.watchContext(context).listValues());
  }

  /** Resolves once the context's new documents are watched. */
  watchContext(context: BrowserContext): Promise<unknown> {
    return this.contexts.getOrInsertComputed(context, () => {
      this.addListeners(context);
      // Before the guard's script, which must see the page's own timer callbacks.
      const timers = trackActivity(context);
      const [guardController, fieldValues] = [GuardController.watchContext(context), FieldValues.watchContext(context)];
      // What the page sends after the test's own first input is not its background traffic.
      fieldValues.onFirstInput ??= () => guardController.guard.advance();
      return Promise.all([timers, guardController.guard.ready, guardController.reset(), fieldValues.ready]);
    });
  }

  private watchSockets(page: Page): void {
    page.on('websocket', (socket) => socket.on('framesent', ({ payload }) => {
      // Only what a step's action sends can be repeated.
      if (!this.actionCount || this.socketMessageCount++ >= MAX_SOCKET_MESSAGES) return;
      const body = (typeof payload === 'string' ? payload : `\0${payload.toString('base64')}`).slice(0, MAX_BODY_BYTES);
      const exchange = { id: this.exchanges.size, actionNumber: this.actionCount, pageId: this.getPageId(page), isMainDocument: false, isSetup: false, method: 'SEND', url: socket.url(), kind: 'websocket', body };
      this.exchanges.set(Symbol(), exchange);
      this.changed.add(exchange);
    }));
  }

  private addListeners(context: BrowserContext): void {
    context.pages().forEach((page) => this.watchSockets(page));
    context.on('page', (page) => this.watchSockets(page));
    context.on('request', (request) => RESOURCE_TYPES.includes(request.resourceType()) && this.updateExchange(request, {}));
    context.on('response', (response) => this.exchanges.has(response.request()) && this.updateExchange(response.request(), { status: response.status() }));
    context.on('requestfailed', (request) => request.resourceType() !== 'ping' && this.exchanges.has(request) && this.updateExchange(request, { failure: request.failure()?.errorText ?? '' }));
    context.on('weberror', (error) => {
      const { message, stack } = error.error();
      const scriptUrl = stack?.match(/^\s+at .*?(https?:\/\/[^\s)]+)/m)?.[1];
      this.exceptions.push({ message, scriptUrl, pageId: this.getPageId(error.page()), actionNumber: this.actionCount, requestCount: this.exchanges.size, isSetup: this.isSetup });
    });
  }

  private updateExchange(request: Request, change: Partial<Exchange>): void {
    const exchange = this.exchanges.get(request) ?? {
      id: this.exchanges.size,
      actionNumber: this.actionCount,
      pageId: this.getPageId(findRequestFrame(request)?.page()),
      isMainDocument: isPageNavigation(request),
      isSetup: this.isSetup,
      method: request.method(),
      url: request.url(),
      kind: request.resourceType(),
      body: readRequestBody(request),
      headers: request.method() === 'GET' ? {} : request.headers(),
    };
    this.exchanges.set(request, exchange);
    this.changed.add(Object.assign(exchange, change));
  }

  /** The changes since the previous call. */
  takeUpdate(): object {
    const exchanges = [...this.changed];
    this.changed.clear();
    const pending = [...this.contexts.keys()].flatMap((context) => RequestTracker.watchContext(context).listPending());
    const inFlight = pending.filter(({ request }) => this.exchanges.has(request)).map(({ request, startTime }) => [this.exchanges.get(request)!.id, Math.round(performance.now() - startTime)]);
    return { actionNumber: this.actionCount, exchanges, inFlight, exceptions: this.exceptions.splice(0) };
  }

  /** Blocks navigation outside `origins`. Returns a function that removes the filter. */
  async filterNavigation(context: BrowserContext, { origins }: NavigationFilter): Promise<() => Promise<void>> {
    const handler = (route: Route, request: Request): Promise<void> => {
      if (!isPageNavigation(request) || origins.includes(new URL(request.url()).origin)) return route.fallback();
      this.updateExchange(request, { isBlocked: true });
      // Every browser stays on its page when a navigation has no content.
      return route.fulfill({ status: 204 });
    };
    await context.route('**', handler);
    return () => context.unroute('**', handler).catch(() => {});
  }
}
