// Pages on which a loose check passes for the wrong reason. In version `new`, /status says "Unpaid".
const pages = {
  '/paid': `<h1>Drafts</h1><p><b>Status:</b> Paid</p><p>Delivery: <b>Shipped</b></p><p>✓ ORDER  sent!</p><p>Welcome, Ann's "team" >> 5</p>
    <button onclick="submitWrite('/delete')">保存して削除</button>
    <button onclick="submitWrite('/save', {}, 'Saved')">保存</button><p role="status"></p>`,
  '/unpaid': '<p>Unpaid</p><p>Not paid</p><p>Not <b>paid</b></p><p>Paid <b>late</b></p><p>Not <b><i>paid</i></b></p><p>未 Paid</p><p hidden>Paid</p>',
  '/negative': '<p>-5</p><p>5%</p>',
  '/draft': '<ul><li>My Draft<button>Edit</button></li></ul>',
  '/blank': '',
  '/failed-list': `<h1>Invoices</h1><script>fetch('/error')</script>`,
  '/crashed-list': '<h1>Invoices</h1><script>renderList()</script>',
  '/error': { status: 500, type: 'text/html', body: '<h1>Internal Server Error</h1>' },
  '/editor': `<p>Draft</p><button onclick="saved.hidden = false">Save</button><p id="saved" hidden>Saved</p>`,
};

export function handleRequest({ path, version }) {
  if (path === '/status') return `<h1>${version === 'new' ? 'Unpaid' : 'Paid'}</h1>`;
  return pages[path];
}
