// `explore`, as a function.

import { runCommand, type CommandResult } from './binary';

export type Stage = 'analyst' | 'qa-planner' | 'qa-engineer' | 'qa-reviewer' | 'qa-reporter';

/** Each overrides the `explore` section of the config. */
export interface ExploreOptions {
  /** Where the site runs. */
  target?: string;
  /** Runs only the tests that match, such as `@smoke`. */
  grep?: string;
  skip?: Stage[];
  /** The directory to work in, instead of the project's root. */
  cwd?: string;
  resume?: boolean;
  /** Allows replacing the project's Playwright config. */
  force?: boolean;
  open?: boolean;
  /** Also submits forms, which changes the site's data. */
  allowWrites?: boolean;
  /** A file with your own requirements. */
  existingRequirements?: string;
  /** A file with a saved sign-in. */
  storageState?: string;
  maxPages?: number;
  model?: string;
  paths?: { base?: string; requirements?: string; plan?: string; testCases?: string; testScripts?: string; reports?: string };
  verbose?: boolean;
}

export interface Exploration extends CommandResult {
  /** Whether the suite ran, and no test failed. */
  passed: boolean;
  sessionFile: string;
  stages: { name: Stage; state: 'done' | 'skipped' | 'failed' | 'pending' }[];
  /** The requirements, the plan and the reports. */
  documents: string[];
  warnings: string[];
  site: {
    url: string;
    pages: { name: string; route: string; url: string; title: string; tests: { name: string; tags: string[] }[] }[];
    faults: { kind: 'page-error' | 'failed-request' | 'dead-link' | 'broken-page' | 'never-settles' | 'unlabelled-control'; detail: string; page: string }[];
  } | null;
}

/** Runs `e2e-ai explore`. It resolves when a test fails, and rejects when the site could not be explored. */
export async function explore(options: ExploreOptions = {}): Promise<Exploration> {
  const { target, cwd: dir, existingRequirements: requirements, skip, paths, ...others } = options;
  const flags = Object.entries({ ...others, dir, requirements, skip: skip?.join(','), paths: paths && JSON.stringify(paths) })
    .filter(([, value]) => value !== undefined && value !== false && value !== '')
    .map(([name, value]) => `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}${value === true ? '' : `=${value}`}`);
  const result = await runCommand<Exploration>(['explore', ...flags, ...(target ? ['--', target] : [])]);
  if (result.error && !result.site) throw new Error([result.error.message, result.error.hint].filter(Boolean).join('\n'));
  return result;
}
