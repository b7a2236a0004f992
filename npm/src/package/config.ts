// `e2e-ai/config`

import { throwIfError, runCommand, runCommandSync } from './binary';
import type { E2eAiConfig, ResolvedConfig } from './types';

export type { E2eAiConfig, ResolvedConfig };

/** Types the default export of `.e2e-ai/config.ts`. */
export function defineConfig(config: E2eAiConfig): E2eAiConfig {
  return config;
}

/** The config of the project that `cwd` is in, with the defaults and the environment applied. */
export async function loadConfig(cwd?: string): Promise<ResolvedConfig> {
  return throwIfError(await runCommand<{ config: ResolvedConfig }>(['config'], { cwd, quiet: true })).config;
}

/** The nearest directory with `.e2e-ai`, else with a `package.json`, else `cwd`. */
export function getProjectRoot(cwd?: string): string {
  return throwIfError(runCommandSync<{ root: string }>(['config', '--root'], cwd)).root;
}
