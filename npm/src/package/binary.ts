// Finds and runs the e2e-ai executable. Nothing is ever downloaded.

import { spawn, spawnSync } from 'node:child_process';
import { realpathSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import * as path from 'node:path';
import { text } from 'node:stream/consumers';

const EXECUTABLE_NAME = process.platform === 'win32' ? 'e2e-ai.exe' : 'e2e-ai';
const PLATFORM_PACKAGE = `@e2e-ai/${process.platform}-${process.arch}`;
/** Set for what a launcher starts from the PATH, which may be another package manager's shim for a launcher. */
const TRIED_PATHS_VARIABLE = 'E2E_AI_TRIED';
const ENVIRONMENT_ERROR_EXIT_CODE = 4;

function findInPackage(): string | undefined {
  try {
    return require.resolve(`${PLATFORM_PACKAGE}/bin/${EXECUTABLE_NAME}`);
  } catch {
    return undefined;
  }
}

function findOnPath(triedPaths: string[]): string | undefined {
  const isExecutable = (file: string): boolean => {
    try {
      const isLauncher = file.includes(path.join('node_modules', '.bin')) || realpathSync(file).endsWith('.js');
      return statSync(file).isFile() && !isLauncher && !triedPaths.includes(file);
    } catch {
      return false;
    }
  };
  const directories = (process.env.PATH ?? '').split(path.delimiter).filter((directory) => path.isAbsolute(directory));
  return directories.map((directory) => path.join(directory, EXECUTABLE_NAME)).find(isExecutable);
}

/** The executable, and the environment to start it in. */
export function findBinary(): { file: string; env: NodeJS.ProcessEnv } {
  const configuredPath = process.env.E2E_AI_BINARY || findInPackage();
  if (configuredPath) return { file: configuredPath, env: process.env };
  // Only a shim that became this process, or started it, counts: a descendant of the real program starts afresh.
  const [launcherPid, ...earlierPaths] = process.env[TRIED_PATHS_VARIABLE]?.split(path.delimiter) ?? [];
  const triedPaths = launcherPid === String(process.ppid) ? earlierPaths : [];
  const file = findOnPath(triedPaths);
  if (file) return { file, env: { ...process.env, [TRIED_PATHS_VARIABLE]: [process.pid, ...triedPaths, file].join(path.delimiter) } };
  throw new Error(
    `the e2e-ai executable is neither in ${PLATFORM_PACKAGE} nor on the PATH\n` +
      '  hint: Install e2e-ai with its optional dependencies, or build it with `cargo install`, or set E2E_AI_BINARY.',
  );
}

function exitWithError(error: Error): never {
  console.error(`error: ${error.message}`);
  process.exit(ENVIRONMENT_ERROR_EXIT_CODE);
}

/** Runs the executable with this process's streams, forwards signals to it, and exits with its exit code. */
export function launchExecutable(args: string[]): void {
  try {
    const { file, env } = findBinary();
    const child = spawn(file, args, { env, stdio: 'inherit' });
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
    child.on('error', exitWithError);
    child.on('exit', (code, signal) => process.exit(code ?? 128 + constants.signals[signal!]));
  } catch (error) {
    exitWithError(error as Error);
  }
}

/** What every command prints with `--json`, besides its own fields. */
export interface CommandResult {
  ok: boolean;
  error?: { fault: string; message: string; hint?: string };
}

function parseResult<T>(stdout: string, args: string[]): T & CommandResult {
  if (!stdout.startsWith('{')) throw new Error(`\`e2e-ai ${args[0]}\` ended with no result`);
  return JSON.parse(stdout);
}

/** Runs a command with `--json`. It resolves also when the command fails: see `ok`, or `throwIfError`. */
export async function runCommand<T>(args: string[], { cwd, quiet }: { cwd?: string; quiet?: boolean } = {}): Promise<T & CommandResult> {
  const { file, env } = findBinary();
  const child = spawn(file, ['--json', ...args], { cwd, env, stdio: ['ignore', 'pipe', quiet ? 'ignore' : 'inherit'] });
  const [stdout] = await Promise.all([text(child.stdout), new Promise((resolve, reject) => child.on('close', resolve).on('error', reject))]);
  return parseResult(stdout, args);
}

export function runCommandSync<T>(args: string[], cwd?: string): T & CommandResult {
  const { file, env } = findBinary();
  const { stdout, error } = spawnSync(file, ['--json', ...args], { cwd, env, encoding: 'utf8' });
  if (error) throw error;
  return parseResult(stdout, args);
}

export function throwIfError<T extends CommandResult>(result: T): T {
  if (result.error) throw new Error([result.error.message, result.error.hint].filter(Boolean).join('\n'));
  return result;
}
