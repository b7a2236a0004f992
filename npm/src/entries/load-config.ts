// Runs a config that needs Node, and writes what it exports as JSON. Node strips the types.

import { readFileSync, writeFileSync } from 'node:fs';
import { registerHooks, type LoadHookSync, type ResolveHookSync } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';

/** One of the project's own scripts. */
interface Module {
  /** Set for a file with ESM syntax, which is a module whatever its package.json says. */
  format: 'module' | 'module-typescript' | null;
  /** Absolute paths by specifier, with extensions and path aliases resolved. */
  imports: Record<string, string>;
}

interface Task {
  entry: string;
  result: string;
  modules: Record<string, Module>;
}

// The config must load whether or not the npm package is installed.
const PACKAGE_STUB = 'data:text/javascript,export const defineConfig = (config) => config;';

const task: Task = JSON.parse(readFileSync(process.argv[2] ?? '', 'utf8'));

function findModule(url: string | undefined): Module | undefined {
  return url?.startsWith('file:') ? task.modules[fileURLToPath(url)] : undefined;
}

const resolve: ResolveHookSync = (specifier, context, next) => {
  const isImport = [...context.conditions].includes('import');
  if (isImport && (specifier === 'e2e-ai' || specifier === 'e2e-ai/config')) return { url: PACKAGE_STUB, shortCircuit: true };
  const imports = findModule(context.parentURL)?.imports ?? {};
  const path = Object.hasOwn(imports, specifier) ? imports[specifier] : undefined;
  const resolved = path ? { url: pathToFileURL(path).href, shortCircuit: true } : next(specifier, context);
  // TypeScript allows a JSON import without the attribute that Node requires.
  return isImport && resolved.url.endsWith('.json') ? { ...resolved, importAttributes: { type: 'json' } } : resolved;
};

const load: LoadHookSync = (url, context, next) => {
  const format = findModule(url)?.format;
  return format ? { format, source: readFileSync(new URL(url), 'utf8'), shortCircuit: true } : next(url, context);
};

async function evaluateConfig(): Promise<object> {
  const entry = pathToFileURL(task.entry).href;
  try {
    const exported: { default?: unknown } = await import(entry);
    return { config: await exported.default };
  } catch (thrown) {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    return { error: error.message, line: Number.parseInt(error.stack?.split(`${entry}:`)[1] ?? '', 10) };
  }
}

registerHooks({ resolve, load });
void evaluateConfig().then((result) => {
  writeFileSync(task.result, JSON.stringify(result, (_key, value: unknown) => (value instanceof RegExp ? value.source : value)));
  // The config may have left timers or connections open.
  process.exit(0);
});
