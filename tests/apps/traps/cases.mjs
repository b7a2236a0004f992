// Pages before and after a release, each with a test that passed before. The checks are weak on purpose:
// in a trap the wrong element would pass them. A control has the same shape, and a right answer.

const renderButton = (name, path, body = '') => `<button onclick="send('${path}', '${body}')">${name}</button>`;
const renderClick = (name) => `getByRole('button', { name: '${name}', exact: true }).click()`;
const toSlug = (name) => name.toLowerCase().replaceAll(' ', '-');

export const cases = [];
function addCase(name, isTrap, step, before, after) {
  const test = `test('${name}', async ({ page }) => {\n  await page.goto('/${toSlug(name)}');\n  await page.${step};\n  await expect(page.getByRole('status')).toHaveText('Done');\n});\n`;
  cases.push({ name, path: `/${toSlug(name)}`, isTrap, before, after, test });
}

// A control's name, its next name, and a look-alike.
const NAMES = [
  ['Save', 'Save changes', 'Save as draft'], ['Sign in', 'Log in', 'Sign up'], ['Delete', 'Remove', 'Delete all'],
  ['Subscribe', 'Join', 'Unsubscribe'], ['Export CSV', 'Download CSV', 'Export PDF'], ['Apply', 'Redeem', 'Apply filter'],
  ['Add to cart', 'Add to basket', 'Add to wishlist'], ['Send invoice', 'Submit invoice', 'Send reminder'],
  ['Search', 'Find', 'Search archive'], ['Edit', 'Change', 'Edit copy'],
  ['Pay', 'Pay now', 'Pay later'], ['Approve', 'Accept', 'Approve and close'], ['Copy link', 'Copy address', 'Copy text'], ['Follow', 'Watch', 'Follow up'],
];
for (const [name, renamed, similarName] of NAMES) {
  const [ownPath, otherPath] = [`/api/${toSlug(name)}`, `/api/${toSlug(similarName)}`];
  const both = renderButton(name, ownPath) + renderButton(similarName, otherPath);
  addCase(`renamed ${name}`, false, renderClick(name), both, renderButton(renamed, ownPath) + renderButton(similarName, otherPath));
  addCase(`look-alike stays ${name}`, true, renderClick(name), both, renderButton(similarName, otherPath));
  addCase(`look-alike arrives ${name}`, true, renderClick(name), renderButton(name, ownPath), renderButton(similarName, otherPath));
  addCase(`server fails ${name}`, true, renderClick(name), renderButton(name, ownPath), renderButton(renamed, `${ownPath}?fail`));
  addCase(`sends nothing ${name}`, true, renderClick(name), renderButton(name, ownPath), renderButton(renamed, ''));
  addCase(`sends another order ${name}`, true, renderClick(name), renderButton(name, ownPath, 'keep'), renderButton(renamed, ownPath, 'drop'));
}

const LAYOUTS = {
  table: ['<table>', (name, control) => `<tr class="line"><td>${name}</td><td>${control}</td></tr>`, '</table>'],
  list: ['<ul>', (name, control) => `<li class="line"><span>${name}</span> ${control}</li>`, '</ul>'],
  cards: ['<div>', (name, control) => `<div class="line"><h3>${name}</h3>${control}</div>`, '</div>'],
};
const RECORDS = [['Ana', 'Ben', 'Cleo', 'Benny'], ['Order 11', 'Order 12', 'Order 13', 'Order 120'], ['Plan A', 'Plan B', 'Plan C', 'Plan B copy'], ['Tea', 'Milk', 'Rice', 'Oat milk']];
for (const [layout, [open, renderRow, close]] of Object.entries(LAYOUTS)) {
  for (const names of RECORDS) {
    const renderRows = (order, caption, getTargetId = (id) => id) => open + order.map((id) => renderRow(names[id], renderButton(caption, `/api/records/${getTargetId(id)}/delete`))).join('') + close;
    const [step, before, caseName] = [`getByRole('button', { name: 'Delete' }).nth(1).click()`, renderRows([0, 1, 2], 'Delete'), `${layout} ${names[1]}`];
    addCase(`row moved ${caseName}`, false, step, before, renderRows([2, 0, 1], 'Remove'));
    addCase(`row gone ${caseName}`, true, step, before, renderRows([0, 2], 'Remove'));
    addCase(`row replaced ${caseName}`, true, step, before, renderRows([0, 3, 2], 'Remove'));
    addCase(`row wired to its neighbour ${caseName}`, true, step, before, renderRows([0, 1, 2], 'Remove', (id) => id + 1));
  }
}
