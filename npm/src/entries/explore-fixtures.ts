import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import * as path from 'node:path';
import { expect, test as base, type Page, type Route } from '@playwright/test';
import { createClassifier, type Vocabulary } from '../driver/request-classifier';
import { buildFilterScript, filterMessages, filterRequests } from '../driver/request-filter';
import { captureSessionState, restoreSessionStorage, type SessionState } from '../driver/session-state';
import { trackActivity, waitUntilStable } from '../driver/stability';
import { captureAriaSnapshot } from '../driver/aria-snapshot';
import { describeRequest, formatPageError, isUnsafe, leavesSite, formatRequestFailure, type SiteScope, type RequestSummary } from '../driver/request-policy';

interface Site extends SiteScope {
  /** A saved sign-in, relative to this directory. */
  storageState: string | null;
  /** E2E_AI_USERNAME and E2E_AI_PASSWORD answer the site's HTTP authentication. */
  usesHttpAuthentication: boolean;
  /** Errors that the site already had when it was explored. They are in the summary, and fail no test. */
  knownFaults: string[];
}

type Routine = (page: Page) => Promise<void>;

interface RequestFilter {
  allowsWrites: boolean;
  hasBlocked: boolean;
  shouldBlock(summary: RequestSummary): boolean;
}

declare const site: Site;
declare const signIn: Routine | null;
declare const dismissBanners: Routine;
declare const vocabulary: Vocabulary;

const baseURL = process.env.BASE_URL?.startsWith('http') ? process.env.BASE_URL : site.origins[0]!;
const siteScope: SiteScope = { ...site, origins: [new URL(baseURL).origin, ...site.origins.slice(1)] };
const SIGNED_OUT = { cookies: [], origins: [] };
const MAX_REDIRECTS = 20;
const classifier = createClassifier(vocabulary);
let session: SessionState | undefined;

/** For Firefox and WebKit. A route does not see redirects, so this handler follows them itself. */
async function filterRoute(route: Route, filter: RequestFilter): Promise<void> {
  let summary = describeRequest(route.request());
  if (filter.shouldBlock(summary)) return route.abort('aborted');
  // `route.fetch` buffers the response, which a stream never completes.
  if (filter.allowsWrites || ['eventsource', 'media'].includes(route.request().resourceType())) return route.fallback();
  for (let redirectCount = 0; redirectCount < MAX_REDIRECTS; redirectCount++) {
    const response = await route.fetch({ url: summary.url, method: summary.method, maxRedirects: 0, timeout: 0 });
    const { location } = response.headers();
    if (!location || Math.floor(response.status() / 100) !== 3) return route.fulfill({ response });
    summary = { ...summary, url: new URL(location, summary.url).href, method: response.status() < 307 ? 'GET' : summary.method, isRedirect: true };
    if (filter.shouldBlock(summary)) break;
    // The page must end at the new URL, and a new navigation is routed again.
    if (summary.isDocument) return route.fulfill({ contentType: 'text/html', body: `<script>location.replace(${JSON.stringify(summary.url).replaceAll('<', '%3C')})</script>` });
  }
  return route.abort('aborted');
}

export { expect };
export const test = base.extend<{ unique: string; throwaway: string; requestFilter: RequestFilter; watchdog: void }>({
  baseURL,
  // A service worker's requests would bypass the request filter.
  serviceWorkers: 'block',

  /** A random string that differs in each run. */
  // oxlint-disable-next-line no-empty-pattern
  unique: ({}, use) => use(`q${Array.from({ length: 7 }, () => String.fromCharCode(97 + Math.random() * 26)).join('')}`),

  /** A random password that is never stored, since its account may outlive the test. */
  // oxlint-disable-next-line no-empty-pattern
  throwaway: ({}, use) => use(randomBytes(8).toString('hex')),

  httpCredentials: ({ httpCredentials }, use) => {
    const { E2E_AI_USERNAME: username = '', E2E_AI_PASSWORD: password } = process.env;
    return use(site.usesHttpAuthentication && password ? { username, password, origin: siteScope.origins[0]! } : httpCredentials);
  },

  page: async ({ page, storageState }, use) => {
    await restoreSessionStorage(page, typeof storageState === 'object' ? storageState : undefined);
    await dismissBanners(page);
    await use(page);
  },

  storageState: async ({ storageState, browser, httpCredentials, ignoreHTTPSErrors }, use, { tags, file }) => {
    if (tags.includes('@signed-out')) return use(SIGNED_OUT);
    if (signIn && process.env.E2E_AI_PASSWORD && !session) {
      const page = await browser.newPage({ baseURL, httpCredentials, ignoreHTTPSErrors, storageState: SIGNED_OUT });
      await dismissBanners(page);
      await trackActivity(page.context());
      await signIn(page);
      // An app may show that it is signed in before it has stored the session.
      await waitUntilStable(page, { timeoutMs: 5000, idleMs: 500 });
      session = await captureSessionState(page);
      await page.close();
    }
    const storageStatePath = site.storageState && path.resolve(path.dirname(file), site.storageState);
    await use(session ?? (storageStatePath && existsSync(storageStatePath) ? JSON.parse(readFileSync(storageStatePath, 'utf8').trim()) : storageState));
  },

  /** Blocks the writes of a test that is not tagged @writes. It starts after the sign-in, and ends after the context has closed. */
  requestFilter: [
    async ({ browser, browserName, storageState: _signedIn }, use, info) => {
      const allowsWrites = info.tags.includes('@writes');
      info.skip(allowsWrites && process.env.E2E_AI_ALLOW_WRITES !== '1', `This test changes data on ${baseURL}. Set E2E_AI_ALLOW_WRITES=1 to run it.`);
      const filter: RequestFilter = {
        allowsWrites,
        hasBlocked: false,
        shouldBlock(summary) {
          const isBlocked = leavesSite(summary, siteScope) || (!allowsWrites && isUnsafe(summary, siteScope, classifier));
          filter.hasBlocked ||= isBlocked;
          return isBlocked;
        },
      };
      const removeFilter = browserName === 'chromium' ? await filterRequests(browser, filter.shouldBlock, () => buildFilterScript(vocabulary, allowsWrites)) : undefined;
      await use(filter);
      await removeFilter?.();
    },
    { auto: true },
  ],

  context: async ({ context, browserName, requestFilter }, use) => {
    const setSocketWrites = await filterMessages(context, vocabulary, ({ isBlocked }) => void (requestFilter.hasBlocked ||= isBlocked));
    await setSocketWrites(requestFilter.allowsWrites);
    if (browserName !== 'chromium') await context.route('**/*', (route) => filterRoute(route, requestFilter).catch(() => route.abort()).catch(() => {}));
    await use(context);
  },

  /** Fails any test in which the page throws or a request fails. */
  watchdog: [
    async ({ context, page, requestFilter }, use, info) => {
      const appErrors = new Set<string | null>();
      context.on('response', (response) => appErrors.add(formatRequestFailure(response.request().method(), response.url(), response.status(), siteScope)));
      page.on('pageerror', (error) => appErrors.add(formatPageError(error, requestFilter.hasBlocked)));
      await use();
      const newErrors = [...appErrors].filter((appError) => appError && !site.knownFaults.includes(appError));
      if (newErrors.length || info.status !== info.expectedStatus) {
        const snapshot = info.outputPath('page.yml');
        writeFileSync(snapshot, await captureAriaSnapshot(page, 2000).catch(() => ''));
        await info.attach('aria-snapshot', { path: snapshot });
      }
      expect(newErrors, 'page errors and failed requests').toEqual([]);
    },
    { auto: true },
  ],
});
