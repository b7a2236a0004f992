// A reporter that acts on the resolved Playwright config. It applies the defaults from `.env`, and saves
// what the JSON report omits. Being a reporter, it also works under a suite's own command.

import { writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { FullConfig, Reporter } from '@playwright/test/reporter';

/** Where reporters may write: each path among their options, and each that the environment gives them. */
function listReporterPaths({ reporter, configFile }: FullConfig): string[] {
  const options = reporter.flatMap(([, options]) => Object.entries(options ?? {})).filter(([name]) => /(dir|folder|file)$/i.test(name));
  const variables = Object.entries(process.env).filter(([name]) => /^PLAYWRIGHT_(HTML_REPORT|\w+_OUTPUT_(DIR|FILE))$/.test(name));
  const resolvePaths = (base: string, entries: [string, unknown][]): string[] =>
    entries.flatMap(([, value]) => (value && typeof value === 'string' ? [resolve(base, value)] : []));
  return [...resolvePaths(dirname(configFile ?? '.'), options), ...resolvePaths('.', variables)];
}

export default class ConfigReporter {
  private allowsReordering = false;

  // Runs after the config has loaded the project's own `.env` files, and before any test file loads.
  constructor() {
    const defaults: Record<string, string> = JSON.parse(process.env.E2E_AI_ENV_DEFAULTS ?? '{}');
    delete process.env.E2E_AI_ENV_DEFAULTS;
    for (const [name, value] of Object.entries(defaults)) process.env[name] ||= value;
  }

  printsToStdio(): boolean {
    return false;
  }

  async preprocess({ config, suite, testRun }: Parameters<NonNullable<Reporter['preprocess']>>[0]): Promise<void> {
    this.allowsReordering = Boolean(testRun?.mode) && (config.workers > 1 || suite.suites.some((project) => testRun.mode(project) === 'parallel'));
  }

  onBegin(config: FullConfig): void {
    const dependencies = config.projects.map(({ name, dependencies, teardown }) => [name, [...dependencies, ...(teardown ? [teardown] : [])]]);
    // Before Playwright 1.52 it is only a flag.
    const failOnFlakyTests = Boolean(config.failOnFlakyTests) || process.argv.includes('--fail-on-flaky-tests');
    const file = process.env.E2E_AI_RESOLVED_CONFIG;
    if (file) writeFileSync(file, JSON.stringify({ dependencies, failOnFlakyTests, allowsReordering: this.allowsReordering, reporterPaths: listReporterPaths(config) }));
  }
}
