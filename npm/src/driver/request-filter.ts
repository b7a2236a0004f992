// Blocks writes in the browser: requests through the DevTools protocol, and socket messages inside each page and worker.

import type { Browser, BrowserContext, Frame } from '@playwright/test';
import { interceptChannels, type ChannelMessage } from './channel-interceptor';
import { createClassifier, type Classifier, type Vocabulary } from './request-classifier';
import type { RequestSummary } from './request-policy';
import { filterResponse } from './response-filter';

/** A socket message that is not known to be a read. */
export interface SocketWrite {
  url: string;
  isBlocked: boolean;
}

interface GuardedScope {
  __e2eIsGuarded?: boolean;
  __e2eAllowsWrites?: boolean;
  __e2eHasInput?: boolean;
  __e2eReportWrite?: (write: SocketWrite) => Promise<void>;
}

/**
 * Filters every request of a Chromium browser. Unlike `context.route`, this sees redirects and workers, and leaves the
 * HTTP cache on. It prepends `getWorkerScript()` to each worker's script. Returns a function that removes the filter.
 */
export async function filterRequests(browser: Browser, isBlocked: (summary: RequestSummary) => boolean | Promise<boolean>, getWorkerScript: () => string): Promise<() => Promise<void>> {
  const session = await browser.newBrowserCDPSession();
  const failRequest = (requestId: string): Promise<unknown> => session.send('Fetch.failRequest', { requestId, errorReason: 'Aborted' });
  session.on('Fetch.requestPaused', ({ requestId, request, resourceType, redirectedRequestId, responseStatusCode, responseHeaders, responseErrorReason }) => {
    const summary = { method: request.method, url: request.url, body: request.postData, isDocument: resourceType === 'Document', isRedirect: Boolean(redirectedRequestId) };
    const filterRequest = async (): Promise<unknown> =>
      (await isBlocked(summary)) ? failRequest(requestId) : session.send('Fetch.continueRequest', { requestId, interceptResponse: resourceType === 'Other' });
    const reply = (responseStatusCode ?? responseErrorReason) ? filterResponse(session, { requestId, responseStatusCode, responseHeaders }, getWorkerScript()) : filterRequest();
    reply.catch(() => failRequest(requestId)).catch(() => {});
  });
  await session.send('Fetch.enable', { patterns: [{ urlPattern: '*' }] });
  return () => session.detach().catch(() => {});
}

/** Runs in each frame and worker. Filters the messages that `intercept` reports. */
function guardScope(intercept: typeof interceptChannels, buildClassifier: () => Classifier): void {
  const scope = globalThis as typeof globalThis & GuardedScope;
  if (scope.__e2eIsGuarded) return;
  scope.__e2eIsGuarded = true;
  let classifier: Classifier | undefined;
  const getClassifier = (): Classifier => (classifier ??= buildClassifier());
  const loadMessages = new Set<string>();

  for (const type of ['pointerdown', 'keydown', 'click', 'input', 'change']) scope.addEventListener(type, () => (scope.__e2eHasInput = true), true);
  /** False in a worker, a popup or a cross-origin frame, which cannot observe the input that caused a message. */
  function isBeforeInput(): boolean {
    try {
      return !scope.__e2eHasInput && !(window.top as GuardedScope).__e2eHasInput && !window.top!.opener;
    } catch {
      return false;
    }
  }

  function allowsMessage({ url, data }: ChannelMessage): boolean {
    const isBinary = typeof data !== 'string';
    const text = data instanceof ArrayBuffer || ArrayBuffer.isView(data) ? new TextDecoder().decode(data as ArrayBuffer) : String(data);
    const kind = isBinary && !/^[[{]/.test(text) ? 'unknown' : getClassifier().classifyMessage(url, text);
    if (kind === 'read') return true;
    // Every visit sends what the page sends before any input. A later copy of such a message is a heartbeat or a poll.
    if (kind === 'unknown' && isBeforeInput()) {
      if (!(data instanceof Blob)) loadMessages.add(`${url} ${text}`);
      return true;
    }
    if (loadMessages.has(`${url} ${text}`)) return true;
    scope.__e2eReportWrite?.({ url, isBlocked: !scope.__e2eAllowsWrites }).catch(() => {});
    return scope.__e2eAllowsWrites === true;
  }

  function allowsSocket(url: string): boolean {
    const isAllowed = scope.__e2eAllowsWrites || getClassifier().classifyUrl(url, { isNavigation: false, allowsToken: true }) === 'none';
    if (!isAllowed) scope.__e2eReportWrite?.({ url, isBlocked: true }).catch(() => {});
    return isAllowed;
  }

  const getWorkerScript = (): string => `(${guardScope})(${intercept}, ${buildClassifier}); globalThis.__e2eAllowsWrites = ${scope.__e2eAllowsWrites};`;
  intercept({ getWorkerScript, onMessage: (message) => allowsMessage(message) && message.send(message.data), blocksKeepalive: () => true, allowsSocket })(true);
}

export function buildFilterScript(vocabulary: Vocabulary, allowsWrites: boolean): string {
  return `(${guardScope})(${interceptChannels}, () => (${createClassifier})(${JSON.stringify(vocabulary)})); globalThis.__e2eAllowsWrites ??= ${allowsWrites};`;
}

/** Applies `guardScope` to the context. Returns a function that allows or blocks socket writes from then on. */
export async function filterMessages(context: BrowserContext, vocabulary: Vocabulary, onWrite: (write: SocketWrite) => void): Promise<(allowsWrites: boolean) => Promise<void>> {
  const script = buildFilterScript(vocabulary, false);
  let isAllowed = false;
  const buildAssignment = (): string => `globalThis.__e2eAllowsWrites = ${isAllowed};`;
  await Promise.all([context.exposeFunction('__e2eReportWrite', onWrite), context.addInitScript(script)]);
  // Init scripts do not run in workers, and only Chromium's request filter extends their scripts.
  context.on('page', (page) => page.on('worker', (worker) => worker.evaluate(script + buildAssignment()).catch(() => {})));
  return async (allowsWrites) => {
    if (allowsWrites === isAllowed) return;
    isAllowed = allowsWrites;
    const scopes = context.pages().flatMap((page) => [...page.frames(), ...page.workers()]);
    await context.addInitScript(buildAssignment());
    await Promise.all(scopes.map((scope) => (scope as Frame).evaluate(buildAssignment()).catch(() => {})));
  };
}
