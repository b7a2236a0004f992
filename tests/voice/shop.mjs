// A small app to narrate. Each page tells the server where its elements are on the screen, so that xdotool can click them.

import http from 'node:http';

const PAGES = {
  '/': `<h1>Shop</h1>
    <p><button id="mug" onclick="add(50)">Add mug</button> <button id="teapot" onclick="add(30)">Add teapot</button></p>
    <p><label>Coupon <input id="coupon"></label> <button id="apply" onclick="redeem()">Apply</button></p>
    <dl><dt>Subtotal</dt><dd class="subtotal">$0.00</dd><dt>Total</dt><dd class="total">$0.00</dd></dl>
    <p role="status"></p>
    <p><a id="account" href="/account">Account</a> <a id="orders" href="/orders">Orders</a> <a id="admin" href="/admin">Admin</a></p>
    <script>
      let sum = 0, factor = 1;
      const show = (selector, text) => (document.querySelector(selector).textContent = text);
      const add = (price) => { sum += price; show('.subtotal', '$' + sum.toFixed(2)); show('.total', '$' + (sum * factor).toFixed(2)); };
      const redeem = () => { factor = coupon.value ? 0.9 : 1; add(0); show('[role=status]', 'Discount applied'); };
    </script>`,
  '/account': `<h1>Create account</h1>
    <p><label>Full name <input id="who"></label></p>
    <p><label>Email <input id="email"></label></p>
    <p><label>Password <input id="password" type="password"></label></p>
    <p><label><input id="terms" type="checkbox"> I accept the terms</label></p>
    <p><label><input id="news" type="checkbox"> Newsletter</label></p>
    <p><button id="join" onclick="document.cookie = 'user=1'; note.textContent = 'Welcome, ' + who.value">Sign up</button></p>
    <p role="status" id="note"></p>`,
  '/admin': `<h1>Admin</h1>
    <p><label>Door code <input id="door" type="password"></label> <label>Room <input id="room"></label></p>
    <p><button id="purge" onclick="confirm('Purge?') && fetch('/orders', { method: 'DELETE' })">Purge</button></p>`,
  '/orders': `<h1>Orders</h1>
    <p><input id="search" placeholder="Search orders"></p>
    <table>${['Alpha', 'Beta'].map((name) => `<tr><td>${name}</td><td><button id="${name}" onclick="note.textContent = 'Editing ${name}'">Edit</button></td></tr>`).join('')}</table>
    <div id="icon" style="width: 30px; height: 30px; background: grey" onclick="note.textContent = 'Starred'"></div>
    <p><label><input id="express" type="radio" name="speed"> Express</label></p>
    <p><button id="save" onclick="note.textContent = 'Order saved'">Save</button></p>
    <p role="status" id="note"></p>`,
};

const POSITION_SCRIPT = `<script>
  setInterval(() => {
    const centre = ({ x, y, width, height }) => [screenX + (outerWidth - innerWidth) / 2 + x + width / 2, screenY + outerHeight - innerHeight + y + height / 2 - 2];
    const places = [...document.querySelectorAll('[id]')].map((element) => [element.id, centre(element.getBoundingClientRect())]);
    if (document.querySelector('x-pw-glass')) navigator.sendBeacon('/places', JSON.stringify({ cookie: document.cookie, ...Object.fromEntries(places) }));
  }, 150);
</script>`;

export async function startShop() {
  const shop = { positions: {}, writeCount: 0 };
  const server = http.createServer(async (request, response) => {
    const body = (await request.toArray()).join('');
    if (request.url === '/places') shop.positions = JSON.parse(body);
    if (request.method === 'DELETE') shop.writeCount += 1;
    response.setHeader('content-type', 'text/html; charset=utf-8');
    response.end(`<!doctype html><title>Shop</title><body style="margin: 80px 30px; font: 18px sans-serif">${PAGES[request.url] ?? ''}${POSITION_SCRIPT}`);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return Object.assign(shop, { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() });
}

if (import.meta.filename === process.argv[1]) console.log((await startShop()).url);
