// Every use of a private member of Playwright's objects. Any release may rename one, so each feature checks its own at start-up.

import type { Browser, BrowserContext, Locator, Page, TestInfo } from '@playwright/test';

type PassPredicate = (args: any[], result: any) => boolean;

/** The method of `Locator` that every assertion calls, with the assertion's name and its options. */
export const EXPECT_METHOD = '_expect';
/** Earlier releases may lack `Frame._expect`, and then check a page through a locator. */
const FRAME_EXPECT_VERSION = '1.55';

/** Throws unless `owner` has the member. `qualifiedName` is like `Locator._expect`, and `version` is Playwright's. */
export function requireMember(owner: object, qualifiedName: string, version: string): void {
  if (qualifiedName.slice(qualifiedName.indexOf('.') + 1) in owner) return;
  throw new Error(`e2e-ai needs ${qualifiedName}, which Playwright ${version} does not have. Upgrade e2e-ai, or install an earlier release of @playwright/test.`);
}

/** Checks the member that `runUntraced` uses. */
export function requireUntracedCalls(owner: Browser | BrowserContext, version: string): void {
  requireMember(owner, `${'newContext' in owner ? 'Browser' : 'BrowserContext'}._wrapApiCall`, version);
}

/** Checks `EXPECT_METHOD`, and the members that `getLocatorSelector` and `getDefaultTimeout` use. */
export function requireLocatorInternals(page: Page, version: string): void {
  for (const name of ['_selector', EXPECT_METHOD]) requireMember(page.locator('html'), `Locator.${name}`, version);
  requireMember(page, 'Page._timeoutSettings', version);
}

/** Checks the members that `disableRetries` and `onPassedCheck` use. */
export function requireGoalInternals(page: Page, info: TestInfo): void {
  const { version } = info.config;
  requireMember(page, 'Page._wrapApiCall', version);
  requireMember(info, 'TestInfo._hasNonRetriableError', version);
  for (const [className, prototype, name] of listCheckMethods(page, version)) requireMember(prototype, `${className}.${name}`, version);
}

/** Runs `call` without recording it in the trace. Returns `null` if it fails, as it does while the page navigates or closes. */
export function runUntraced<T>(owner: object, call: () => Promise<T>): Promise<T | null> {
  return (owner as any)._wrapApiCall(call, { internal: true }).catch((error: unknown) => {
    // A method that this Playwright release lacks is not a state of the page.
    if (error instanceof TypeError && error.message.endsWith('is not a function')) throw error;
    return null;
  });
}

/** The selector as a trace records it. With `locateOnlyVisible`, a strict locator adds a filter to its own. */
export function getLocatorSelector(locator: Locator, isStrict: boolean): string {
  return (isStrict && (locator as any).selectorForQuery?.()) || (locator as any)._selector;
}

/** The timeout of an action that has no `timeout` option, in milliseconds. */
export function getDefaultTimeout(page: Page): number {
  // A number in older releases, and an object with one in newer.
  const setting = (page as any)._timeoutSettings.timeout({});
  return setting.timeout ?? setting;
}

/** Sets Playwright's own flag for a failure that a retry cannot fix, as with a missing snapshot. */
export function disableRetries(info: TestInfo): void {
  (info as any)._hasNonRetriableError = true;
}

/** The methods that checks of a page go through. */
function listCheckMethods(page: Page, version: string): (readonly [className: string, prototype: any, name: string, hasPassed: PassPredicate])[] {
  const [locator, frame] = [page.locator('html'), page.mainFrame()].map(Object.getPrototypeOf);
  const hasMatched: PassPredicate = ([, options], result) => result.matches !== Boolean(options.isNot);
  const usesFrameExpect = EXPECT_METHOD in frame || version.localeCompare(FRAME_EXPECT_VERSION, 'en', { numeric: true }) >= 0;
  return [
    ['Locator', locator, EXPECT_METHOD, hasMatched],
    ...(usesFrameExpect ? [['Frame', frame, EXPECT_METHOD, hasMatched] as const] : []),
    // With nothing expected, the call only takes a first screenshot.
    ['Page', Object.getPrototypeOf(page), '_expectScreenshot', ([options], result) => Boolean(options.expected) && !result.errorMessage],
    // `toHaveURL` calls it when it is given a function.
    ['Frame', frame, 'waitForURL', () => true],
  ];
}

/** Calls `listener` when a check of any page passes, for which Playwright has no event. Returns a function that removes it. */
export function onPassedCheck(page: Page, version: string, listener: () => void): () => void {
  const restorers = listCheckMethods(page, version).map(([, prototype, name, hasPassed]) => {
    const original = prototype[name];
    prototype[name] = async function (this: unknown, ...args: unknown[]) {
      const result = await original.apply(this, args);
      if (hasPassed(args, result)) listener();
      return result;
    };
    return () => (prototype[name] = original);
  });
  return () => restorers.splice(0).forEach((restore) => restore());
}

/** Playwright's own matcher for `testMatch` and `testIgnore`. `requireFromCli` loads modules as its `cli.js` does. */
export function loadFileMatcher(requireFromCli: (id: string) => any): (patterns: unknown) => (file: string) => boolean {
  const util = requireFromCli('playwright/lib/util');
  requireMember(util, 'util.createFileMatcher', requireFromCli('playwright/package.json').version);
  return util.createFileMatcher;
}

/** Awaits `listener` for each context that this process creates, in any browser. It does nothing if the event is missing. */
export function onNewContext(browserType: object, listener: (context: BrowserContext) => unknown): void {
  const onContext = async (context: BrowserContext): Promise<unknown> => listener(context);
  // The event has the second name in earlier releases.
  (browserType as any)._instrumentation?.addListener({ runAfterCreateBrowserContext: onContext, onDidCreateBrowserContext: onContext });
}

/** The in-process server's trace recorder and its snapshotter. `undefined` if a member is missing, as with a remote browser. */
export function getServerTracing(context: object): { tracing: any; snapshotter: any } | undefined {
  const tracing = (context as any)._connection?.toImpl?.(context)?.tracing;
  const snapshotter = tracing?._snapshotter;
  return snapshotter?.captureSnapshot && tracing.onBeforeCall && tracing.onAfterCall && tracing.stopChunk ? { tracing, snapshotter } : undefined;
}

/** The number of elements of a page as the server passes it to the snapshotter, or 0 if it cannot be read. */
export async function countServerPageElements(page: any): Promise<number> {
  try {
    return await page.mainFrame().nonStallingRawEvaluateInExistingMainContext('document.all.length');
  } catch {
    return 0;
  }
}

/** Sorts the children of a reporter's suite, if it has the private list. Returns a function that restores the order of those that remain. */
export function sortSuiteEntries<Entry>(suite: { entries(): Entry[] }, getKey: (entry: Entry) => number): () => void {
  const sortBy = (keys: Map<Entry, number>): void => (suite as any)._entries?.sort((a: Entry, b: Entry) => keys.get(a)! - keys.get(b)! || 0);
  const indexes = new Map(suite.entries().map((entry, index) => [entry, index]));
  sortBy(new Map(suite.entries().map((entry) => [entry, getKey(entry)])));
  return () => sortBy(indexes);
}
