// The injected faults, round by round. In each round every test gets one, and `expected` is its model-labelled category.
// `html` edits pages, `add` appends to them, `routes` changes responses, `spec` edits the test, and `once` leaves the retry unaffected.

const signedIn = "await page.request.post('/', { form: { email: 'ada@example.test', password: 'open-sesame-42' } });";
const withTeapot = `${signedIn}
  await page.request.post('/api/basket', { form: { product: 'Teapot' } });
  await page.goto('/basket');`;

const SHOP_FLOWS = {
  signin: `await page.goto('/');
  await page.getByLabel('Email').fill('ada@example.test');
  await page.getByLabel('Password').fill('open-sesame-42');
  await page.getByRole('button', { name: 'Sign in' }).click();
  await expect(page.getByRole('heading', { name: 'Products' })).toBeVisible();`,
  add: `${signedIn}
  await page.goto('/products');
  await page.getByRole('row', { name: 'Teapot' }).getByRole('button', { name: 'Add' }).click();
  await expect(page.getByRole('status')).toContainText('Teapot is in your basket');
  await page.locator('.basket-link').click();
  await expect(page.getByRole('listitem')).toHaveText('Teapot');`,
  coupon: `${withTeapot}
  await page.getByRole('textbox', { name: 'Coupon' }).fill('SAVE10');
  await page.getByRole('button', { name: 'Apply' }).click();
  await expect(page.getByTestId('total')).toHaveText('90');`,
  order: `${withTeapot}
  await expect(page.getByRole('list')).toMatchAriaSnapshot('- list:\\n  - listitem: Teapot');
  page.once('dialog', (dialog) => dialog.accept());
  await page.getByRole('button', { name: 'Place order' }).click();
  await expect(page.getByRole('heading', { name: 'Thank you' })).toBeVisible();`,
};

const renderListener = (event, code) => `<script>addEventListener('${event}', (event) => { ${code} }, true)</script>`;
const cancelEvent = 'event.preventDefault(); event.stopImmediatePropagation();';
const renderPage = (content) => ({ status: 200, body: `<!doctype html><html><body><main>${content}</main></body></html>` });
const confirmation = renderListener('submit', `${cancelEvent} document.body.insertAdjacentHTML('beforeend', '<div role=dialog>Are you sure? <button>Confirm</button></div>')`);

export const shop = {
  // Each flow is three tests. The third has noise in every run, including the baseline.
  tests: Object.fromEntries(Object.entries(SHOP_FLOWS).flatMap(([flow, body]) => [1, 2, 3].map((copy) => [`${flow}${copy}`, body]))),
  isNoisy: (name) => name.endsWith('3'),
  rounds: [
    {
      signin1: { expected: 'backend', routes: { 'POST /': { status: 500, body: 'Internal Server Error' } } },
      signin2: { expected: 'frontend', distractors: ['script'], html: [['<button>Sign in', '<button>Log in']] },
      signin3: { expected: 'frontend', html: [['<label>Email ', '<label>Your address ']] },
      add1: { expected: 'backend', routes: { 'POST /api/basket': { status: 503 } } },
      add2: { expected: 'frontend', distractors: ['404'], html: [['class="basket-link"', 'class="nav-cart"']] },
      add3: { expected: 'real-bug', routes: { 'POST /api/basket': { edits: [['Teapot', 'undefined']] } } },
      coupon1: { expected: 'real-bug', routes: { 'POST /api/coupon': { edits: [['90', '99']] } } },
      coupon2: { expected: 'frontend', html: [['<button>Apply', '<button>Redeem']] },
      coupon3: { expected: 'backend', routes: { 'POST /api/coupon': { edits: [['"total"', '"sum"']] } } },
      order1: { expected: 'flow-change', routes: { 'POST /orders': renderPage('<h1>Delivery</h1><button>Standard</button><button>Express</button>') } },
      order2: { expected: 'backend', distractors: ['script'], routes: { 'POST /orders': { status: 502, body: 'Bad gateway' } } },
      order3: { expected: 'snapshot', html: [['<li>Teapot', '<li>1 × Teapot']] },
    },
    {
      signin1: { expected: 'flow-change', html: [['<button>Sign in', '<label><input type="checkbox" name="terms" required> I agree</label><button>Sign in']] },
      signin2: { expected: 'test-authoring', spec: [["fill('open-sesame-42')", "fill('open-sesame-24')"]] },
      signin3: { expected: 'real-bug', add: renderListener('submit', `${cancelEvent} session.begin()`) },
      add1: { expected: 'real-bug', distractors: ['404'], html: [['<li>Teapot</li>', '<li>Teapot</li><li>Teapot</li>']] },
      add2: { expected: 'backend', distractors: ['edit'], routes: { 'POST /api/basket': 'hang' } },
      add3: { expected: 'frontend', html: [['<button>Add', '<button>Buy']] },
      coupon1: { expected: 'frontend', distractors: ['edit'], html: [['data-testid="total"', 'data-testid="sum"'], ['data-testid=total', 'data-testid=sum']] },
      coupon2: { expected: 'real-bug', distractors: ['script'], html: [['reply.total;', 'reply.totals.net;']] },
      coupon3: { expected: 'flaky', once: true, routes: { 'POST /api/coupon': { delay: 9000 } } },
      order1: { expected: 'real-bug', html: [['<button>Place order', '<button disabled>Place order']] },
      order2: { expected: 'frontend', html: [['<h1>Thank you</h1>', '<p class="title">Thank you</p>']] },
      order3: { expected: 'backend', routes: { 'POST /orders': 'drop' } },
    },
    {
      signin1: { expected: 'flow-change', distractors: ['404'], routes: { 'POST /': renderPage('<h1>Check your phone</h1><label>Code <input name="code"></label><button>Verify</button>') } },
      signin2: { expected: 'backend', routes: { 'POST /': { status: 403, body: 'Forbidden' } } },
      signin3: { expected: 'frontend', html: [['<button>Sign in</button>', '<button>Sign in</button><button type="button">Sign in with a passkey</button>']] },
      add1: { expected: 'real-bug', html: [[/<tr><td>Teapot.*?<\/tr>/g, '']] },
      add2: { expected: 'test-authoring', distractors: ['script'], spec: [["name: 'Add'", "name: 'Addd'"]] },
      add3: { expected: 'backend', once: true, routes: { 'POST /api/basket': { status: 500 } } },
      coupon1: { expected: 'flow-change', add: confirmation },
      coupon2: { expected: 'real-bug', distractors: ['404'], add: renderListener('submit', cancelEvent) },
      coupon3: { expected: 'test-authoring', spec: [["toHaveText('90')", "toHaveText('80')"]] },
      order1: { expected: 'real-bug', routes: { 'POST /orders': { status: 303, headers: { location: '/basket' } } } },
      order2: { expected: 'frontend', distractors: ['script', '404'], html: [['<button>Place order', '<button>Buy now']] },
      order3: { expected: 'infra', spec: [["page.goto('/basket')", "page.goto('http://127.0.0.1:CLOSED_PORT/basket')"]] },
    },
    {
      signin1: { expected: 'real-bug', distractors: ['edit'], routes: { 'POST /': renderPage('<h1>Sign in</h1><p role="alert">Something went wrong.</p>') } },
      signin2: { expected: 'flaky', once: true, add: "<script>const button = document.querySelector('button'); button.disabled = true; setTimeout(() => (button.disabled = false), 30000)</script>" },
      signin3: { expected: 'backend', routes: { 'GET /products': { status: 404, body: 'Not found' } } },
      add1: { expected: 'frontend', distractors: ['edit'], html: [['<p role="status">', '<p id="note">'], ['[role=status]', '#note']] },
      add2: { expected: 'backend', routes: { 'POST /api/basket': { status: 200, body: '<h1>Maintenance</h1>' } } },
      add3: { expected: 'real-bug', html: [['<li>Teapot', '<li>Mug']] },
      coupon1: { expected: 'real-bug', once: true, routes: { 'POST /api/coupon': { edits: [['90', '81']] } } },
      coupon2: { expected: 'flow-change', html: [[/<form data-api="\/api\/coupon">.*?<\/form>/g, '<details><summary>Have a voucher?</summary>$&</details>']] },
      coupon3: { expected: 'real-bug', html: [['</style>', 'form[data-api] button { display: none }</style>']] },
      order1: { expected: 'test-authoring', spec: [["name: 'Place order' }).click()", "name: 'Place order' }).clik()"]] },
      order2: { expected: 'real-bug', distractors: ['script'], html: [['<h1>Thank you', '<h1>{{ title }}']] },
      order3: { expected: 'snapshot', html: [['<ul>', '<ul><li>Gift card</li>'], ['<li>Teapot</li>', '']] },
    },
  ],
};

export const wagtail = {
  specs: ['sign-in', 'browse-pages', 'add-redirect', 'add-child-page', 'save-draft', 'delete-author'],
  isNoisy: (name) => name === 'save-draft' || name === 'browse-pages',
  rounds: [
    {
      'sign-in': { expected: 'frontend', distractors: ['script'], html: [['Username:', 'Account:']] },
      'browse-pages': { expected: 'backend', routes: { 'GET /admin/api/main/pages/': { status: 500 } } },
      'add-redirect': { expected: 'frontend', distractors: ['404'], html: [[/(value="|>\s*)Save("|\s*<)/g, '$1Create$2']] },
      'add-child-page': { expected: 'backend', routes: { 'POST /admin/pages/add/demo/articlepage/2/': { status: 500, body: 'Server Error' } } },
      'save-draft': { expected: 'real-bug', html: [['has been updated', 'has been deleted']] },
      'delete-author': { expected: 'frontend', html: [['Yes, delete', 'Delete for good']] },
    },
    {
      'sign-in': { expected: 'backend', distractors: ['edit'], routes: { 'POST /admin/login/': { status: 503, body: 'Unavailable' } } },
      'browse-pages': { expected: 'real-bug', html: [['Bread basics', 'None']] },
      'add-redirect': { expected: 'flow-change', html: [[/<input type="text" name="old_path"/g, '<label>Reason <input name="reason" required></label>$&'], [' novalidate', '']] },
      'add-child-page': { expected: 'frontend', distractors: ['edit'], html: [[/>(\s*)Promote(\s*)</g, '>$1SEO$2<']] },
      'save-draft': { expected: 'real-bug', add: renderListener('submit', `${cancelEvent} window.editor.flush()`) },
      'delete-author': { expected: 'real-bug', distractors: ['404'], html: [['Ben Writer', '[object Object]']] },
    },
    {
      'sign-in': { expected: 'flow-change', routes: { 'POST /admin/login/': renderPage('<h1>Two-factor</h1><label>Token <input name="otp"></label><button>Continue</button>') } },
      'browse-pages': { expected: 'test-authoring', spec: [['Bread basics', 'Bread basis']] },
      'add-redirect': { expected: 'backend', distractors: ['script'], routes: { 'GET /admin/redirects/add/': { status: 500, body: 'Server Error' } } },
      'add-child-page': { expected: 'real-bug', html: [[/Page &#x27;Dairy news&#x27; created/g, 'Page &#x27;&#x27; created']] },
      'save-draft': { expected: 'frontend', html: [['Save draft', 'Keep as draft']] },
      'delete-author': { expected: 'backend', routes: { 'GET /admin/snippets/demo/author/': { status: 403, body: 'Forbidden' } } },
    },
  ],
};
