// Lays out the package that carries the executable for one platform, ready for `npm pack` or `npm publish`, and prints
// its name. With no paths, it only prints the name.
//
//   node npm/platform.mjs [--target TRIPLE] [EXECUTABLE OUTPUT_DIRECTORY]

import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';

const ARCHITECTURES = { aarch64: 'arm64', x86_64: 'x64' };
const PLATFORMS = { darwin: 'darwin', linux: 'linux', windows: 'win32' };

const { values, positionals } = parseArgs({ options: { target: { type: 'string' } }, allowPositionals: true });
const [binary, outputDirectory] = positionals;
const [processor, , system] = values.target?.split('-') ?? [];
const { platform, arch } = values.target ? { platform: PLATFORMS[system], arch: ARCHITECTURES[processor] } : process;

const { version, license, optionalDependencies } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));
const name = `@e2e-ai/${platform}-${arch}`;
if (!optionalDependencies[name]) {
  throw new Error(`The target ${values.target ?? name} has no package. The packages are ${Object.keys(optionalDependencies).join(', ')}.`);
}

if (binary) {
  if (!outputDirectory) throw new Error('Give the output directory after the executable.');
  const manifest = { name, version, license, description: `The e2e-ai executable for ${platform} on ${arch}`, os: [platform], cpu: [arch], preferUnplugged: true };
  mkdirSync(join(outputDirectory, 'bin'), { recursive: true });
  writeFileSync(join(outputDirectory, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
  copyFileSync(new URL('../LICENSE', import.meta.url), join(outputDirectory, 'LICENSE'));
  // The audio executable is found beside the main one, if it was built.
  for (const file of [binary, binary.replace(/e2e-ai(?=(\.exe)?$)/, 'e2e-ai-audio')].filter((file) => file === binary || existsSync(file))) {
    copyFileSync(file, join(outputDirectory, 'bin', basename(file)));
  }
}
console.log(name);
