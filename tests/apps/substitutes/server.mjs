// Serves each page of pages.mjs as it was before a release. /release switches to the later one.
// /writes lists the writes, WebSocket messages and deleting GETs since then.

import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { pages, serviceWorker } from './pages.mjs';

const CLIENT_SCRIPT = `
const show = (message = 'Done') => (document.querySelector('output').textContent = message);
const post = (path, data = {}) => fetch(path, { method: 'POST', body: JSON.stringify(data) }).catch(() => {});`;
const RESOURCES = {
  '/rules.json': ['application/speculationrules+json', '{ "prefetch": [{ "where": { "href_matches": "/items/*" }, "eagerness": "moderate" }] }'],
  '/socket-worker.js': ['text/javascript', `const socket = new WebSocket('/socket'); socket.onopen = () => (socket.send(JSON.stringify([location.search.slice(1)])), postMessage(0));`],
};
let isReleased = false;
const writes = [];
const loadCounts = new Map();

function renderPage(pathname) {
  const loadCount = (loadCounts.get(pathname) ?? 0) + 1;
  loadCounts.set(pathname, loadCount);
  const content = pages[pathname.slice(1)]?.(isReleased, loadCount);
  return `<!doctype html><meta charset="utf-8"><script>${CLIENT_SCRIPT}</script><main>${content ?? ''}</main><output>${content ? '' : 'Done'}</output>`;
}

const server = createServer(async (request, response) => {
  const { pathname } = new URL(request.url, 'http://127.0.0.1');
  const body = await text(request);
  if (request.method !== 'GET' || pathname.includes('wrong')) writes.push(`${request.method} ${request.url} ${body}`);
  if (pathname === '/release') {
    [isReleased, writes.length] = [true, 0];
    loadCounts.clear();
  }
  if (pathname in RESOURCES) return response.writeHead(200, { 'content-type': RESOURCES[pathname][0] }).end(RESOURCES[pathname][1]);
  if (pathname === '/prefetch') response.setHeader('speculation-rules', '"/rules.json"');
  const isScript = pathname === '/worker.js';
  response.writeHead(200, { 'content-type': isScript ? 'text/javascript' : 'text/html; charset=utf-8' });
  response.end(isScript ? serviceWorker : pathname === '/writes' ? writes.join('\n') : renderPage(pathname));
});

server.on('upgrade', (request, socket) => {
  const accept = createHash('sha1').update(`${request.headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  // Each chunk is one masked frame of under 126 bytes.
  socket.on('data', (frame) => frame[0] === 0x81 && writes.push(`SEND ${frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)])}`));
  socket.on('error', () => {});
});

server.listen(Number(process.env.PORT), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
