// A reporter for Playwright and Vitest that appends each test's state to a file as it changes, so that a run
// can be watched, and one that is killed still reports its results. Each line holds a one-test report in the
// shape of Playwright's JSON report.

import { appendFileSync } from 'node:fs';
import type { Suite, TestCase, TestError } from '@playwright/test/reporter';

interface VitestModule {
  moduleId: string;
  children: { allTests(): Iterable<VitestCase> };
}

interface VitestCase {
  id: string;
  fullName: string;
  module: VitestModule;
  options: { fails?: boolean };
  project: { config: { testNamePattern?: RegExp } };
  meta(): object;
  result(): { state: string; errors?: readonly TestError[] };
}

interface TestState {
  id: string;
  file: string;
  title: string;
  line: number;
  test: object;
}

const OWNER_POLL_INTERVAL_MS = 500;

function appendEvent({ id, file, title, line, test }: TestState, isRunning: boolean): void {
  const report = { config: { rootDir: '' }, errors: [], suites: [{ file, specs: [{ title, line, tests: [test] }] }] };
  const eventsFile = process.env.E2E_AI_EVENTS;
  if (eventsFile) appendFileSync(eventsFile, `${JSON.stringify({ id, isRunning, report })}\n`);
}

function formatErrors(errors: readonly TestError[]): object[] {
  return errors.map((error) => ({ message: error.stack ?? error.message ?? error.value, location: error.location }));
}

function getPlaywrightState(test: TestCase, hasEnded: boolean): TestState {
  const [, projectName, , ...titles] = test.titlePath();
  let file = test.parent;
  while (file.parent?.location) file = file.parent;
  const results = test.results.map(({ status, duration, errors, attachments }) => ({
    status,
    duration,
    errors: formatErrors(errors),
    attachments: attachments.map(({ name, path }) => ({ name, path })),
  }));
  return {
    id: test.id,
    file: (file.location ?? test.location).file,
    title: titles.join(' › '),
    line: test.location.line,
    test: { projectName, expectedStatus: test.expectedStatus, ...(hasEnded && { status: test.outcome(), results }) },
  };
}

function getVitestState(test: VitestCase): TestState {
  const { state, errors = [] } = test.result();
  const expectedStatus = state === 'skipped' ? state : test.options.fails ? 'failed' : 'passed';
  const status = { passed: errors.length ? 'flaky' : 'expected', failed: 'unexpected' }[state];
  return {
    id: test.id,
    file: test.module.moduleId,
    title: test.fullName.replaceAll(' > ', ' › '),
    line: 0,
    // Vitest reports an expected failure as passed.
    test: { expectedStatus, status, results: [{ status: state === 'passed' ? expectedStatus : state, errors: formatErrors(errors) }] },
  };
}

/** Whether `testNamePattern` excludes the test. Vitest 5 matches titles joined by " > ", and earlier versions by a space. */
function isExcluded(test: VitestCase): boolean {
  const pattern = test.project.config.testNamePattern;
  if (!pattern || test.result().state !== 'skipped') return false;
  return [test.fullName, test.fullName.replaceAll(' > ', ' ')].every((title) => title.search(pattern) < 0);
}

/** A runner whose e2e-ai was killed would otherwise keep its browsers and the app's port. */
function exitWithOwner(): void {
  const ownerPid = Number(process.env.E2E_AI_OWNER);
  if (!ownerPid) return;
  const timer = setInterval(() => {
    try {
      process.kill(ownerPid, 0);
    } catch {
      clearInterval(timer);
      process.kill(process.pid, 'SIGINT');
    }
  }, OWNER_POLL_INTERVAL_MS).unref();
}

export default class LiveReporter {
  constructor() {
    exitWithOwner();
  }

  printsToStdio(): boolean {
    return false;
  }

  onBegin(_config: unknown, suite: Suite): void {
    for (const test of suite.allTests()) appendEvent(getPlaywrightState(test, false), false);
  }

  onTestBegin(test: TestCase): void {
    appendEvent(getPlaywrightState(test, false), true);
  }

  onTestEnd(test: TestCase): void {
    appendEvent(getPlaywrightState(test, true), false);
  }

  onTestModuleCollected(module: VitestModule): void {
    for (const test of module.children.allTests()) this.onTestCaseResult(test);
  }

  onTestCaseReady(test: VitestCase): void {
    if (!isExcluded(test)) appendEvent(getVitestState(test), true);
  }

  onTestCaseResult(test: VitestCase): void {
    if (!isExcluded(test)) appendEvent(getVitestState(test), false);
  }

  /** Adds what Vitest's JSON report omits to each test's metadata, which that report includes. */
  onTestRunEnd(modules: readonly VitestModule[]): void {
    for (const test of modules.flatMap((module) => [...module.children.allTests()])) {
      Object.assign(test.meta(), { e2eAi: { isExcluded: isExcluded(test), isExpectedToFail: Boolean(test.options.fails) } });
    }
  }
}
