// The app of runner.mjs: a form and a client-rendered table with `rows` rows. It prints its origin.

import { createServer } from 'node:http';

const renderPage = (rowCount) => `<!doctype html><title>Orders</title><link rel="stylesheet" href="/app.css">
<h1>Orders</h1><form><label>Customer <input name="customer"></label><button>Add</button></form>
<p role="status"></p><table><tbody></tbody></table>
<script>
const render = (orders) => {
  document.querySelector('tbody').innerHTML = orders.map(({ id, customer }) =>
    '<tr class="row"><td><input type="checkbox"></td><td><a href="#' + id + '">' + id + '</a></td><td><span class="name">' + customer + '</span></td></tr>').join('');
  document.querySelector('[role=status]').textContent = 'Last: ' + orders[0].customer;
};
const loadOrders = (options) => fetch('/api/orders?rows=${rowCount}', options).then((response) => response.json()).then(render);
document.querySelector('form').onsubmit = (event) => {
  event.preventDefault();
  loadOrders({ method: 'POST', body: event.target.customer.value });
};
loadOrders();
</script>`;

const server = createServer(async (request, response) => {
  const url = new URL(request.url, 'http://localhost');
  const rowCount = Number(url.searchParams.get('rows'));
  const send = (type, body) => response.writeHead(200, { 'content-type': type }).end(body);
  if (url.pathname === '/app.css') return send('text/css', '.row { content-visibility: auto } .name { font-weight: bold }');
  if (url.pathname !== '/api/orders') return send('text/html', renderPage(rowCount));
  const customer = Buffer.concat(await request.toArray()).toString() || 'nobody';
  send('application/json', JSON.stringify(Array.from({ length: rowCount }, (_, id) => ({ id, customer }))));
}).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
