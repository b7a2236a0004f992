// Decides which requests are unsafe and which errors are reported. The crawl and its generated tests share this, so they agree.

import { listRemoteCalls, matchReadEntry } from './read-requests';
import type { Classifier } from './request-classifier';

export interface SiteScope {
  /** The site's own origin first, then those that its sign-in passes through. */
  origins: string[];
  /** Path patterns that only read, although their method or their words indicate a write. */
  readRequests: string[];
  /** The path and query that the user asked to explore. */
  startAddress: string;
}

export interface RequestSummary {
  method: string;
  url: string;
  body: string | null | undefined;
  isDocument: boolean;
  isRedirect: boolean;
}

export function describeRequest(request: import('@playwright/test').Request): RequestSummary {
  return { method: request.method(), url: request.url(), body: request.postData(), isDocument: request.isNavigationRequest(), isRedirect: request.redirectedFrom() !== null };
}

/** The part of the path that `readRequests` does not spell out, or `undefined` unless it allows every call of the request. */
export function matchReadRequest({ url, body }: Pick<RequestSummary, 'url' | 'body'>, scope: SiteScope): string | undefined {
  const remainders = listRemoteCalls(url, body).map((call) => matchReadEntry(scope.readRequests, call));
  return remainders.includes(undefined) ? undefined : remainders.join('/');
}

export function isWrite({ method, url, body }: RequestSummary, scope: SiteScope, classifier: Classifier): boolean {
  return classifier.isWrite(method, url, body) && !(method === 'POST' && matchReadRequest({ url, body }, scope) !== undefined);
}

/** Whether a read-only test must not send it: a write, or a GET whose URL signs out, deletes or changes something. */
export function isUnsafe(request: RequestSummary, scope: SiteScope, classifier: Classifier): boolean {
  if (!request.url.startsWith('http')) return false;
  const { origin, pathname, search } = new URL(request.url);
  const remainder = matchReadRequest(request, scope);
  // An entry exempts its own words only: `/api` does not allow `/api/items/3/delete`.
  const url = remainder === undefined ? request.url : `${origin}/${remainder}${search}`;
  const isApproved = remainder !== undefined || pathname + search === scope.startAddress;
  const options = { isNavigation: request.isDocument && !request.isRedirect && !isApproved, allowsToken: isApproved };
  return isWrite(request, scope, classifier) || classifier.classifyUrl(url, options) !== 'none';
}

export function leavesSite({ url, isDocument }: RequestSummary, scope: SiteScope): boolean {
  return isDocument && url.startsWith('http') && !scope.origins.includes(new URL(url).origin);
}

/** Formats a failed request identically on each run. Returns `null` if `status` is not a failure of the site. */
export function formatRequestFailure(method: string, url: string, status: number, scope: SiteScope): string | null {
  const { origin, pathname } = new URL(url);
  // A 4xx response to a form submission is normal validation.
  const hasFailed = status >= (method === 'GET' ? 400 : 500);
  const isFirstParty = origin === scope.origins[0] && pathname !== '/favicon.ico';
  return hasFailed && isFirstParty ? `${method} ${pathname.replace(/(?<=\/)(\d+|[\da-f-]{16,})(?=\/|$)/gi, ':id')} answers ${status}` : null;
}

/** Formats an uncaught error identically on each run. Returns `null` for one that a blocked request may have caused. */
export function formatPageError(error: Error, hasBlockedRequests: boolean): string | null {
  const line = (error.message || String(error)).split('\n')[0]!.replace(/https?:\/\/[^/\s]+/g, '').replace(/\d{3,}/g, '#').slice(0, 200);
  return /ResizeObserver loop/.test(line) || (hasBlockedRequests && /fetch|network|abort|load failed/i.test(line)) ? null : line;
}
