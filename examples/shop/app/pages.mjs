// The shop's pages.

/** @type {Record<string, number>} */
export const PRICES = { Teapot: 100, Mug: 12, Tray: 30 };

// Sends a form that has `data-api` without leaving the page, and shows the response.
const SCRIPT = `addEventListener('submit', async (event) => {
  const api = event.target.dataset.api;
  if (!api) return;
  event.preventDefault();
  const reply = await (await fetch(api, { method: 'POST', body: new URLSearchParams(new FormData(event.target)) })).json();
  document.querySelector('[role=status]').textContent = reply.message;
  if ('total' in reply) document.querySelector('[data-testid=total]').textContent = reply.total;
});`;

/**
 * @param {string} title
 * @param {string} content
 */
function renderPage(title, content) {
  return `<!doctype html>
<html lang="en">
<head>
<title>${title} · Corner Shop</title>
<link rel="icon" href="data:,">
<style>body { font: 16px system-ui; max-width: 32rem; margin: 5rem auto } label { display: block; margin: .5rem 0 } td { padding: .3rem 1rem .3rem 0 }</style>
</head>
<body>
<nav><a href="/products">Products</a> <a class="basket-link" href="/basket">Basket</a></nav>
<main><h1>${title}</h1>${content}<p role="status"></p></main>
<script>${SCRIPT}</script>
</body>
</html>`;
}

/** @param {string} errorMessage */
export function renderSignInPage(errorMessage) {
  return renderPage(
    'Sign in',
    `<form method="post">
<label>Email <input name="email" type="email" required></label>
<label>Password <input name="password" type="password" required></label>
<button>Sign in</button>
</form>${errorMessage && `<p role="alert">${errorMessage}</p>`}`,
  );
}

export function renderProductsPage() {
  const rows = Object.entries(PRICES).map(
    ([name, price]) =>
      `<tr><td>${name}</td><td>${price}</td><td><form data-api="/api/basket"><input type="hidden" name="product" value="${name}"><button>Add</button></form></td></tr>`,
  );
  return renderPage('Products', `<table>${rows.join('')}</table>`);
}

/**
 * @param {string[]} basket
 * @param {number} total
 */
export function renderBasketPage(basket, total) {
  return renderPage(
    'Your basket',
    `<ul>${basket.map((name) => `<li>${name}</li>`).join('')}</ul>
<form data-api="/api/coupon"><label>Coupon <input name="code"></label><button>Apply</button></form>
<p>Total: <b data-testid="total">${total}</b></p>
<form method="post" action="/orders" onsubmit="return confirm('Place this order?')"><button>Place order</button></form>`,
  );
}

export function renderThanksPage() {
  return renderPage('Thank you', '<p>Your order is on its way.</p>');
}
