// Decides what each test records: what the project's config asks for, and what triage and heal need.
//
// Playwright reads `trace`, `screenshot` and `video` anew for each test, so their fields here are getters.

import type { PlaywrightTestConfig, TestInfo } from '@playwright/test';
import { countServerPageElements, getServerTracing, onNewContext } from '../driver/playwright-internals';

type Playwright = typeof import('@playwright/test');
type UseOptions = NonNullable<PlaywrightTestConfig['use']>;
type CaptureOption = { mode: string } & Record<string, unknown>;

export interface CaptureSettings {
  traceMode: 'on' | 'off' | 'retain-on-failure' | 'on-first-retry';
  hasFfmpeg: boolean;
  /** Whether generated tests record a video. */
  hasVideo: boolean;
  /** Absolute paths of the generated tests, whose artifacts are outputs of the build. */
  generatedFiles: string[];
  /** The absolute path, title and project of each test whose baseline is fresh. */
  freshBaselines: [string, string, string][];
}

/** A reduced trace has no snapshot before an action on a larger page, where one costs more than the action. */
const MAX_SNAPSHOT_ELEMENTS = 5000;
const TRACE_DEFAULTS = { mode: 'off', screenshots: true, snapshots: true, sources: true };

function normalizeOption(option: unknown): CaptureOption {
  return typeof option === 'string' ? { mode: option } : { mode: 'off', ...(option as object) };
}

/** Whether `mode` records the attempt with this `retry` index. */
function isRecorded(mode: string, retry: number): boolean {
  if (mode === 'on-first-retry' || mode === 'retry-with-trace') return retry === 1;
  if (mode === 'on-all-retries') return retry > 0;
  return mode === 'retain-on-first-failure' ? retry === 0 : mode !== 'off';
}

function hasFailed(test: TestInfo): boolean {
  return test.errors.length > 0 || test.status === 'timedOut';
}

/** Returns a function that gives the capture options to add to a project's `use`. */
export function createCapturePolicy(settings: CaptureSettings, playwright: Playwright): (use: UseOptions) => UseOptions {
  const freshBaselines = new Set(settings.freshBaselines.map((key) => JSON.stringify(key)));
  const reducedTests = new WeakSet<TestInfo>();
  const isGenerated = (test: TestInfo): boolean => settings.generatedFiles.includes(test.file);
  const getCurrentTest = (): TestInfo | undefined => {
    try {
      return playwright.test.info();
    } catch {
      return undefined;
    }
  };
  /** `own`, with the fields that `resolve` replaces during a test. */
  const createOption = (own: CaptureOption, resolve: (test: TestInfo) => Partial<CaptureOption>): any => {
    const getField = (name: string): unknown => {
      const test = getCurrentTest();
      return { ...own, ...(test && resolve(test)) }[name];
    };
    return Object.defineProperties({}, Object.fromEntries(Object.keys(own).map((name) => [name, { enumerable: true, get: () => getField(name) }])));
  };

  const resolveTrace = (own: CaptureOption, test: TestInfo): Partial<CaptureOption> => {
    if (!isRecorded(settings.traceMode, test.retry)) return {};
    const key = JSON.stringify([test.file, test.titlePath.slice(1).join(' › '), test.project.name]);
    const isFresh = freshBaselines.has(key) && test.retry === 0 && !isGenerated(test);
    const mode = isFresh ? 'retain-on-failure' : settings.traceMode;
    if (isRecorded(own.mode, test.retry)) return { mode: mode === 'on' ? mode : own.mode, snapshots: own.snapshots || true };
    if (isFresh) reducedTests.add(test);
    return { mode, screenshots: false, snapshots: true };
  };
  if (freshBaselines.size) {
    onNewContext(playwright.chromium, (context) => reduceSnapshots(context, () => [getCurrentTest()].find((test) => test && reducedTests.has(test))));
  }

  const resolveScreenshot = (own: CaptureOption, test: TestInfo): Partial<CaptureOption> => {
    if (isGenerated(test)) return { mode: 'on' };
    if (own.mode !== 'off' || settings.traceMode === 'off') return {};
    // In this mode Playwright also takes a screenshot of each passing test, and discards it. That is a tenth
    // of a short test's time. A PNG has no `quality`, so the call fails at once, which Playwright ignores.
    return { mode: 'only-on-failure', quality: hasFailed(test) ? undefined : 0 };
  };

  return (use) => {
    const trace = { ...TRACE_DEFAULTS, ...normalizeOption(use.trace) };
    const screenshot = { quality: undefined, ...normalizeOption(use.screenshot) };
    const options: UseOptions = {
      trace: createOption(trace, (test) => resolveTrace(trace, test)),
      screenshot: createOption(screenshot, (test) => resolveScreenshot(screenshot, test)),
    };
    // Playwright fails a test whose video it cannot encode.
    if (!settings.hasFfmpeg) options.video = 'off';
    else if (settings.hasVideo && settings.generatedFiles.length) {
      options.video = createOption(normalizeOption(use.video), (test) => (isGenerated(test) ? { mode: 'on' } : {}));
    }
    return options;
  };
}

/**
 * While `getReducedTest` returns a test, omits the DOM snapshots that the diagnosis of a failure does not read.
 * Without the private members that this needs, as with a remote browser, the trace keeps every snapshot.
 */
function reduceSnapshots(context: object, getReducedTest: () => TestInfo | undefined): void {
  const { tracing, snapshotter } = getServerTracing(context) ?? {};
  if (!tracing) return;
  const { onBeforeCall, onAfterCall, stopChunk } = tracing;
  const captureSnapshot = snapshotter.captureSnapshot.bind(snapshotter);
  /** By the id of a call in progress. Playwright adds the `error` when the call fails. */
  const calls = new Map<string, { method: string; params?: { text?: string }; error?: unknown }>();
  let lastOmitted: unknown[] | undefined;

  // A failure outside any call, such as a timeout or a wrong value, gets the page under the last call's id.
  const captureFailedPage = async (): Promise<void> => {
    const [test, snapshot] = [getReducedTest(), lastOmitted];
    lastOmitted = undefined;
    if (snapshot && test && hasFailed(test)) await captureSnapshot(...snapshot).catch(() => {});
  };
  const isNeeded = async (page: unknown, callId: string, phase: string): Promise<boolean> => {
    const call = calls.get(callId);
    // Text that was typed with no locator is a password if a password field then holds it.
    if (!call || (phase.startsWith('after') && (call.error || call.params?.text))) return true;
    const isBeforeAction = phase.startsWith('before') ? call.method === 'goto' : !phase.startsWith('after');
    return isBeforeAction && (await countServerPageElements(page)) <= MAX_SNAPSHOT_ELEMENTS;
  };
  const findMetadata = (args: any[]): any => args.map((it) => it?.metadata ?? it).find((it) => it?.id && it.method);

  tracing.onBeforeCall = (...args: unknown[]) => {
    const call = findMetadata(args);
    if (call) calls.set(call.id, call);
    return onBeforeCall.apply(tracing, args);
  };
  tracing.onAfterCall = async (...args: unknown[]) => {
    await onAfterCall.apply(tracing, args);
    calls.delete(findMetadata(args)?.id);
  };
  tracing.stopChunk = async (...args: unknown[]) => {
    await captureFailedPage();
    return stopChunk.apply(tracing, args);
  };
  snapshotter.captureSnapshot = async (...args: [unknown, string, string]) => {
    await captureFailedPage();
    const test = getReducedTest();
    if (!test || hasFailed(test) || (await isNeeded(...args))) return captureSnapshot(...args);
    lastOmitted = args;
  };
}
