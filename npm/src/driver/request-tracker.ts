// Tracks the pending requests of a browser context, and separates those that a page waits for from streams and long polls.

import type { BrowserContext, Frame, Page, Request, Response } from '@playwright/test';

export interface PendingRequest {
  request: Request;
  /** From `performance.now()`, like `responseTime`. */
  startTime: number;
  responseTime?: number;
  /** An earlier request with the same polling key outlasted a wait for stability. */
  isLongPoll: boolean;
}

const AWAITED_RESOURCE_TYPES = ['document', 'fetch', 'xhr', 'script', 'stylesheet'];
/** A response body that takes longer than this is a stream. */
const MAX_RESPONSE_BODY_MS = 2000;

/** `null` for a service worker's request, and for the first request of a new tab. */
export function findRequestFrame(request: Request): Frame | null {
  try {
    return request.frame();
  } catch {
    return null;
  }
}

/** Equal for the requests of one polling loop, which differ only in a counter or a timestamp in the query. */
export function getPollingKey(request: Request): string {
  return `${request.method()} ${request.url().replace(/\?.*/, (query) => query.replace(/=[^&]*\d[^&]*/g, '='))} ${request.postData() ?? ''}`;
}

export class RequestTracker {
  private static readonly byContext = new WeakMap<BrowserContext, RequestTracker>();
  /** The polling keys of requests that outlasted a wait. Contexts of one site may share the set. */
  longPollKeys = new Set<string>();
  /** The requests that a guard has deferred, which the page cannot be waiting for. */
  readonly deferredRequests = new WeakSet<Request>();
  private readonly pending = new Map<Request, PendingRequest>();
  private readonly listeners = new Set<(request: Request) => void>();

  private constructor(context: BrowserContext) {
    context.on('request', (request) => {
      if (AWAITED_RESOURCE_TYPES.includes(request.resourceType())) this.pending.set(request, { request, startTime: performance.now(), isLongPoll: this.longPollKeys.has(getPollingKey(request)) });
    });
    context.on('response', (response) => this.recordResponse(response));
    context.on('requestfinished', (request) => this.removeRequest(request));
    context.on('requestfailed', (request) => this.removeRequest(request));
  }

  /** Returns the context's one tracker. Only requests that start after the first call are tracked. */
  static watchContext(context: BrowserContext): RequestTracker {
    return RequestTracker.byContext.getOrInsertComputed(context, () => new RequestTracker(context));
  }

  /** The requests that `page`, or any page, may be waiting for. Streams and deferred requests are excluded. */
  listPending(page?: Page): PendingRequest[] {
    return [...this.pending.values()].filter(({ request, responseTime }) => {
      const frame = findRequestFrame(request);
      const isStream = responseTime !== undefined && performance.now() - responseTime > MAX_RESPONSE_BODY_MS;
      if (isStream || frame?.isDetached() || frame?.page().isClosed()) return !this.pending.delete(request);
      return (!page || !frame || frame.page() === page) && !this.deferredRequests.has(request);
    });
  }

  private removeRequest(request: Request): void {
    if (this.pending.delete(request)) for (const listener of this.listeners) listener(request);
  }

  /** Calls `listener` when a tracked request ends. Returns a function that removes it. */
  onRequestEnd(listener: (request: Request) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private recordResponse(response: Response): void {
    const request = response.request();
    const entry = this.pending.get(request);
    if (!entry) return;
    entry.responseTime = performance.now();
    const headers = response.headers();
    // A POST's event stream is the result of an action, as in a chat. A GET's is a subscription.
    if (request.method() === 'GET' && headers['content-type']?.startsWith('text/event-stream')) this.removeRequest(request);
    const replacesDocument = request.isNavigationRequest() && response.status() !== 204 && !headers.location && !headers['content-disposition']?.startsWith('attachment');
    if (!replacesDocument) return;
    // Browsers do not always report the end of a request whose document was replaced.
    for (const other of this.pending.keys()) {
      if (other !== request && findRequestFrame(other) === findRequestFrame(request)) this.pending.delete(other);
    }
  }
}
