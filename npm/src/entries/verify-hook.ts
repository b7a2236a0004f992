// Answers a test's requests from a recorded run, with one fault. `rules/testgen/src/verify` plans the faults.
// Each context gets a proxy that refuses every connection, so a request that escapes the routing reaches no server.

import childProcess from 'node:child_process';
import { appendFileSync, readFileSync } from 'node:fs';
import { once } from 'node:events';
import { syncBuiltinESMExports } from 'node:module';
import { createServer, Socket, type AddressInfo } from 'node:net';
import { chromium, request as apiRequest, test, type APIRequestContext, type Browser, type BrowserContext, type Request, type Route } from '@playwright/test';
import { hookScreenshots, type ScreenshotPlan } from '../driver/step-screenshots';

interface RecordedResponse {
  status: number;
  headers: [name: string, value: string][];
  /** Base64. */
  body: string;
}

interface Exchange {
  method: string;
  url: string;
  requestBody: string;
  /** Reads that were recorded after a write are served only once the test has sent it. */
  isWrite: boolean;
  response: RecordedResponse;
}

interface RunPlan {
  /** The path of a JSON list of exchanges. */
  exchangesFile: string;
  /** The responses that make up the fault, by exchange index. Empty in the control run. */
  overrides: Record<number, RecordedResponse>;
  /** Only in a control run. */
  screenshotPaths: ScreenshotPlan['paths'] | null;
}

interface VerifyPlan {
  /** By the file name of a test's copy, and then by its title. */
  runs: Record<string, Record<string, RunPlan>>;
  /** Gets a line for each run in which the fault was served. */
  logFile: string;
  actionTimeoutMs: number;
}

const ASSET_TYPES = ['script', 'stylesheet', 'image', 'font', 'media', 'manifest', 'texttrack'];
const OMITTED_HEADERS = /^(:|(content-(length|encoding|security-policy)|transfer-encoding|location)$)/;
const NAVIGATION_TIMEOUT_MS = 20_000;
const MIN_TOKEN_LENGTH = 4;

function splitTokens(text: string): string[] {
  return text.match(/[\p{L}\d]+/gu) ?? [];
}

/** The recorded exchanges of one test, and how far the test has advanced through them. */
class ResponseReplay {
  private readonly exchanges: Exchange[];
  private readonly servedIndices = new Set<number>();
  /** Maps a recorded value to the one that this run sent in its position, such as a name with a timestamp. */
  private readonly substitutions = new Map<string, string>();
  private lastWriteIndex = -1;

  constructor(private readonly plan: RunPlan, private readonly onFault: () => void) {
    this.exchanges = JSON.parse(readFileSync(plan.exchangesFile, 'utf8'));
  }

  private substituteValues(text: string): string {
    return [...this.substitutions].reduce((result, [recorded, current]) => result.replaceAll(recorded, current), text);
  }

  private learnSubstitutions(recordedBody: string, body: string): void {
    const [recorded = [], current = []] = [recordedBody, body].map(splitTokens);
    if (recorded.length !== current.length) return;
    recorded.forEach((token, index) => {
      const other = current[index]!;
      if (token === other || token.length < MIN_TOKEN_LENGTH) return;
      // A slug or a heading may repeat a name in another case, with the same suffix.
      const [suffix, otherSuffix] = [token, other].map((text) => text.match(/\d{6,}$/)?.[0]);
      this.substitutions.set(suffix && otherSuffix ? suffix : token, suffix && otherSuffix ? otherSuffix : other);
    });
  }

  private findExchangeIndex(method: string, url: string, body: string): number | undefined {
    const nextWriteIndex = this.exchanges.findIndex(({ isWrite }, index) => isWrite && index > this.lastWriteIndex);
    const getPath = (text: string): string => text.split('?')[0]!;
    const operationName = (text: string): string | undefined => text.match(/"(?:operationName|query)":\s*"(?:[^"\\]|\\.)*"/)?.[0];
    const isSameUrl = (it: Exchange): boolean => this.substituteValues(it.url) === url;
    const criteria: ((exchange: Exchange) => boolean)[] = [
      (it) => isSameUrl(it) && this.substituteValues(it.requestBody) === body,
      (it) => isSameUrl(it) && operationName(it.requestBody) === operationName(body),
      (it) => this.substituteValues(it.url).replace(/\d+/g, '0') === url.replace(/\d+/g, '0'),
      (it) => getPath(this.substituteValues(it.url)) === getPath(url),
    ];
    for (const isMatch of criteria) {
      const indices = [...this.exchanges.keys()].filter((index) => this.exchanges[index]!.method === method && isMatch(this.exchanges[index]!));
      const current = indices.filter((index) => nextWriteIndex < 0 || index <= nextWriteIndex);
      const index = current.find((it) => it > this.lastWriteIndex && !this.servedIndices.has(it)) ?? current.at(-1) ?? indices[0];
      if (index !== undefined) return index;
    }
    return undefined;
  }

  findResponse(method: string, url: string, body: string): RecordedResponse | undefined {
    const index = this.findExchangeIndex(method, url.split('#')[0]!, body);
    if (index === undefined) return undefined;
    const exchange = this.exchanges[index]!;
    this.servedIndices.add(index);
    if (exchange.isWrite) {
      this.lastWriteIndex = Math.max(this.lastWriteIndex, index);
      this.learnSubstitutions(exchange.requestBody, body);
    }
    if (index in this.plan.overrides) this.onFault();
    const { status, headers, body: encoded } = this.plan.overrides[index] ?? exchange.response;
    const isText = headers.some(([name, value]) => name === 'content-type' && /text|json|xml/.test(value));
    return {
      status,
      headers: headers.map(([name, value]) => [name, name === 'location' ? this.substituteValues(value) : value]),
      body: isText && this.substitutions.size ? Buffer.from(this.substituteValues(Buffer.from(encoded, 'base64').toString())).toString('base64') : encoded,
    };
  }
}

/** Playwright does not route the request that follows a redirect, so a fetch's redirects are resolved here. */
async function fulfillFromRecording(route: Route, replay: ResponseReplay | undefined): Promise<void> {
  const request = route.request();
  const cookies: string[] = [];
  let [method, url, body] = [request.method(), request.url(), request.postDataBuffer()?.toString() ?? ''];
  for (let hopCount = 0; hopCount < 10; hopCount++) {
    const response = replay?.findResponse(method, url, body);
    if (!response) break;
    const getHeaders = (name: string): string[] => response.headers.filter((header) => header[0] === name).map((header) => header[1]);
    const [location] = response.status >= 300 && response.status < 400 ? getHeaders('location') : [];
    cookies.push(...getHeaders('set-cookie'));
    const headers = { ...Object.fromEntries(response.headers.filter(([name]) => !OMITTED_HEADERS.test(name))), ...(cookies.length > 0 && { 'set-cookie': cookies.join('\n') }) };
    if (!location) return route.fulfill({ status: response.status, headers, body: Buffer.from(response.body, 'base64') });
    url = new URL(location, url).href;
    if (request.isNavigationRequest()) {
      const script = `<script>location.replace(${JSON.stringify(url).replaceAll('<', '\\u003c')})</script>`;
      return route.fulfill({ status: response.status, headers: { ...headers, 'content-type': 'text/html' }, body: script });
    }
    if (response.status < 307) [method, body] = ['GET', ''];
  }
  return route.abort();
}

/** A test's own connection or child process may write to a database, so only Playwright, the `agent` fixture and `fetch` may open one. */
function blockSideChannels(): void {
  const isInTest = (): boolean => {
    try {
      return Boolean(test.info());
    } catch {
      return false;
    }
  };
  const spawnFunctions = ['spawn', 'spawnSync', 'exec', 'execSync', 'execFile', 'execFileSync', 'fork'].map((name) => [childProcess, name] as const);
  for (const [owner, name] of [[Socket.prototype, 'connect'] as const, ...spawnFunctions]) {
    const apply = (original: (...args: unknown[]) => unknown, self: unknown, args: unknown[]): unknown => {
      const trace: { stack?: string } = {};
      Error.captureStackTrace(trace, apply);
      const frames = trace.stack!.split('\n').slice(1);
      const caller = frames.find((frame) => !frame.includes('node:') && !frame.includes('<anonymous>)')) ?? '';
      const isAllowed = /[/\\](playwright(-core)?[/\\]lib|node_modules[/\\]e2e-ai)[/\\]/.test(caller) || frames.some((frame) => frame.includes('node:internal/deps/undici'));
      if (!isAllowed && isInTest()) throw new Error(`e2e-ai verify does not let a test call ${name}(), which may change data`);
      return Reflect.apply(original, self, args);
    };
    Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), { apply }));
  }
  syncBuiltinESMExports();
}

export function hookFaults(planFile: string | undefined): void {
  if (!planFile || !process.env.TEST_WORKER_INDEX) return;
  const plan: VerifyPlan = JSON.parse(readFileSync(planFile, 'utf8'));
  const refusingServer = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1').unref();
  const proxy = once(refusingServer, 'listening').then(() => ({ server: `http://127.0.0.1:${(refusingServer.address() as AddressInfo).port}`, bypass: '<-loopback>' }));
  const replays = new Map<string, ResponseReplay>();

  const findRun = (): { file: string; title: string; run: RunPlan | undefined } => {
    const info = test.info();
    const [file, title] = [info.file.split(/[/\\]/).at(-1)!, info.titlePath.slice(1).join(' › ')];
    return { file, title, run: plan.runs[file]?.[title] };
  };
  const getScreenshotPlan = (): ScreenshotPlan | undefined => {
    const { file, run } = findRun();
    return run?.screenshotPaths ? { file, paths: run.screenshotPaths } : undefined;
  };
  let hasScreenshotHook = false;

  const findReplay = (): ResponseReplay | undefined => {
    const [info, { file, title, run }] = [test.info(), findRun()];
    const line = `${JSON.stringify([file, title])}\n`;
    const onFault = (): void => {
      appendFileSync(plan.logFile, line);
      // An expected failure keeps the worker and its browser for the next run.
      info.expectedStatus = 'failed';
    };
    return run && replays.getOrInsertComputed(line, () => new ResponseReplay(run, onFault));
  };

  blockSideChannels();
  const createRequestContext = apiRequest.newContext.bind(apiRequest);
  apiRequest.newContext = async (options) => createRequestContext({ ...options, proxy: await proxy });
  const originalFetch = globalThis.fetch;
  globalThis.fetch = async (input, init) => {
    const method = init?.method ?? (input as { method?: string }).method ?? 'GET';
    if (!/^(get|head)$/i.test(method)) throw new Error(`e2e-ai verify does not send a ${method} request`);
    return originalFetch(input, init);
  };

  // A trace has no scripts, so assets come from the server, once for each worker.
  const assets = new Map<string, Promise<{ status: number; headers: Record<string, string>; body: Buffer }>>();
  const hookContext = async (context: BrowserContext): Promise<BrowserContext> => {
    let assetClient: Promise<APIRequestContext> | undefined;
    const fetchAsset = async (request: Request) => {
      const client = await (assetClient ??= createRequestContext({ ignoreHTTPSErrors: true }));
      const response = await client.get(request.url(), { headers: await request.allHeaders() });
      const headers = Object.fromEntries(Object.entries(response.headers()).filter(([name]) => !OMITTED_HEADERS.test(name)));
      return { status: response.status(), headers, body: await response.body() };
    };
    const handleRoute = async (route: Route, request: Request): Promise<void> => {
      if (request.method() !== 'GET' || !ASSET_TYPES.includes(request.resourceType())) return fulfillFromRecording(route, findReplay());
      return route.fulfill(await assets.getOrInsertComputed(request.url(), () => fetchAsset(request)));
    };
    await context.route(() => true, (route, request) => handleRoute(route, request).catch(() => (assets.delete(request.url()), route.abort().catch(() => {}))));
    context.on('close', () => void assetClient?.then((client) => client.dispose()).catch(() => {}));
    context.once('page', (page) => {
      if (!hasScreenshotHook) hookScreenshots(page, getScreenshotPlan);
      hasScreenshotHook = true;
    });
    context.setDefaultTimeout(plan.actionTimeoutMs);
    context.setDefaultNavigationTimeout(NAVIGATION_TIMEOUT_MS);
    return context;
  };
  const isolateOptions = async (options: object | undefined): Promise<object> => ({ ...options, proxy: await proxy, serviceWorkers: 'block' });

  // All browser types share one prototype.
  const browserType = Object.getPrototypeOf(chromium);
  for (const name of ['launch', 'connect', 'connectOverCDP']) {
    const original = browserType[name];
    browserType[name] = async function (this: unknown, ...args: unknown[]) {
      const browser: Browser = await original.apply(this, args);
      if (browser.contexts().length > 0) throw new Error('e2e-ai verify cannot isolate the existing context of a connected browser');
      const createContext = browser.newContext.bind(browser);
      browser.newContext = async (options) => hookContext(await createContext(await isolateOptions(options)));
      return browser;
    };
  }
  const { launchPersistentContext } = browserType;
  browserType.launchPersistentContext = async function (this: unknown, directory: string, options?: object) {
    return hookContext(await launchPersistentContext.call(this, directory, await isolateOptions(options)));
  };
}
