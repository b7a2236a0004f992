// A reporter that decides which shard runs each test, by duration, and in which order, by priority.

import { readFileSync } from 'node:fs';
import type { Reporter, Suite, TestCase, TestRun } from '@playwright/test/reporter';
import { sortSuiteEntries } from '../driver/playwright-internals';

/** Each test's absolute path, title and project, with a value. */
type Entries = [string[], number][];

interface ScheduleOptions {
  /** In milliseconds. */
  durations: Entries | null;
  /** The lowest runs first. */
  priorities: Entries;
  newTestPriority: number;
}

interface Unit {
  /** A test, or a suite whose tests must run in order. */
  target: Suite | TestCase;
  duration: number;
}

const MAX_EXCHANGES = 100;

const sumDurations = (units: Unit[]): number => units.reduce((sum, unit) => sum + unit.duration, 0);

/** Gives each unit, longest first, to the shortest shard. Then exchanges units while that shortens the longest shard. */
function splitUnits(units: Unit[], shardCount: number): Unit[][] {
  const shards = Array.from({ length: shardCount }, () => ({ units: [] as Unit[], duration: 0 }));
  for (const unit of units.toSorted((a, b) => b.duration - a.duration)) {
    const shortest = shards.reduce((a, b) => (b.duration < a.duration ? b : a));
    shortest.units.push(unit);
    shortest.duration += unit.duration;
  }
  const exchangeUnits = (): boolean => {
    const longest = shards.reduce((a, b) => (b.duration > a.duration ? b : a));
    for (const other of shards.toSorted((a, b) => a.duration - b.duration)) {
      for (const [index, unit] of longest.units.entries()) {
        const otherIndex = other.units.findIndex(({ duration }) => duration < unit.duration && other.duration + unit.duration - duration < longest.duration);
        if (otherIndex < 0) continue;
        longest.units.splice(index, 1, ...other.units.splice(otherIndex, 1, unit));
        for (const shard of [longest, other]) shard.duration = sumDurations(shard.units);
        return true;
      }
    }
    return false;
  };
  for (let count = 0; count < MAX_EXCHANGES && exchangeUnits(); count++);
  return shards.map((shard) => shard.units);
}

function listTargets(suite: Suite, testRun: TestRun): (Suite | TestCase)[] {
  if (testRun.mode(suite) !== 'parallel') return [suite];
  return [...suite.tests, ...suite.suites.flatMap((child) => listTargets(child, testRun))];
}

/** Gives each test its value in `entries`. */
function createLookup(entries: Entries): (test: TestCase) => number | undefined {
  const values = new Map(entries.map(([key, value]) => [JSON.stringify(key), value]));
  return (test) => {
    const [, project, , ...titles] = test.titlePath();
    let file = test.parent;
    while (file.parent?.location) file = file.parent;
    return values.get(JSON.stringify([file.location?.file, titles.join(' › '), project]));
  };
}

const listTests = (target: Suite | TestCase): TestCase[] => (target.type === 'test' ? [target] : target.allTests());

/** The split depends only on the suite and the committed durations, so every shard computes the same one. */
function excludeOtherShards(projects: Suite[], testRun: TestRun, shard: { current: number; total: number }, durations: Entries): void {
  const findDuration = createLookup(durations);
  const median = durations.map(([, duration]) => duration).sort((a, b) => a - b)[durations.length >> 1] ?? 0;
  const targets = projects.flatMap((project) => project.suites).flatMap((file) => listTargets(file, testRun));
  // Tests of zero duration would all go to one shard.
  const units = targets.map((target): Unit => ({ target, duration: listTests(target).reduce((sum, test) => sum + Math.max(1, findDuration(test) ?? median), 0) }));
  testRun.skipSharding();
  const otherShards = splitUnits(units, shard.total).toSpliced(shard.current - 1, 1);
  for (const { target } of otherShards.flat()) testRun.exclude(target);
}

export default class ScheduleReporter implements Reporter {
  private readonly restorers: (() => void)[] = [];

  printsToStdio(): boolean {
    return false;
  }

  // An earlier Playwright lacks `preprocess` or `mode`, and keeps its own schedule.
  async preprocess({ config, suite, testRun }: Parameters<NonNullable<Reporter['preprocess']>>[0]): Promise<void> {
    if (!testRun?.mode) return;
    const { durations, priorities, newTestPriority }: ScheduleOptions = JSON.parse(readFileSync(process.env.E2E_AI_RUN_OPTIONS ?? '', 'utf8')).schedule;
    const setupNames = new Set(suite.suites.flatMap((it) => [...(it.project()?.dependencies ?? []), it.project()?.teardown]));
    const projects = suite.suites.filter((project) => !setupNames.has(project.title));
    if (config.shard) {
      // Playwright's own split follows the order of the tests, which must then be the same in every shard.
      if (!durations) return;
      excludeOtherShards(projects, testRun, config.shard, durations);
    }

    const findPriority = createLookup(priorities);
    const getPriority = (target: Suite | TestCase): number => listTests(target).reduce((best, test) => Math.min(best, findPriority(test) ?? newTestPriority), Infinity);
    const sortSuite = (parent: Suite): void => {
      // With one worker, Playwright promises to run files in the order of their names.
      const hasConcurrentFiles = parent.type === 'project' && Math.min(config.workers, parent.project()?.workers ?? Infinity) > 1;
      if (!hasConcurrentFiles && testRun.mode(parent) !== 'parallel') return;
      this.restorers.push(sortSuiteEntries(parent, getPriority));
      parent.suites.forEach(sortSuite);
    };
    if (priorities.length) projects.forEach(sortSuite);
  }

  // The order of execution is fixed by now, and reports keep the order of the source.
  onBegin(): void {
    for (const restore of this.restorers) restore();
  }
}
