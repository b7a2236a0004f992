// Pauses each step of a test just before it runs, and executes e2e-ai's commands. It makes no decisions.

import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { chromium, test, type Browser, type BrowserContext, type Locator, type Page, type Route, type TestInfo } from '@playwright/test';
import { getElementIndexes, serializeDocument, type InstrumentedWindow } from '../driver/observe';
import { EXPECT_METHOD, getDefaultTimeout, getLocatorSelector, requireLocatorInternals, requireUntracedCalls, runUntraced } from '../driver/playwright-internals';
import { RequestTracker } from '../driver/request-tracker';
import { RpcConnection, type RpcAddress } from '../driver/rpc';
import { trackActivity, waitUntilStable } from '../driver/stability';
import { WriteGuard, describeOutgoingRequest, type OutgoingRequest, type Verdict } from '../driver/write-guard';

type Method = (this: any, ...args: any[]) => any;
/** One call of a locator's chain. */
interface LocatorCall { method: string; args: unknown[]; stack?: Error }
interface LocatorChain { root: object; calls: LocatorCall[] }
/** A chain to build: each part is the index of one of the step's own calls, or a new call. */
type LocatorPlan = (number | LocatorCall)[];
interface SourceLocation { file: string; line: number; column: number }
/** `rules/heal/src/probe/wire.rs` describes these. */
interface Resumption { plan: LocatorPlan | null; timeoutMs: number | null; argument: string | null; expected: string | null; isAction: boolean; isSubstitute: boolean; isSkipped: boolean; reportsCompletion: boolean }
interface ObserveCommand { do: 'observe'; frame: LocatorPlan; wait: { untilStable: boolean; pauseMs: number; untilVisible: LocatorPlan | null } }
type HookCommand =
  | ObserveCommand
  | { do: 'resolve'; plan: LocatorPlan }
  | { do: 'perform'; plan: LocatorPlan; method: string; args: unknown[] }
  | { do: 'reach'; plan: LocatorPlan; timeoutMs: number }
  | { do: 'confirm' | 'expectFailure' }
  | { do: 'resume'; resumption: Resumption }
  | { do: 'abort'; message: string };
interface HookSettings { address: RpcAddress; locatorMethods: string[] }
interface ContextState {
  guard: WriteGuard;
  /** Since the latest action. */
  failures: { url: string; status: number }[];
  repeatAction?: () => Promise<unknown>;
}
interface HookedStep { page: Page; chain: LocatorChain; isStrict: boolean }
type ConfirmingWindow = Window & { __e2eDismissedConfirmation?: string | null };

/** For each step, the index of its options argument, or -1 if it has none. */
const OPTIONS_INDEXES: Record<string, number> = {
  click: 0, dblclick: 0, tap: 0, hover: 0, focus: 0, blur: 0, check: 0, uncheck: 0, clear: 0, waitFor: 0, waitForSelector: 0, scrollIntoViewIfNeeded: 0, selectText: 0,
  textContent: 0, innerText: 0, innerHTML: 0, inputValue: 0, isChecked: 0, isEnabled: 0, isDisabled: 0, isEditable: 0, isVisible: 0, boundingBox: 0,
  fill: 1, press: 1, type: 1, pressSequentially: 1, selectOption: 1, setChecked: 1, setInputFiles: 1, getAttribute: 1, dragTo: 1, [EXPECT_METHOD]: 1,
  dispatchEvent: 2, evaluate: 2, count: -1, all: -1, allTextContents: -1, allInnerTexts: -1,
};
/** On a page, these take no selector. */
const LOCATOR_ONLY_METHODS = [EXPECT_METHOD, 'evaluate'];
const INTERNAL_FRAME = /node_modules|node:|\.e2e-ai-run-[^/\\]*\.config\.|[/\\]packages[/\\]playwright/;
const MAX_STACK_LENGTH = 4;
const ACTION_TIMEOUT_MS = 2000;
const STABILITY_TIMEOUT_MS = 3000;
/** Added to the test's timeout while a step is paused. */
const PAUSE_ALLOWANCE_MS = 300_000;

const chains = new WeakMap<object, LocatorChain>();
const contextStates = new WeakMap<BrowserContext, ContextState>();
/** The test whose substitute armed each guard. A context can outlive its test. */
const armedGuards = new Map<WriteGuard, TestInfo>();
const wrappers = new WeakSet<object>();
/** Set while one step's method calls another, as `clear` calls `fill`. */
let isNested = false;

/** Skips a method that `object` lacks, because no test can call it. */
function wrapMethod(object: any, name: string, interceptor: (original: Method, self: any, args: any[]) => unknown): void {
  const prototype = Object.getPrototypeOf(object);
  const original: Method | undefined = prototype[name];
  if (typeof original !== 'function' || wrappers.has(original)) return;
  prototype[name] = function (this: unknown, ...args: unknown[]) {
    return interceptor(original, this, args);
  };
  wrappers.add(prototype[name]);
}

/** Calls a step's method past the hook. */
function runNested<T>(call: () => T): T {
  isNested = true;
  try {
    return call();
  } finally {
    isNested = false;
  }
}

/** The callers in the project's files, innermost first. */
function parseStack(error?: Error): SourceLocation[] {
  const frames = error?.stack?.split('\n').slice(1).filter((line) => !INTERNAL_FRAME.test(line)) ?? [];
  const locations = frames.flatMap((frame) => {
    const [, file, line, column] = frame.match(/^\s*at (?:async )?(?:[^/\\]*? \()?(.+):(\d+):(\d+)\)?$/) ?? [];
    return file ? [{ file: file.startsWith('file:') ? fileURLToPath(file) : file, line: Number(line), column: Number(column) }] : [];
  });
  return locations.slice(0, MAX_STACK_LENGTH);
}

function encodeArguments(args: unknown[]): unknown {
  const encodeRegex = ({ source, flags }: RegExp): object => ({ regex: source, ...(flags && { flags }) });
  return JSON.parse(JSON.stringify(args, (_, value) => (value instanceof RegExp ? encodeRegex(value) : chains.has(value) ? null : value)));
}

function buildLocator({ root, calls }: LocatorChain, plan: LocatorPlan): Locator {
  const decodeArguments = (args: unknown[]): unknown[] => JSON.parse(JSON.stringify(args), (_, value) => (typeof value?.regex === 'string' ? new RegExp(value.regex, value.flags) : value));
  const parts = plan.map((part) => (typeof part === 'number' ? calls[part]! : { ...part, args: decodeArguments(part.args) }));
  return parts.reduce((scope: any, { method, args }) => scope[method](...args), root);
}

function getTestName({ file, titlePath, project }: TestInfo): object {
  return { file, title: titlePath.slice(1).join(' › '), project: project.name };
}

function getRunningTest(): TestInfo | undefined {
  try {
    return test.info();
  } catch {
    return undefined;
  }
}

/** Sends one message on its own connection, and returns the reply. */
async function requestReply<Reply>(settings: HookSettings, message: object): Promise<Reply> {
  const connection = RpcConnection.open(settings.address);
  try {
    return await connection.sendRequest(message);
  } finally {
    connection.close();
  }
}

async function requestVerdict(settings: HookSettings, guard: WriteGuard, request: OutgoingRequest, history: OutgoingRequest[]): Promise<Verdict> {
  const owner = armedGuards.get(guard);
  if (!owner || (getRunningTest() ?? owner) !== owner) return 'release';
  return requestReply(settings, { decide: { test: getTestName(owner), request, history } });
}

async function beginStep(context: BrowserContext, isAction: boolean, isSubstitute: boolean): Promise<void> {
  const state = contextStates.get(context);
  if (isSubstitute) {
    if (!state) throw new Error('e2e-ai cannot hold the requests of this browser context, so it does not act on a substitute element');
    armedGuards.set(state.guard, test.info());
    await state.guard.arm();
  }
  if (isAction && state) state.failures = [];
  for (const guard of new Set([isAction ? state?.guard : undefined, ...armedGuards.keys()])) guard?.advance();
}

/** Runs in each document, before its own scripts. A listener for dialogs would stop Playwright from dismissing them. */
function trackConfirmations(): void {
  const [scope, { confirm }] = [window as ConfirmingWindow, window];
  for (const type of ['pointerdown', 'keydown']) addEventListener(type, () => (scope.__e2eDismissedConfirmation = null), true);
  scope.confirm = (message) => {
    const isAccepted = confirm.call(window, message);
    scope.__e2eDismissedConfirmation = isAccepted ? null : String(message ?? '');
    return isAccepted;
  };
}

/** Runs in the page. The snapshot index of another element that is on top of the first of `elements`. */
function findCoverIndex([element]: Element[]): number | null {
  const box = element?.getBoundingClientRect();
  if (!element || !box?.width) return null;
  const clamp = (value: number, limit: number): number => Math.min(Math.max(value, 0), limit - 1);
  const cover = (element.getRootNode() as Document).elementFromPoint(clamp(box.x + box.width / 2, innerWidth), clamp(box.y + box.height / 2, innerHeight));
  // Outside the viewport, only a backdrop would still cover it after scrolling.
  const isInViewport = box.bottom > 0 && box.top + box.height / 2 < innerHeight;
  const isCover = cover && !element.contains(cover) && (isInViewport || document.querySelector('dialog:modal, [aria-modal=true]'));
  return isCover ? ((window as InstrumentedWindow).__e2eElements?.indexOf(cover) ?? null) : null;
}

async function observePage({ page, chain }: HookedStep, { frame, wait }: ObserveCommand): Promise<object> {
  const waitForPage = async (): Promise<boolean> => {
    await sleep(wait.pauseMs);
    if (wait.untilStable) await waitUntilStable(page, { timeoutMs: STABILITY_TIMEOUT_MS, idleMs: 100, maxRenderMs: 1500 });
    return wait.untilStable;
  };
  const waitForElement = async (plan: LocatorPlan): Promise<boolean> => {
    const timeout = wait.pauseMs + STABILITY_TIMEOUT_MS;
    const hasAppeared = await runUntraced(page, () => runNested(() => buildLocator(chain, plan).first().waitFor({ timeout })).then(() => true));
    return hasAppeared ? false : Promise.withResolvers<boolean>().promise;
  };
  const isStable = await Promise.race([waitForPage(), ...(wait.untilVisible ? [waitForElement(wait.untilVisible)] : [])]);
  const root = buildLocator(chain, frame).locator(':root');
  const readConfirmation = (): string | null | undefined => (window as ConfirmingWindow).__e2eDismissedConfirmation;
  const [snapshot, dismissedConfirmation] = await Promise.all([runUntraced(page, () => root.evaluateAll(serializeDocument)), isStable ? runUntraced(page, () => root.evaluateAll(readConfirmation)) : null]);
  const state = contextStates.get(page.context());
  const pendingRequestCount = RequestTracker.watchContext(page.context()).listPending(page).filter(({ isLongPoll }) => !isLongPoll).length;
  return { snapshot, isStable, isClosed: page.isClosed(), pendingRequestCount, dismissedConfirmation, failures: state?.failures, history: state?.guard.takeHistory() };
}

async function runCommand(step: HookedStep, command: HookCommand): Promise<unknown> {
  const { page, chain, isStrict } = step;
  const runAction = async (action: () => Promise<unknown>): Promise<boolean> => Boolean(await runUntraced(page, () => runNested(action).then(() => true)));
  switch (command.do) {
    case 'observe':
      return observePage(step, command);
    case 'resolve':
      return runUntraced(page, async () => {
        const locator = buildLocator(chain, command.plan);
        const matches = await locator.evaluateAll(getElementIndexes);
        return { selector: getLocatorSelector(locator, isStrict), matches, coverIndex: matches.length === 1 ? await locator.evaluateAll(findCoverIndex) : null };
      });
    case 'perform':
      await beginStep(page.context(), true, true);
      return runAction(() => (buildLocator(chain, command.plan) as any)[command.method](...command.args, { timeout: ACTION_TIMEOUT_MS }));
    case 'reach':
      return runAction(() => buildLocator(chain, command.plan).first().hover({ trial: true, timeout: command.timeoutMs }));
    case 'expectFailure':
      test.info().expectedStatus = 'failed';
      return null;
    default:
      await beginStep(page.context(), true, true);
      page.once('dialog', (dialog) => dialog.accept());
      return runAction(contextStates.get(page.context())!.repeatAction!);
  }
}

/** Reports `message`, and serves commands until the step is resumed. The time does not count against the test. */
async function serveCommands(settings: HookSettings, step: HookedStep, message: object): Promise<Resumption> {
  const [connection, info, startTime] = [RpcConnection.open(settings.address), test.info(), performance.now()];
  const extendTimeout = (milliseconds: number): void => void (info.timeout && info.setTimeout(info.timeout + Math.round(milliseconds)));
  extendTimeout(PAUSE_ALLOWANCE_MS);
  try {
    const history = contextStates.get(step.page.context())?.guard.takeHistory() ?? [];
    for (let reply: unknown = { step: { ...message, history, url: step.page.url() } }; ; ) {
      const command = await connection.sendRequest<HookCommand>(reply);
      if (command.do === 'resume') return command.resumption;
      if (command.do === 'abort') throw new Error(command.message);
      reply = await runCommand(step, command);
    }
  } finally {
    extendTimeout(performance.now() - startTime - PAUSE_ALLOWANCE_MS);
    connection.close();
  }
}

/** `run` performs the step, on the given locator if it is not null. */
async function interceptStep(settings: HookSettings, chain: LocatorChain, locator: Locator, method: string, originalArgs: any[], isStrict: boolean, run: (locator: Locator | null, args: unknown[]) => Promise<unknown>): Promise<unknown> {
  const [stack, page, args, optionsIndex] = [parseStack(new Error()), locator.page(), [...originalArgs], OPTIONS_INDEXES[method]!];
  const options = { ...args[optionsIndex] };
  const [selection] = method === 'selectOption' ? [args[0]].flat() : [];
  const [expectedText] = options.expectedText ?? [];
  const message = {
    test: getTestName(test.info()),
    method,
    argument: [selection?.label, selection?.value, selection, args[0]].find((value) => typeof value === 'string') ?? null,
    selector: getLocatorSelector(locator, isStrict),
    links: chain.calls.map((call) => ({ method: call.method, args: encodeArguments(call.args), stack: parseStack(call.stack) })),
    stack,
    isStrict,
    isNegated: Boolean(options.isNot) || ['hidden', 'detached'].includes(options.state),
    isForced: Boolean(options.force) || options.state === 'attached',
    expected: options.expectedText?.length === 1 ? (expectedText.string ?? null) : null,
    isWholeText: expectedText?.string !== undefined && !expectedText.matchSubstring,
    expectedNumber: options.expectedNumber ?? null,
    timeout: options.timeout ?? getDefaultTimeout(page),
    testIdAttribute: test.info().project.use.testIdAttribute ?? 'data-testid',
  };
  try {
    const resumption = await serveCommands(settings, { page, chain, isStrict }, message);
    const { plan, timeoutMs, argument, expected, isAction } = resumption;
    if (timeoutMs !== null) options.timeout = timeoutMs;
    if (expected !== null && expectedText) options.expectedText = [{ ...expectedText, string: expected }];
    if (optionsIndex >= 0 && (timeoutMs ?? expected) !== null) args[optionsIndex] = options;
    if (argument !== null) args[0] = argument;
    await beginStep(page.context(), isAction, resumption.isSubstitute);
    if (resumption.isSkipped) return undefined;
    const runStep = (): Promise<unknown> => run(plan && buildLocator(chain, plan), args);
    const state = contextStates.get(page.context());
    if (isAction && state) state.repeatAction = runStep;
    const result = await runNested(runStep);
    if (resumption.reportsCompletion) await serveCommands(settings, { page, chain, isStrict }, { ...message, isCompleted: true });
    return result;
  } catch (error) {
    const [location] = stack;
    if (error instanceof Error && location) error.stack = `${error.message}\n    at ${location.file}:${location.line}:${location.column}`;
    throw error;
  }
}

function hookPage(settings: HookSettings, page: Page, version: string): void {
  const locator = page.locator('html');
  requireLocatorInternals(page, version);
  for (const object of [page, page.mainFrame(), locator, page.frameLocator('iframe')]) {
    for (const method of settings.locatorMethods) {
      wrapMethod(object, method, (original, self, args) => {
        const { root, calls } = chains.get(self) ?? { root: self, calls: [] };
        const created = original.apply(self, args);
        // `within` calls `locator` on its argument, and only that chain leads into the argument's frame.
        if (method === 'within' && chains.get(created)?.calls.some((call) => /frame/i.test(call.method))) return created;
        chains.set(created, { root, calls: [...calls, { method, args, stack: new Error() }] });
        return created;
      });
    }
  }
  for (const method of Object.keys(OPTIONS_INDEXES)) {
    wrapMethod(locator, method, (original, self, args) => {
      // A locator with no chain, such as a goal's, is not repaired. An armed guard must still know of its step.
      const chain = chains.get(self) ?? (armedGuards.size ? { root: self, calls: [] } : undefined);
      if (isNested || !chain || !getRunningTest()) return original.apply(self, args);
      return interceptStep(settings, chain, self, method, args, true, (substitute, stepArgs) => original.apply(substitute ?? self, stepArgs));
    });
    if (LOCATOR_ONLY_METHODS.includes(method)) continue;
    wrapMethod(page, method, (original, self, [selector, ...args]) => {
      if (!getRunningTest()) return original.call(self, selector, ...args);
      const created = self.locator(selector);
      return interceptStep(settings, chains.get(created)!, created, method, args, false, (substitute, stepArgs) => original.call(self, substitute ? getLocatorSelector(substitute, false) : selector, ...stepArgs));
    });
  }
}

/** Answers requests from the test's previous attempt. A web server that Playwright restarts may have lost its writes. */
async function replayRecording(settings: HookSettings, context: BrowserContext): Promise<void> {
  const info = getRunningTest();
  if (!info || info.config.webServer || !(await requestReply(settings, { hasRecording: getTestName(info) }))) return;
  const replayRoute = async (route: Route): Promise<void> => {
    const replay = { test: getTestName(info), request: describeOutgoingRequest(route.request()), history: [] };
    const response = await requestReply<{ status: number; headers: [string, string][]; body: string } | null>(settings, { replay });
    if (!response) return route.fallback();
    // The recorded body is decoded.
    const fields = Map.groupBy(response.headers.filter(([name]) => !/^(content|transfer)-(encoding|length)$/i.test(name)), ([name]) => name.toLowerCase());
    const headers = Object.fromEntries([...fields].map(([name, values]) => [name, values.map(([, value]) => value).join(name === 'set-cookie' ? '\n' : ', ')]));
    await runUntraced(context, () => route.fulfill({ status: response.status, headers, body: Buffer.from(response.body, 'base64') }));
  };
  await runUntraced(context, () => context.route(() => true, replayRoute));
}

async function hookContext(settings: HookSettings, context: BrowserContext): Promise<BrowserContext> {
  const version = getRunningTest()?.config.version ?? '';
  requireUntracedCalls(context, version);
  await Promise.all([trackActivity(context), runUntraced(context, () => context.addInitScript(trackConfirmations)), replayRecording(settings, context)]);
  const guard: WriteGuard = new WriteGuard(context, (request, history) => requestVerdict(settings, guard, request, history));
  const state: ContextState = { guard, failures: [] };
  contextStates.set(context, state);
  context.on('response', (response) => response.status() >= 400 && state.failures.push({ url: response.url(), status: response.status() }));
  context.on('page', (page) => hookPage(settings, page, version));
  context.pages().forEach((page) => hookPage(settings, page, version));
  const close = context.close.bind(context);
  context.close = (options) => guard.abortDeferred().then(() => close(options));
  context.on('close', () => armedGuards.delete(guard));
  await guard.ready;
  return context;
}

export function hookSteps(settings: HookSettings): void {
  Error.stackTraceLimit = Math.max(Error.stackTraceLimit, 50);
  // Older Playwright releases route a service worker's requests only with this variable.
  process.env.PW_EXPERIMENTAL_SERVICE_WORKER_NETWORK_EVENTS ??= '1';
  for (const method of ['launch', 'connect', 'connectOverCDP']) {
    wrapMethod(chromium, method, async (original, self, args) => {
      const browser: Browser = await original.apply(self, args);
      wrapMethod(browser, 'newContext', async (create, owner, options) => hookContext(settings, await create.apply(owner, options)));
      return browser;
    });
  }
  wrapMethod(chromium, 'launchPersistentContext', async (original, self, args) => hookContext(settings, await original.apply(self, args)));
}
