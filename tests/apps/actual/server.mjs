// Usage: node server.mjs BUILD_DIRECTORY PORT

import { createReadStream, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';

const [buildDirectory, port] = process.argv.slice(2);
const CONTENT_TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm', '.svg': 'image/svg+xml' };

createServer((request, response) => {
  // The real service worker would download the whole build into each new browser context.
  if (request.url === '/sw.js') return response.writeHead(200, { 'content-type': 'text/javascript' }).end();
  const requestedPath = join(buildDirectory, new URL(request.url, 'http://localhost').pathname);
  const path = statSync(requestedPath, { throwIfNoEntry: false })?.isFile() ? requestedPath : join(buildDirectory, 'index.html');
  response.writeHead(200, {
    'content-type': CONTENT_TYPES[extname(path)] ?? 'application/octet-stream',
    // The database worker needs SharedArrayBuffer, which needs cross-origin isolation.
    'cross-origin-opener-policy': 'same-origin',
    'cross-origin-embedder-policy': 'require-corp',
  });
  createReadStream(path).pipe(response);
}).listen(Number(port), '127.0.0.1');
