// `e2e-ai/reporter`: counts the goal steps of a plain Playwright run, as `e2e-ai test` does by itself.

import type { Reporter, Suite } from '@playwright/test/reporter';

const OUTCOMES = { replayed: /^replayed/, repaired: /^repaired/, 'handed off': /^handed-off/, missed: /^(missed|stale)/ };

class GoalReporter implements Reporter {
  private suite?: Suite;

  printsToStdio(): boolean {
    return false;
  }

  onBegin(_config: unknown, suite: Suite): void {
    this.suite = suite;
  }

  async onExit(): Promise<void> {
    const annotations = this.suite?.allTests().flatMap((test) => test.annotations) ?? [];
    const notes = annotations.filter(({ type }) => type === 'goal').map(({ description }) => description ?? '');
    const counts = Object.entries(OUTCOMES).map(([name, pattern]) => `${notes.filter((note) => pattern.test(note)).length} ${name}`);
    if (notes.length) console.error(`  goals: ${counts.join(', ')}`);
  }
}

export = GoalReporter;
