// The shop's server. Any email signs in with the password open-sesame-42. Each session has its own basket.

import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { PRICES, renderBasketPage, renderProductsPage, renderSignInPage, renderThanksPage } from './pages.mjs';

/** @typedef {{ basket: string[], hasCoupon: boolean }} Session */
/** @typedef {{ status?: number, html?: string, json?: object, location?: string, cookie?: string }} Reply */

/** @type {Map<string, Session>} */
const sessions = new Map();

/** @param {Session} session */
function computeTotal(session) {
  const sum = session.basket.reduce((sum, name) => sum + (PRICES[name] ?? 0), 0);
  return session.hasCoupon ? sum * 0.9 : sum;
}

/**
 * @param {string} route
 * @param {URLSearchParams} form
 * @param {Session | undefined} session
 * @returns {Reply}
 */
function handleRoute(route, form, session) {
  if (route === 'GET /') return { html: renderSignInPage('') };
  if (route === 'POST /') {
    if (form.get('password') !== 'open-sesame-42') return { status: 401, html: renderSignInPage('That password is not right.') };
    const id = randomUUID();
    sessions.set(id, { basket: [], hasCoupon: false });
    return { location: '/products', cookie: `session=${id}; HttpOnly` };
  }
  if (!session) return { location: '/' };
  switch (route) {
    case 'GET /products':
      return { html: renderProductsPage() };
    case 'GET /basket':
      return { html: renderBasketPage(session.basket, computeTotal(session)) };
    case 'GET /thanks':
      return { html: renderThanksPage() };
    case 'POST /api/basket':
      session.basket.push(...Object.keys(PRICES).filter((name) => name === form.get('product')));
      return { json: { message: `${form.get('product')} is in your basket` } };
    case 'POST /api/coupon':
      session.hasCoupon = form.get('code') === 'SAVE10';
      return { json: { message: session.hasCoupon ? 'Coupon applied' : 'There is no such coupon', total: computeTotal(session) } };
    case 'POST /orders':
      session.basket = [];
      return { location: '/thanks' };
    default:
      return { status: 404, html: 'Not found' };
  }
}

const server = createServer(async (request, response) => {
  const session = sessions.get(request.headers.cookie?.match(/session=([\w-]+)/)?.[1] ?? '');
  const reply = handleRoute(`${request.method} ${request.url?.split('?')[0]}`, new URLSearchParams(await text(request)), session);
  response.writeHead(reply.status ?? (reply.location ? 303 : 200), {
    'content-type': reply.json ? 'application/json' : 'text/html; charset=utf-8',
    ...(reply.location && { location: reply.location }),
    ...(reply.cookie && { 'set-cookie': reply.cookie }),
  });
  response.end(reply.json ? JSON.stringify(reply.json) : reply.html);
});

server.listen(Number(process.env.PORT ?? 4317), '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`);
});
