// The browser of `explore`. Each tab executes commands from e2e-ai, received and answered as JSON lines, and makes no decisions.

import { expect, test, type Browser, type Locator, type Page, type Request, type Route } from '@playwright/test';
import { annotateMarkup, serializeDocument, getElementIndexes } from '../driver/observe';
import { requireUntracedCalls, runUntraced } from '../driver/playwright-internals';
import { ReadDetector } from '../driver/read-detector';
import { captureSessionState, restoreSessionStorage, type SessionState } from '../driver/session-state';
import { RequestTracker } from '../driver/request-tracker';
import { replaceLoneSurrogates, RpcConnection, type RpcAddress } from '../driver/rpc';
import { trackActivity, waitUntilStable } from '../driver/stability';
import { createClassifier, type Classifier, type Vocabulary } from '../driver/request-classifier';
import { buildFilterScript, filterMessages, filterRequests } from '../driver/request-filter';
import { captureAriaSnapshot } from '../driver/aria-snapshot';
import { describeRequest, formatPageError, isUnsafe, isWrite, leavesSite, matchReadRequest, formatRequestFailure, type SiteScope, type RequestSummary } from '../driver/request-policy';

type Variables = Record<string, string>;
interface Policy extends SiteScope {
  banners: { sign: string; button: string }[];
  allowsWrites: boolean;
  allowsAnyOrigin: boolean;
  usesHttpAuthentication: boolean;
}
type DriverCommand =
  | { do: 'setPolicy'; policy: Policy }
  | { do: 'open'; url: string; isFresh: boolean; isSignedOut: boolean; variables: Variables }
  | { do: 'captureSnapshot'; timeoutMs: number }
  | { do: 'run'; code: string; timeout: number }
  | { do: 'selectLocators'; choices: { elementIndex: number; locators: string[] }[] }
  | { do: 'count'; locator: string; timeout: number }
  | { do: 'blockRecordActions'; isEnabled: boolean }
  | { do: 'captureAriaSnapshot' }
  | { do: 'fetchStatus'; url: string }
  | { do: 'listDetectedReads' }
  | { do: 'saveSession' };
interface DriverOptions { address: RpcAddress; tabCount: number; storageState: SessionState | null; policy: Policy; vocabulary: Vocabulary }

const NAVIGATION_TIMEOUT_MS = 15_000;
const COMMAND_TIMEOUT_MS = 30_000;
const ACTION_TIMEOUT_MS = 2500;
/** A tab's memory grows with each load. */
const MAX_LOADS_PER_CONTEXT = 50;
const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

/** Shared by the contexts of all tabs. */
const longPollKeys = new Set<string>();
let policy: Policy;
let vocabulary: Vocabulary;
let classifier: Classifier;
let readDetector: ReadDetector;
let signedInState: SessionState | undefined;

const createActivity = () => ({ errors: [] as string[], failures: [] as string[], writeStatuses: [] as number[], blockedRequests: [] as string[], unclassifiedRequests: [] as string[], blockedActionCount: 0, documents: [] as string[], dialogCount: 0, popupCount: 0, socketMessageCount: 0 });

const getSiteScope = (): SiteScope => ({ ...policy, readRequests: [...policy.readRequests, ...readDetector.entries] });

function shouldBlock(summary: RequestSummary): boolean {
  return (!policy.allowsAnyOrigin && leavesSite(summary, policy)) || (!policy.allowsWrites && isUnsafe(summary, getSiteScope(), classifier));
}

async function shouldBlockAfterInspection(summary: RequestSummary): Promise<boolean> {
  if (!shouldBlock(summary)) return false;
  if (summary.method !== 'POST') return true;
  await readDetector.waitForInspection(summary.url);
  // The policy may have come to allow writes meanwhile.
  return leavesSite(summary, policy) || isUnsafe(summary, getSiteScope(), classifier);
}

class Tab {
  private page!: Page;
  private cookies: SessionState['cookies'] = [];
  private activity = createActivity();
  private scope: Record<string, unknown> = {};
  /** The locator that detects each banner for which this page has a handler. */
  private bannerTriggers: Locator[] = [];
  private needsNewContext = true;
  private hasInteracted = false;
  private loadCount = 0;
  /** Local storage once a page has loaded, which may hold a cache that is slow to fill. */
  private initialLocalStorage: [string, string][] | undefined;
  private setSocketWrites: ((allowsWrites: boolean) => Promise<void>) | undefined;
  private blocksRecordActions = false;

  constructor(private readonly browser: Browser) {}

  async handleCommand(command: DriverCommand): Promise<unknown> {
    let timer;
    const timeout = new Promise((_, reject) => {
      timer = setTimeout(() => {
        this.needsNewContext = true;
        reject(new Error('the page does not respond'));
      }, command.do === 'captureSnapshot' ? 2 * command.timeoutMs + 10_000 : COMMAND_TIMEOUT_MS);
    });
    try {
      return { Ok: (await Promise.race([this.executeCommand(command), timeout])) ?? null };
    } catch (error) {
      return { Err: String(error instanceof Error ? `${error.name}: ${error.message}` : error) };
    } finally {
      clearTimeout(timer);
    }
  }

  private async executeCommand(command: DriverCommand): Promise<unknown> {
    switch (command.do) {
      case 'setPolicy':
        policy = command.policy;
        return null;
      case 'open':
        return this.openUrl(command);
      case 'captureSnapshot':
        return this.captureSnapshot(command.timeoutMs);
      case 'run':
        if (!command.code.startsWith('await page.waitFor')) {
          this.initialLocalStorage ??= await this.page.evaluate(() => Object.entries<string>(localStorage)).catch(() => undefined);
          this.hasInteracted = true;
        }
        await this.setSocketWrites?.(policy.allowsWrites);
        this.page.setDefaultTimeout(Math.max(command.timeout, ACTION_TIMEOUT_MS));
        await this.evaluateCode(command.code, command.timeout);
        return null;
      case 'selectLocators':
        return Promise.all(command.choices.map(({ elementIndex, locators }) => this.findUniqueLocator(elementIndex, locators)));
      case 'count': {
        const locator = await this.resolveLocator(command.locator);
        await locator.first().waitFor({ state: 'attached', timeout: command.timeout }).catch(() => {});
        return locator.count();
      }
      case 'blockRecordActions':
        return this.blockRecordActions(command.isEnabled);
      case 'captureAriaSnapshot':
        return captureAriaSnapshot(this.page, 5000);
      case 'fetchStatus':
        // The browser's filter does not see API requests.
        if (shouldBlock({ method: 'GET', url: new URL(command.url, policy.origins[0]).href, body: null, isDocument: true, isRedirect: false })) throw new Error(`GET ${command.url} is not a read`);
        return (await this.page.request.get(command.url, { maxRedirects: 0, timeout: 5000 })).status();
      case 'listDetectedReads':
        return [...readDetector.entries].sort();
      case 'saveSession':
        return (signedInState = await captureSessionState(this.page));
    }
  }

  private readonly filterRecordAction = (route: Route, request: Request): Promise<void> => {
    if (!classifier.isRecordAction(request.url()) || matchReadRequest(describeRequest(request), getSiteScope()) !== undefined) return route.fallback();
    this.activity.blockedActionCount++;
    return route.abort('aborted');
  };

  /** For a control of unknown purpose. It uses a route, since the browser's filter cannot tell tabs apart. */
  private async blockRecordActions(isEnabled: boolean): Promise<void> {
    if (isEnabled === this.blocksRecordActions) return;
    this.blocksRecordActions = isEnabled;
    await this.page.context()[isEnabled ? 'route' : 'unroute']('**/*', this.filterRecordAction);
  }

  private evaluateCode(code: string, timeout = ACTION_TIMEOUT_MS): Promise<unknown> {
    // A variable has to outlive the statement that declares it.
    const statement = code.replace(/^(?:const|let) (\w+) =/, 'scope.$1 =');
    return new AsyncFunction('scope', `with (scope) { ${statement}\n}`)(Object.assign(this.scope, { page: this.page, expect: expect.configure({ timeout }) }));
  }

  private resolveLocator(source: string): Promise<Locator> {
    return this.evaluateCode(`return page.${source};`) as Promise<Locator>;
  }

  /** The index of the first of `locators` that matches only the element at `elementIndex`. */
  private async findUniqueLocator(elementIndex: number, locators: string[]): Promise<number | null> {
    for (const [index, source] of locators.entries()) {
      const matches = await this.resolveLocator(source).then((locator) => locator.evaluateAll(getElementIndexes)).catch(() => []);
      if (matches.length === 1 && matches[0] === elementIndex) return index;
    }
    return null;
  }

  private async recreateContext(isSignedOut: boolean, variables: Variables): Promise<void> {
    void this.page?.context().close().catch(() => {});
    const storageState = isSignedOut ? { cookies: [], origins: [] } : signedInState;
    const httpCredentials = { username: variables.E2E_AI_USERNAME ?? '', password: variables.E2E_AI_PASSWORD ?? '', origin: policy.origins[0]! };
    const credentials = { ...(storageState && { storageState }), ...(policy.usesHttpAuthentication && { httpCredentials }) };
    const context = await this.browser.newContext({ baseURL: policy.origins[0]!, acceptDownloads: false, serviceWorkers: 'block', ...credentials });
    RequestTracker.watchContext(context).longPollKeys = longPollKeys;
    await trackActivity(context);
    this.setSocketWrites = await filterMessages(context, vocabulary, ({ url, isBlocked }) => {
      if (context !== this.page.context() || /hmr/.test(url)) return;
      if (!isBlocked) return void this.activity.writeStatuses.push(200);
      this.activity.blockedRequests.push(`SEND ${url}`);
      this.activity.blockedActionCount++;
    });
    [this.cookies, this.initialLocalStorage, this.bannerTriggers, this.blocksRecordActions] = [await context.cookies(), undefined, [], false];
    const page = (this.page = await context.newPage());
    page.setDefaultNavigationTimeout(NAVIGATION_TIMEOUT_MS);
    await restoreSessionStorage(page, storageState);
    const ifCurrentPage = <T>(listener: (event: T) => unknown) => (event: T) => void (page === this.page && listener(event));
    page.on('request', ifCurrentPage((request) => this.recordRequest(request)));
    page.on('response', ifCurrentPage((response) => {
      const summary = describeRequest(response.request());
      // The previous document may have sent requests until now.
      if (summary.isDocument && response.frame() === page.mainFrame()) this.activity.unclassifiedRequests = [];
      if (isWrite(summary, getSiteScope(), classifier)) this.activity.writeStatuses.push(response.status());
      const appError = formatRequestFailure(summary.method, summary.url, response.status(), policy);
      return appError && this.activity.failures.push(appError);
    }));
    page.on('pageerror', ifCurrentPage((error) => {
      const appError = formatPageError(error, this.activity.blockedRequests.length > 0);
      return appError && this.activity.errors.push(appError);
    }));
    page.on('websocket', (socket) => /hmr/.test(socket.url()) || socket.on('framesent', ifCurrentPage(() => this.activity.socketMessageCount++)));
    page.on('popup', ifCurrentPage((popup) => (this.activity.popupCount++, popup.close().catch(() => {}))));
    page.on('dialog', (dialog) => {
      this.activity.dialogCount += Number(dialog.type() !== 'beforeunload');
      // Deferred, so that a step's own handler, which is registered later, runs first.
      setImmediate(() => (dialog.type() === 'beforeunload' ? dialog.accept() : dialog.dismiss()).catch(() => {}));
    });
  }

  private async recordRequest(request: Request): Promise<void> {
    const { activity, page } = this;
    const summary = describeRequest(request);
    if (!shouldBlock(summary)) {
      if (summary.isDocument && request.frame() === page.mainFrame()) activity.documents.push(summary.url);
      return;
    }
    const { unclassifiedRequests } = activity;
    const entries = await readDetector.inspectRequest(page, request, !this.hasInteracted);
    if (!shouldBlock(summary)) return;
    unclassifiedRequests.push(...entries);
    activity.blockedRequests.push(`${summary.method} ${summary.url}`);
  }

  /** Restores cookies and storage to their state at the start of a test. A new context would also lose the HTTP cache. */
  private async resetStorage(): Promise<void> {
    await this.page.evaluate(([saved, session]) => {
      for (const name of Object.keys(localStorage)) if (!saved.some(([savedName]) => savedName === name)) localStorage.removeItem(name);
      for (const [name, value] of saved) localStorage.setItem(name, value);
      sessionStorage.clear();
      for (const [name, value] of session?.origin === location.origin ? session.entries : []) sessionStorage.setItem(name, value);
    }, [this.initialLocalStorage ?? [], signedInState?.sessionStorage] as const).catch(() => {});
    await this.page.context().clearCookies();
    await this.page.context().addCookies(this.cookies);
  }

  private async openUrl({ url, isFresh, isSignedOut, variables }: Extract<DriverCommand, { do: 'open' }>): Promise<object> {
    if (isFresh || isSignedOut || this.needsNewContext || ++this.loadCount % MAX_LOADS_PER_CONTEXT === 0) await this.recreateContext(isSignedOut, variables);
    else if (this.hasInteracted) await this.resetStorage();
    // A timer of the previous page may still send the request that was to be blocked.
    if (this.blocksRecordActions) await this.page.goto('about:blank');
    await Promise.all([this.blockRecordActions(false), this.setSocketWrites?.(policy.allowsWrites)]);
    [this.needsNewContext, this.hasInteracted, this.activity, this.scope] = [isFresh || isSignedOut, false, createActivity(), { ...variables }];
    for (const banner of policy.banners.slice(this.bannerTriggers.length)) {
      const [trigger, button] = [await this.resolveLocator(banner.sign), await this.resolveLocator(banner.button)];
      await this.page.addLocatorHandler(trigger, () => button.click());
      this.bannerTriggers.push(trigger);
    }
    try {
      // A URL that differs only in its fragment would not reload the page.
      if (url.includes('#')) await this.page.goto('about:blank');
      const response = await this.page.goto(url, { waitUntil: 'commit' });
      return { status: response?.status() ?? 200, contentType: response?.headers()['content-type'] ?? 'text/html', hasChallenge: /^(basic|digest)/i.test(response?.headers()['www-authenticate'] ?? '') };
    } catch (error) {
      this.needsNewContext ||= (error as Error).name === 'TimeoutError';
      return { error: String((error as Error).message).split('\n')[0], blockedRequests: this.activity.blockedRequests };
    }
  }

  private async waitUntilLoaded(timeoutMs: number): Promise<boolean> {
    await this.page.waitForLoadState('domcontentloaded', { timeout: timeoutMs + 5000 }).catch(() => {});
    return waitUntilStable(this.page, { timeoutMs, finishesAnimations: true });
  }

  private async captureSnapshot(timeoutMs: number): Promise<object> {
    let isStable = await this.waitUntilLoaded(timeoutMs);
    for (const trigger of this.bannerTriggers) {
      if (!(await trigger.isVisible().catch(() => false))) continue;
      // An assertion runs the locator handlers first.
      await expect(trigger).toBeHidden({ timeout: ACTION_TIMEOUT_MS }).catch(() => {});
      isStable = await this.waitUntilLoaded(timeoutMs);
    }
    // As a string, since Playwright serializes a deeply nested array far more slowly.
    const markup = await this.page.evaluate(`JSON.stringify((${annotateMarkup})((${serializeDocument})([document.documentElement]).markup), ${replaceLoneSurrogates})`);
    const { activity } = this;
    this.activity = createActivity();
    const testIdAttribute = test.info().project.use.testIdAttribute ?? 'data-testid';
    return { url: this.page.url(), markup, isStable, isLoaded: isStable || (await this.page.evaluate("document.readyState === 'complete'")), testIdAttribute, ...activity };
  }
}

export function runDriver(options: DriverOptions): void {
  test.use({ browserName: 'chromium', trace: 'off', screenshot: 'off', video: 'off' });
  test('explore', async ({ browser }) => {
    test.setTimeout(0);
    requireUntracedCalls(browser, test.info().config.version);
    [policy, signedInState, vocabulary, classifier] = [options.policy, options.storageState ?? undefined, options.vocabulary, createClassifier(options.vocabulary)];
    // A wait that a command left pending would otherwise end the run when it times out.
    process.removeAllListeners('unhandledRejection').on('unhandledRejection', () => {});
    readDetector = new ReadDetector(classifier);
    await filterRequests(browser, shouldBlockAfterInspection, () => buildFilterScript(vocabulary, policy.allowsWrites));
    const serveTab = async (): Promise<void> => {
      const [tab, connection] = [new Tab(browser), RpcConnection.open(options.address)];
      for (let command; (command = await connection.receiveMessage<DriverCommand>()); ) {
        // Recording each call as a step of the test would take longer than most calls do.
        connection.sendMessage(await runUntraced(browser, tab.handleCommand.bind(tab, command)));
      }
      connection.close();
    };
    await Promise.all(Array.from({ length: options.tabCount }, serveTab));
  });
}
