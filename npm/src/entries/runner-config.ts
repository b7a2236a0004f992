// Extends the project's Playwright config for one run.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import * as path from 'node:path';
import type { PlaywrightTestConfig as Config, ReporterDescription } from '@playwright/test';
import { loadFileMatcher } from '../driver/playwright-internals';
import { createCapturePolicy, type CaptureSettings } from './capture';

interface RunOptions {
  /** Absolute paths of tests that must run even if the config does not list them. */
  files: string[];
  /** Whether the config's own tests run too, in all of its projects. */
  withSuite: boolean;
  browser: string;
  /** Overrides the config's own. */
  baseURL: string | null;
  /** Applies when nothing else gives one. */
  fallbackURL: string | null;
  outputDir: string;
  reportFile: string;
  /** The modules of e2e-ai's own reporters. */
  reporters: string[];
  /** The path of Playwright's `cli.js`. */
  cli: string;
  /** Whether the command line has `--project`. */
  selectsProjects: boolean;
  /** The variables that e2e-ai sets for tests, which a `webServer` must not inherit. */
  testOnlyVariables: string[];
  capture: CaptureSettings;
  /** A run for e2e-ai's own use, which omits the user's reporters and records only a trace. */
  isInternal: boolean;
  /** An internal run that verifies a change, so it keeps the project's timeouts and compares its snapshots. */
  isVerification: boolean;
  /** For tests of a site that is running already: fields that replace the config's own. */
  configOverrides: Config | null;
}

type Project = NonNullable<Config['projects']>[number];
type WebServer = Exclude<NonNullable<Config['webServer']>, unknown[]>;

const DEFAULT_MATCH = /\.(spec|test|e2e)\.[cm]?[jt]sx?$/;
const INTERNAL_ACTION_TIMEOUT_MS = 10_000;
const INTERNAL_CAPTURE: Config['use'] = { trace: { mode: 'on', screenshots: false, sources: false }, screenshot: 'off', video: 'off' };

function createExactPattern(files: string[]): RegExp {
  return new RegExp(`^(?:${files.map((file) => file.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')).join('|')})$`);
}

function isInside(directory: string, file: string): boolean {
  return !path.relative(directory, file).startsWith('..');
}

function findCommonDirectory(files: string[]): string {
  return files.reduce((directory, file) => {
    while (!isInside(directory, file)) directory = path.dirname(directory);
    return directory;
  }, path.dirname(files[0] ?? ''));
}

/** Applies `transform` to the top-level web servers and to each project's. */
function mapWebServers(config: Config, transform: (server: WebServer) => WebServer): Config {
  const mapOwner = <Owner extends Pick<Config, 'webServer'>>(owner: Owner): Owner => {
    const { webServer } = owner;
    return webServer ? { ...owner, webServer: Array.isArray(webServer) ? webServer.map(transform) : transform(webServer) } : owner;
  };
  return { ...mapOwner(config), ...(config.projects && { projects: config.projects.map(mapOwner) }) };
}

export function extendConfig(projectConfig: Config, directory: string): Config {
  const run: RunOptions = JSON.parse(readFileSync(process.env.E2E_AI_RUN_OPTIONS ?? '', 'utf8'));
  // The defaults are set later, and a server that inherited them would ignore its own `.env.test`.
  // Node omits a variable whose value is undefined.
  const serverEnv = Object.fromEntries(run.testOnlyVariables.map((name) => [name, (name === 'NODE_COMPILE_CACHE' ? undefined : process.env[name]) as string]));
  const user = mapWebServers({ ...projectConfig, ...run.configOverrides }, (server) => ({
    ...server,
    ...(run.configOverrides && { reuseExistingServer: true }),
    env: { ...serverEnv, ...server.env },
  }));
  const requireFromCli = createRequire(run.cli);
  const createMatcher = loadFileMatcher(requireFromCli);
  const declared: Project[] = user.projects?.length ? user.projects : [{ name: user.name ?? '' }];
  const supportNames = new Set(declared.flatMap((project) => [...(project.dependencies ?? []), project.teardown]));
  const isSupport = (project: Project): boolean => project.name !== undefined && supportNames.has(project.name);
  const getBrowserName = (project: Project): string => {
    const use = { ...user.use, ...project.use };
    return use.browserName ?? use.defaultBrowserType ?? 'chromium';
  };
  const matchesFile = (project: Project, file: string): boolean =>
    isInside(path.resolve(directory, project.testDir ?? user.testDir ?? '.'), file) &&
    createMatcher(project.testMatch ?? user.testMatch ?? DEFAULT_MATCH)(file) &&
    !createMatcher(project.testIgnore ?? user.testIgnore ?? [])(file);

  // The project for a test that none lists: an ordinary one, on the configured browser.
  const rankProject = (project: Project): number =>
    (isSupport(project) ? 8 : 0) + (project.default === false ? 4 : 0) + (getBrowserName(project) === run.browser ? 0 : 2) + (project.testMatch || project.grep ? 1 : 0);
  const preferred = [...declared].sort((a, b) => rankProject(a) - rankProject(b));
  const findOwner = (file: string): Project | undefined =>
    preferred.find((project) => matchesFile(project, file) && (run.withSuite || !(project.grep || isSupport(project))));
  const owners = new Map(run.files.map((file) => [file, findOwner(file)]));
  const listFiles = (project?: Project): string[] => run.files.filter((file) => owners.get(file) === project);

  const narrowProject = (project: Project): Project => ({
    ...project,
    default: true,
    testMatch: createExactPattern(listFiles(project)),
    // An internal run's files are git-ignored, and Playwright skips those unless it is given a directory.
    ...(run.isInternal && !run.isVerification ? { testDir: findCommonDirectory(listFiles(project)), respectGitIgnore: false } : {}),
  });
  const hasFiles = (project: Project): boolean => listFiles(project).length > 0;
  // Playwright omits a project with `default: false`. Only the requested files may override that.
  const isOmitted = (project: Project): boolean => project.default === false && !run.selectsProjects && !isSupport(project);
  const projects = run.withSuite
    ? declared.map((project) => (hasFiles(project) && isOmitted(project) ? narrowProject(project) : project))
    : declared.filter(hasFiles).map(narrowProject);
  const unmatchedFiles = listFiles(undefined);
  if (unmatchedFiles.length) {
    projects.push({ ...preferred[0], default: true, testDir: findCommonDirectory(unmatchedFiles), testMatch: createExactPattern(unmatchedFiles), testIgnore: [], grep: /.*/, grepInvert: [] });
  }
  // The list grows during iteration, which adds transitive dependencies.
  for (const project of projects) {
    const dependencies = declared.filter((other) => other.name && (project.dependencies?.includes(other.name) || project.teardown === other.name));
    projects.push(...dependencies.filter((other) => !projects.includes(other)));
  }

  const hasImplicitBaseURL = (project: Project): boolean =>
    servesPort(user) || servesPort(project) || Boolean(process.env.PLAYWRIGHT_TEST_BASE_URL) || run.testOnlyVariables.includes('PLAYWRIGHT_TEST_BASE_URL');
  const buildCaptureOptions = run.isInternal ? () => INTERNAL_CAPTURE : createCapturePolicy(run.capture, requireFromCli('playwright/test'));
  const buildUseOptions = (project: Project): Project['use'] => {
    const use = { ...user.use, ...project.use };
    const baseURL = project.use?.baseURL ?? run.baseURL ?? use.baseURL ?? (hasImplicitBaseURL(project) ? undefined : run.fallbackURL);
    const actionTimeout = use.actionTimeout || (run.isInternal && !run.isVerification ? INTERNAL_ACTION_TIMEOUT_MS : 0);
    return { ...use, ...buildCaptureOptions(use), actionTimeout, ...(baseURL ? { baseURL } : {}) };
  };
  const userReporters: ReporterDescription[] = typeof user.reporter === 'string' ? [[user.reporter]] : (user.reporter ?? [['list']]);
  return {
    ...user,
    ...(run.isInternal ? { maxFailures: 0, ...(run.isVerification ? { updateSnapshots: 'none' } : { ignoreSnapshots: true }) } : {}),
    testMatch: user.testMatch ?? DEFAULT_MATCH,
    preserveOutput: 'always',
    outputDir: run.outputDir,
    reporter: [...(run.isInternal ? [] : userReporters), ...run.reporters.map((file): ReporterDescription => [file]), ['json', { outputFile: run.reportFile }]],
    projects: projects.map((project) => ({
      ...project,
      ...(run.isInternal ? { retries: 0, repeatEach: 1 } : {}),
      outputDir: run.outputDir,
      use: buildUseOptions(project),
    })),
  };
}

/** A `webServer.port` gives Playwright a base URL by itself. */
function servesPort({ webServer }: Pick<Config, 'webServer'>): boolean {
  return !Array.isArray(webServer) && webServer?.port !== undefined;
}
