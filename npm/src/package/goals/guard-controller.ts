// Connects a context's write guard to the step that is running, whose e2e-ai process decides on each held request.

import type { BrowserContext } from '@playwright/test';
import { createClassifier } from '../../driver/request-classifier';
import { WriteGuard, type OutgoingRequest, type Verdict } from '../../driver/write-guard';

type RequestVerdict = (message: { intercepted: OutgoingRequest; history: OutgoingRequest[] }) => Promise<Verdict>;

const { isWrite } = createClassifier({});

const getRequestKey = ({ method, url, body }: OutgoingRequest): string => JSON.stringify([method, url, body]);

export class GuardController {
  private static readonly byContext = new WeakMap<BrowserContext, GuardController>();
  readonly guard: WriteGuard;
  private readonly history: OutgoingRequest[] = [];
  private reportedCount = 0;
  /** From a step's `arm` to its end. */
  private isDelegating = false;
  private hasSubstitute = false;
  /** After a step with a substitute has failed, the page may still hold a write that the substitute queued. */
  private blocksWrites = false;
  /** What a rejected substitute sent. The page may retry it after the step. */
  private readonly rejectedKeys = new Set<string>();
  /** Set while e2e-ai waits for the result of a command, which is the only time that it reads a verdict request. */
  private requestVerdict?: RequestVerdict;
  private pendingVerdict: Promise<unknown> = Promise.resolve();
  private notify?: () => void;

  private constructor(context: BrowserContext) {
    this.guard = new WriteGuard(context, (request, history) => this.decideRequest(request, history));
  }

  /** A context may outlive a test, and keeps its guard. */
  static watchContext(context: BrowserContext): GuardController {
    return GuardController.byContext.getOrInsertComputed(context, () => new GuardController(context));
  }

  async arm(isSubstitute: boolean): Promise<void> {
    this.isDelegating = true;
    this.hasSubstitute ||= isSubstitute;
    await this.guard.arm();
  }

  /** Lets `requestVerdict` decide on held requests until `operation` settles. */
  async serveDuring<T>(operation: Promise<T>, requestVerdict: RequestVerdict): Promise<T> {
    this.requestVerdict = requestVerdict;
    this.notify?.();
    try {
      return await operation;
    } finally {
      // The operation of a step that timed out may settle during the next one.
      if (this.requestVerdict === requestVerdict) this.requestVerdict = undefined;
      await this.pendingVerdict;
    }
  }

  /** Call it before each action. */
  advance(): void {
    this.blocksWrites = false;
    this.guard.advance();
  }

  async endStep(hasFailed: boolean): Promise<void> {
    this.blocksWrites ||= hasFailed && this.hasSubstitute;
    [this.isDelegating, this.hasSubstitute, this.reportedCount, this.requestVerdict] = [false, false, 0, undefined];
    this.notify?.();
    await (this.blocksWrites || this.rejectedKeys.size ? this.guard.abortDeferred() : this.guard.disarm());
  }

  /** Call it before each test. */
  async reset(): Promise<void> {
    this.blocksWrites = false;
    this.rejectedKeys.clear();
    await this.guard.disarm();
  }

  private async decideRequest(held: OutgoingRequest, history: OutgoingRequest[]): Promise<Verdict> {
    this.history.push(...history);
    while (this.isDelegating && !this.requestVerdict) await new Promise<void>((resolve) => (this.notify = resolve));
    if (!this.isDelegating || !this.requestVerdict) return this.decideAfterStep(held);
    const response = this.requestVerdict({ intercepted: held, history: this.history.slice(this.reportedCount) });
    this.reportedCount = this.history.length;
    this.pendingVerdict = response.catch(() => {});
    const verdict = await response;
    if (verdict === 'abort' && this.hasSubstitute) this.rejectedKeys.add(getRequestKey(held));
    return verdict;
  }

  private decideAfterStep(request: OutgoingRequest): Verdict {
    const isBlocked = this.rejectedKeys.has(getRequestKey(request)) || (this.blocksWrites && isWrite(request.method, request.url, null));
    if (isBlocked) console.warn(`e2e-ai: blocked a ${request.method} request, because a goal's repair was rejected earlier in this test`);
    return isBlocked ? 'abort' : 'release';
  }
}
