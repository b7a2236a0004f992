// Learns, during a crawl, which of the POST requests that pages send as they load only read.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Page, Request } from '@playwright/test';
import { classifyRemoteCall, formatReadEntry, isQueryName, listRemoteCalls, matchReadEntry, type RemoteCall } from './read-requests';
import type { Classifier } from './request-classifier';

type OpenApiPaths = Record<string, { post?: { operationId?: unknown; summary?: unknown } } | null>;

/** Where common frameworks serve their OpenAPI document. */
const OPENAPI_PATHS = ['/openapi.json', '/api/openapi.json', '/swagger.json', '/swagger/v1/swagger.json', '/v3/api-docs'];
/** A popup's request is reported by no tab. */
const REQUEST_EVENT_TIMEOUT_MS = 1000;

const getRegistrableDomain = (url: string): string => new URL(url).hostname.split('.').slice(-2).join('.');

export class ReadDetector {
  /** `readRequests` entries. */
  readonly entries = new Set<string>();
  private readonly openApiPaths = new Map<string, Promise<OpenApiPaths>>();
  /** By URL. The request filter and a tab learn of one request in either order. */
  private readonly inspections = new Map<string, PromiseWithResolvers<{ result: Promise<unknown> }>>();

  constructor(private readonly classifier: Classifier) {}

  /** Resolves once a tab has inspected the request to `url`. */
  async waitForInspection(url: string): Promise<void> {
    const inspection = await Promise.race([this.getInspection(url).promise, sleep(REQUEST_EVENT_TIMEOUT_MS)]);
    this.inspections.delete(url);
    await inspection?.result;
  }

  /** Inspects a request that would be blocked. Returns the entries of its first-party calls that it cannot classify. */
  inspectRequest(page: Page, request: Request, isBeforeInput: boolean): Promise<string[]> {
    const result = isBeforeInput ? this.detectReads(page, request) : Promise.resolve([]);
    if (request.method() === 'POST') this.getInspection(request.url()).resolve({ result });
    return result;
  }

  private getInspection(url: string): PromiseWithResolvers<{ result: Promise<unknown> }> {
    return this.inspections.getOrInsertComputed(url, () => Promise.withResolvers());
  }

  private async detectReads(page: Page, request: Request): Promise<string[]> {
    const { classifier } = this;
    const [url, body] = [request.url(), request.postData()];
    const isCandidate = request.method() === 'POST' && ['fetch', 'xhr'].includes(request.resourceType()) && !/\bmutation\b/.test(body ?? '');
    if (!isCandidate || classifier.classifyUrl(url, { isNavigation: false, allowsToken: true }) !== 'none') return [];
    const isFirstParty = getRegistrableDomain(url) === getRegistrableDomain(page.url());
    const unclassifiedEntries: string[] = [];
    for (const call of listRemoteCalls(url, body)) {
      const kind = classifyRemoteCall(call, classifier);
      // A page's forms and server actions all post to its own path.
      const isSharedPath = call.path === new URL(page.url()).pathname && !call.operation;
      const isRead = !isSharedPath && (kind === 'read' || (kind === 'unknown' && isFirstParty && (await this.isDocumentedRead(page, url, call))));
      if (isRead) this.entries.add(formatReadEntry(call, classifier));
      else if (kind !== 'write' && isFirstParty) unclassifiedEntries.push(formatReadEntry(call, classifier));
    }
    return unclassifiedEntries;
  }

  private async isDocumentedRead(page: Page, url: string, call: RemoteCall): Promise<boolean> {
    const { origin } = new URL(url);
    const fetchPaths = (path: string): Promise<OpenApiPaths | undefined> =>
      page.request.get(origin + path, { maxRedirects: 0, timeout: 2000 }).then(async (response) => (await response.json()).paths).catch(() => undefined);
    const paths = await this.openApiPaths.getOrInsertComputed(origin, async () => (await Promise.all(OPENAPI_PATHS.map(fetchPaths))).find(Boolean) ?? {});
    // A template is relative to the API's base path, and may be a suffix of another. So all that match must be queries.
    const matches = Object.entries(paths).filter(([template, item]) => item?.post && matchReadEntry([`**${template.replace(/\{[^}]*\}/g, '*')}$`], call) !== undefined);
    const isQuery = (name: unknown): boolean => typeof name === 'string' && isQueryName(name, this.classifier);
    return matches.length > 0 && matches.every(([, item]) => isQuery(item!.post!.operationId ?? item!.post!.summary));
  }
}
