// A Playwright project on disk that e2e-ai runs in, with snapshots to restore it from.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';

export const checkout = resolve(import.meta.dirname, '../../..');

export function replaceDirectory(source, destination) {
  rmSync(destination, { recursive: true, force: true });
  cpSync(source, destination, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
}

export class Project {
  constructor(binary, root, env = {}) {
    Object.assign(this, { binary: resolve(binary), root, env });
  }

  /** Replaces the directory with an empty project. `config` is e2e-ai's. */
  create(config = {}) {
    rmSync(this.root, { recursive: true, force: true });
    this.writeFile('package.json', '{}');
    this.writeFile('.e2e-ai/config.ts', `export default ${JSON.stringify({ ...config, playwright: { video: false } })};`);
    symlinkSync(join(checkout, 'node_modules'), join(this.root, 'node_modules'));
  }

  writePlaywrightConfig(options) {
    this.writeFile('playwright.config.ts', `export default ${JSON.stringify({ testDir: 'tests', workers: 2, timeout: 90_000, ...options }, null, 2)};\n`);
  }

  readFile(path) {
    return readFileSync(join(this.root, path), 'utf8');
  }

  writeFile(path, content) {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), content);
  }

  /** Returns the command's JSON report, with its wall time as `seconds`. */
  async runCommand(...args) {
    const startTime = performance.now();
    const child = spawn(this.binary, [...args, '--json', '--provider', 'builtin'], { cwd: this.root, env: { ...process.env, CI: undefined, ...this.env } });
    const [stdout, stderr, [exitCode]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    if (!stdout) throw new Error(`e2e-ai ${args[0]} printed no report:\n${stderr}`);
    const report = JSON.parse(stdout);
    // Exit codes 1 and 3 are failed tests and proposals, which callers score.
    if (![0, 1, 3].includes(exitCode)) throw new Error(`e2e-ai ${args[0]} exited with ${exitCode}: ${report.error?.message}`);
    return { ...report, seconds: (performance.now() - startTime) / 1000 };
  }

  /** Returns one result for each test. */
  async runTests(...args) {
    const { nodes = [] } = await this.runCommand('test', ...args);
    return nodes.flatMap((node) => node.details?.tests ?? []);
  }
}
