// A proxy between the browser and a real app, which injects the fault of the test that sent each request.

import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Page content that affects no test. The browser is set to resolve no outside name. */
const DISTRACTORS = {
  script: '<script async src="http://cdn.analytics.test/tag.js"></script>',
  404: '<img alt="" width="1" height="1" src="/missing/promo.png"><script>fetch("/missing/tips")</script>',
  standing: '<script>fetch("/broken/telemetry", { method: "POST" }); setTimeout(() => legacyWidget.start())</script>',
  edit: '',
};

const applyEdits = (text, edits = []) => edits.reduce((text, [from, to]) => text.replaceAll(from, to), text);

function forwardRequest(port, incoming, body) {
  const headers = { ...incoming.headers, 'accept-encoding': 'identity' };
  return new Promise((resolve, reject) => {
    request({ host: '127.0.0.1', port, path: incoming.url, method: incoming.method, headers }, resolve).on('error', reject).end(body);
  });
}

/** `getFault` takes a test's name and the number of its attempt. */
export async function startProxy(getAppPort, getFault) {
  const server = createServer(async (incoming, outgoing) => {
    const [name, attempt] = (incoming.headers['user-agent'] ?? '').split('/');
    const fault = getFault(name, Number(attempt));
    const route = `${incoming.method} ${incoming.url.split('?')[0]}`;
    const routeFault = route.includes('/missing/') ? { status: 404 } : route.includes('/broken/') ? { status: 500 } : fault.routes?.[route];
    const body = await buffer(incoming);
    if (routeFault === 'hang') return;
    if (routeFault === 'drop') return incoming.socket.destroy();
    if (routeFault?.status) return outgoing.writeHead(routeFault.status, { 'content-type': 'text/html', ...routeFault.headers }).end(routeFault.body ?? '');
    const upstream = await forwardRequest(getAppPort(), incoming, body).catch(() => undefined);
    if (!upstream) return incoming.socket.destroy();
    let content = await buffer(upstream);
    const type = upstream.headers['content-type'] ?? '';
    if (/html|json/.test(type)) {
      const extra = (fault.distractors ?? []).map((distractor) => DISTRACTORS[distractor]).join('') + (fault.add ?? '');
      content = applyEdits(applyEdits(String(content), routeFault?.edits), type.includes('html') ? [...(fault.html ?? []), ['</body>', `${extra}</body>`]] : []);
    }
    const { 'content-length': _length, 'transfer-encoding': _encoding, ...headers } = upstream.headers;
    setTimeout(() => outgoing.writeHead(upstream.statusCode, headers).end(content), routeFault?.delay ?? 0);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return server;
}
