// Serves each case as it is in RELEASE. /release switches to the later one, and /sent lists what was posted.

import { createServer } from 'node:http';
import { cases } from './cases.mjs';
import { flows } from './flows.mjs';
import { kinds } from './kinds.mjs';

const SCRIPT = `async function send(path, order) {
  if (path) await fetch(path.split('?')[0], { method: 'POST', headers: { 'x-fail': path.endsWith('?fail') }, body: JSON.stringify({ order }) });
  document.querySelector('output').textContent = 'Done';
}`;
let release = process.env.RELEASE ?? 'before';
const postedPaths = [];

const server = createServer((request, response) => {
  const page = [...cases, ...kinds, ...flows].find(({ path }) => path === request.url)?.[release];
  if (request.method === 'POST') postedPaths.push(request.url);
  if (request.url === '/release') [release, postedPaths.length] = ['after', 0];
  response.writeHead(request.headers['x-fail'] === 'true' || request.url.endsWith('?fail') ? 500 : 200, { 'content-type': 'text/html; charset=utf-8' });
  response.end(page ? `<!doctype html><script>${SCRIPT}</script><main>${page}</main><output></output>` : postedPaths.join('\n'));
}).listen(Number(process.env.PORT), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
