// Compares a project's ast-scan.json with the TypeScript compiler and react-docgen.
//
//   npm install --prefix TOOLS typescript@5 react-docgen
//   node tests/benchmarks/scan-accuracy.mjs TOOLS PROJECT... [--list]
//
// Scan each PROJECT first. --list prints every disagreement.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

const [tools, ...projects] = process.argv.slice(2).filter((argument) => argument !== '--list');
const require = createRequire(path.resolve(tools, 'index.js'));
const ts = require('typescript');
const docgen = await import(pathToFileURL(require.resolve('react-docgen')));

function collectSpecifiers(node, specifiers = new Set()) {
  const isLoad =
    ts.isCallExpression(node) &&
    (node.expression.kind === ts.SyntaxKind.ImportKeyword || node.expression.escapedText === 'require');
  const specifierNode =
    node.moduleSpecifier ??
    (isLoad ? node.arguments[0] : undefined) ??
    (ts.isImportTypeNode(node) ? node.argument.literal : undefined) ??
    (ts.isExternalModuleReference(node) ? node.expression : undefined);
  if (specifierNode && ts.isStringLiteralLike(specifierNode)) specifiers.add(specifierNode.text);
  ts.forEachChild(node, (child) => void collectSpecifiers(child, specifiers));
  return specifiers;
}

const configs = new Map();
function getCompilerOptions(file) {
  const config = ts.findConfigFile(path.dirname(file), ts.sys.fileExists);
  if (!configs.has(config)) {
    const host = { ...ts.sys, readDirectory: () => [], onUnRecoverableConfigFileDiagnostic() {} };
    const projectOptions = config && ts.getParsedCommandLineOfConfigFile(config, {}, host)?.options;
    configs.set(config, { ...projectOptions, allowJs: true, moduleResolution: ts.ModuleResolutionKind.Bundler });
  }
  return configs.get(config);
}

// The format lists a default export under its own name too.
function listExports(source) {
  const symbols = [...(source.symbol?.exports?.values() ?? [])];
  return symbols.flatMap(({ name, declarations }) => {
    if (name === '__export') return [];
    if (name !== 'default' && name !== 'export=') return [name];
    const nameNode = declarations[0].propertyName ?? declarations[0].name ?? declarations[0].expression ?? declarations[0].right;
    const isLocal = nameNode && ts.isIdentifier(nameNode) && !declarations[0].parent?.parent?.moduleSpecifier;
    return isLocal ? ['default', nameNode.text] : ['default'];
  });
}

// The exported components that react-docgen finds in a file, by the top-level name that holds each.
function listComponents(file) {
  const names = [];
  const recordComponent = (_, definition) => {
    const declaration = definition.find(
      (node) => (node.isVariableDeclarator() || node.isDeclaration()) && node.node.id && node.getFunctionParent() === null,
    );
    names.push(declaration?.node.id.name ?? 'default');
  };
  const resolver = new docgen.builtinResolvers.FindExportedDefinitionsResolver();
  try {
    const importer = docgen.builtinImporters.ignoreImporter;
    docgen.parse(readFileSync(file, 'utf8'), { filename: file, resolver, importer, handlers: [recordComponent], babelOptions: { babelrc: false, configFile: false } });
  } catch {
    // It throws for a file with no component.
  }
  return names;
}

const totals = {};
function compareResults(measure, project, actual, expected) {
  const total = (totals[measure] ??= { both: 0, onlyOurs: 0, onlyTheirs: 0 });
  const countItem = (side, item) => {
    total[side] += 1;
    if (process.argv.includes('--list') && side !== 'both') console.log(measure, side, project, item);
  };
  const [actualSet, expectedSet] = [new Set(actual), new Set(expected)];
  for (const item of actualSet) countItem(expectedSet.has(item) ? 'both' : 'onlyOurs', item);
  for (const item of expectedSet) if (!actualSet.has(item)) countItem('onlyTheirs', item);
}

for (const project of projects) {
  const scan = JSON.parse(readFileSync(path.join(project, '.e2e-ai/ast-scan.json'), 'utf8'));
  const toAbsolutePath = (file) => path.resolve(project, file);
  const program = ts.createProgram(scan.files.map((file) => toAbsolutePath(file.path)), { allowJs: true, noResolve: true, noLib: true, types: [] });
  program.getTypeChecker(); // Binds each file to its symbol.
  const expected = { edges: [], targets: [], exports: [], components: [] };
  const resolvable = new Set();
  for (const { path: file } of scan.files) {
    const source = program.getSourceFile(toAbsolutePath(file));
    for (const specifier of collectSpecifiers(source)) {
      expected.edges.push(`${file} ${specifier}`);
      const { resolvedModule } = ts.resolveModuleName(specifier, toAbsolutePath(file), getCompilerOptions(toAbsolutePath(file)), ts.sys);
      if (resolvedModule && !resolvedModule.resolvedFileName.includes('node_modules')) {
        resolvable.add(`${file} ${specifier}`);
        expected.targets.push(`${file} ${specifier} ${path.resolve(resolvedModule.resolvedFileName)}`);
      }
    }
    expected.exports.push(...listExports(source).map((name) => `${file} ${name}`));
    expected.components.push(...listComponents(toAbsolutePath(file)).map((name) => `${file} ${name}`));
  }
  const formatEdge = ({ from, to }) => `${from} ${to}`;
  const targets = scan.dependencies.filter((it) => it.resolved && resolvable.has(formatEdge(it)));
  const components = scan.components.filter((it) => it.isExported || expected.components.includes(`${it.filePath} ${it.name}`));
  compareResults('edges', project, scan.dependencies.map(formatEdge), expected.edges);
  compareResults('targets', project, targets.map((it) => `${formatEdge(it)} ${toAbsolutePath(it.resolved)}`), expected.targets);
  compareResults('exports', project, scan.files.flatMap((file) => file.exports.map((name) => `${file.path} ${name}`)), expected.exports);
  compareResults('components', project, components.map((it) => `${it.filePath} ${it.name}`), expected.components);
}

const formatPercent = (part, rest) => ((100 * part) / (part + rest)).toFixed(2);
for (const total of Object.values(totals)) {
  Object.assign(total, { precision: formatPercent(total.both, total.onlyOurs), recall: formatPercent(total.both, total.onlyTheirs) });
}
console.table(totals);
