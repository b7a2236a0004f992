// Waits until a page has finished reacting to a load or an action. It uses only calls that every browser supports.

import { setTimeout as sleep } from 'node:timers/promises';
import type { BrowserContext, Page, Request } from '@playwright/test';
import { trackTimers, type InstrumentedWindow } from './observe';
import { runUntraced } from './playwright-internals';
import { findRequestFrame, getPollingKey, RequestTracker } from './request-tracker';

export interface StabilityOptions {
  /** The limit of the whole wait. A request that is older than this is not awaited. */
  timeoutMs: number;
  /** How long the DOM and the network must both be idle. */
  idleMs?: number;
  /** Timers that fire within this time from the end of the last request are awaited, unless they are periodic. */
  maxTimerMs?: number;
  /** The limit of the wait for DOM changes, animations and loading indicators, from the end of the last request. */
  maxRenderMs?: number;
  /** Skips finite animations to their end, where the test's own timing does not matter. */
  finishesAnimations?: boolean;
}

interface PageActivity {
  /** Changes with each DOM mutation and each new document. */
  revision: number;
  isLoading: boolean;
  isRendering: boolean;
  /** Milliseconds until each pending timer that is not periodic. */
  timerDelays: number[];
}

/** A request that has ended this many times in sequence during one wait belongs to a polling loop. */
const POLLING_REPEAT_COUNT = 3;
/** A read that has no response after this time, on a page that is otherwise stable, is a long poll. */
const LONG_POLL_MS = 2500;

/** Runs in the page. Loading indicators are only searched for if the DOM is still at `previousRevision`. */
function readPageActivity([previousRevision, finishesAnimations]: readonly [number | undefined, boolean]): PageActivity {
  const [MAX_ANIMATION_MS, MAX_SPINNER_MS] = [1000, 3000];
  const scope = window as InstrumentedWindow;
  const state = (scope.__e2eMutations ??= { revision: Math.random(), observer: new MutationObserver(() => state.revision++) });
  const roots: (Document | ShadowRoot)[] = [document];
  // The list grows during iteration, which adds nested shadow roots and same-origin frames.
  for (const root of roots) {
    state.observer.observe(root, { subtree: true, childList: true, characterData: true, attributeFilter: ['class', 'hidden', 'open', 'disabled', 'aria-expanded', 'aria-hidden'] });
    for (const element of root.querySelectorAll('*')) {
      const nestedRoot = element.shadowRoot ?? (element.localName === 'iframe' ? (element as HTMLIFrameElement).contentDocument : null);
      if (nestedRoot) roots.push(nestedRoot);
    }
  }
  const isVisible = (element: Element): boolean => element.checkVisibility({ visibilityProperty: true, opacityProperty: true }) && element.getBoundingClientRect().height > 0;
  const hasVisible = (selector: string): boolean => roots.some((root) => [...root.querySelectorAll(selector)].some(isVisible));
  const animations = roots.flatMap((root) => root.getAnimations()).filter(({ playState, playbackRate }) => playState === 'running' && playbackRate);
  const getEndTime = (animation: Animation): number => Number(animation.effect?.getComputedTiming().endTime);
  const transitions = animations.filter((animation) => typeof animation.currentTime === 'number' && getEndTime(animation) <= MAX_ANIMATION_MS);
  // Their end events still fire.
  if (finishesAnimations) for (const animation of transitions) animation.finish();
  // An element that has rotated for longer is decoration.
  const isSpinner = (animation: Animation): boolean => {
    const effect = animation.effect as KeyframeEffect;
    const isRecentLoop = getEndTime(animation) === Infinity && Number(animation.currentTime) < MAX_SPINNER_MS && Number(effect.getComputedTiming().duration) <= MAX_SPINNER_MS;
    return isRecentLoop && effect.getKeyframes().some(({ transform, rotate }) => rotate || String(transform).includes('rotate')) && isVisible(effect.target!);
  };
  const hasLoadingIndicator = (): boolean => {
    const text = document.body?.innerText.trim() ?? '';
    const isBlank = !text && roots.length === 1 && location.protocol !== 'about:' && !hasVisible('input, textarea, select, button');
    return isBlank || /^(loading|please wait)\b.{0,20}$/im.test(text) || animations.some(isSpinner) || hasVisible('[aria-busy=true], progress:indeterminate');
  };
  const timers = [...(scope.__e2eTimers?.values() ?? [])].filter(({ isPeriodic }) => !isPeriodic);
  return {
    revision: state.revision,
    isLoading: document.readyState !== 'complete',
    isRendering: state.revision !== previousRevision || transitions.length > 0 || hasLoadingIndicator(),
    timerDelays: timers.map(({ dueTime }) => dueTime - performance.now()),
  };
}

const instrumentedContexts = new WeakMap<BrowserContext, Promise<unknown>>();

/** Starts tracking the requests and timers of `context`. Await it before the first navigation. Repeated calls have no effect. */
export function trackActivity(context: BrowserContext): Promise<unknown> {
  RequestTracker.watchContext(context);
  return instrumentedContexts.getOrInsertComputed(context, () => runUntraced(context, () => context.addInitScript(trackTimers)));
}

/**
 * Waits until `page` has loaded and has no pending request, short timer, DOM change, animation or loading indicator.
 * Returns false if it was still loading or rendering at a limit, or has closed. It adds no step to the trace.
 */
export async function waitUntilStable(page: Page, options: StabilityOptions): Promise<boolean> {
  const { timeoutMs, idleMs = 40, maxTimerMs = 600, maxRenderMs = timeoutMs, finishesAnimations = false } = options;
  const tracker = RequestTracker.watchContext(page.context());
  const startTime = performance.now();
  const getElapsedMs = (): number => performance.now() - startTime;
  const endCounts = new Map<string, number>();
  const isPolling = (request: Request): boolean => (endCounts.get(getPollingKey(request)) ?? 0) >= POLLING_REPEAT_COUNT;
  let networkActivityTime = startTime;
  const removeListener = tracker.onRequestEnd((request) => {
    if (isPolling(request) || (findRequestFrame(request)?.page() ?? page) !== page) return;
    const key = getPollingKey(request);
    if (!tracker.listPending(page).some((other) => getPollingKey(other.request) === key)) endCounts.set(key, (endCounts.get(key) ?? 0) + 1);
    networkActivityTime = performance.now();
  });
  const readActivity = (revision: number | undefined): Promise<PageActivity | null> => {
    const activity = runUntraced(page, () => page.evaluate(readPageActivity, [revision, finishesAnimations] as const));
    // A page cannot evaluate during a navigation or a dialog.
    return Promise.race([activity, sleep(Math.max(timeoutMs - getElapsedMs(), 1000), null, { ref: false })]);
  };
  try {
    for (let previous = await readActivity(undefined); !page.isClosed(); ) {
      const intervalStartTime = performance.now();
      await sleep(idleMs);
      const activity = await readActivity(previous?.revision);
      previous = activity;
      const now = performance.now();
      const pending = tracker.listPending(page).filter(({ request, isLongPoll }) => !isLongPoll && !isPolling(request));
      if (!activity || activity.isLoading || pending.some((it) => now - it.startTime < timeoutMs)) networkActivityTime = now;
      const isRendered = activity !== null && !activity.isLoading && !activity.isRendering;
      const hasTimer = activity?.timerDelays.some((delay) => now - networkActivityTime + Math.max(delay, 0) < maxTimerMs);
      const isStable = isRendered && !hasTimer && networkActivityTime <= intervalStartTime;
      if (!isStable && getElapsedMs() < timeoutMs && now - networkActivityTime < maxRenderMs) continue;
      const longPolls = pending.filter((it) => isRendered && it.request.method() === 'GET' && now - it.startTime > LONG_POLL_MS);
      for (const { request } of longPolls) tracker.longPollKeys.add(getPollingKey(request));
      return isRendered;
    }
    return false;
  } finally {
    removeListener();
  }
}
