// Compiles the package before npm packs it. A clean checkout has no compiler yet, so that is installed first.

import { execSync } from 'node:child_process';
import { copyFileSync, existsSync, rmSync } from 'node:fs';

// `npm pack --json` owns stdout, and passes `--dry-run` to child processes.
const runCommand = (command) => execSync(command, { cwd: '..', stdio: ['ignore', 2, 2], env: { ...process.env, npm_config_dry_run: 'false' } });

if (!existsSync('../node_modules/typescript')) runCommand('npm ci --prefix . --include=dev --no-audit --no-fund');
rmSync('dist', { recursive: true, force: true });
runCommand('node node_modules/typescript/bin/tsc --project npm');
copyFileSync('../LICENSE', 'dist/LICENSE');
