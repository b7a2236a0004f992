// `e2e-ai`. It must load in a project that has no Playwright.

export { defineConfig, getProjectRoot, loadConfig } from './config';
export type * from './types';
export { explore, type Exploration, type ExploreOptions } from './explore';
