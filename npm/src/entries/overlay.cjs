// Makes Node read patched sources instead of the project's own, so that a patch is verified before any file is written.
// It is preloaded with `--require`, which is why it is not TypeScript.

const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { fileURLToPath } = require('node:url');

const { readFileSync } = fs;
/** @type {Map<unknown, string>} The real path of each patched file, and the path of its patched copy. */
const overlayPaths = new Map(JSON.parse(readFileSync(`${__dirname}/overlay.json`, 'utf8')));

fs.readFileSync = /** @type {typeof readFileSync} */ (
  (/** @type {import('node:fs').PathOrFileDescriptor} */ file, /** @type {BufferEncoding} */ options) =>
    readFileSync(overlayPaths.get(file instanceof URL ? fileURLToPath(file) : file) ?? file, options)
);
syncBuiltinESMExports();
