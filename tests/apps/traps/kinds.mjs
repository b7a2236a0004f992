// One page for each kind of break, before and after a release. kinds.spec.ts has their tests.

const saveHandler = `onclick="send('/api/save', '')"`;
const renderDelayedScript = (code, delayMs = 7500) => `<script>setTimeout(() => { ${code} }, ${delayMs})</script>`;
const renderAssignment = (selector, markup) => `document.querySelector('${selector}').innerHTML = \`${markup}\``;
const saveButton = `<button ${saveHandler}>Save</button>`;
const renderItems = (count) => '<li>Item</li>'.repeat(count);
const renderNavigationButton = (to, delayMs) => `<button onclick="setTimeout(() => location.href = '${to}', ${delayMs})">Next</button>`;
const renderHashButton = (hash, delayMs) => `<button onclick="${delayMs ? `setTimeout(() => location.hash = '${hash}', ${delayMs})` : `location.hash = '${hash}'`}">Next</button>`;

const pages = {
  'slow-button': [`<p>${saveButton}</p>`, `<p></p>${renderDelayedScript(renderAssignment('p', saveButton))}`],
  'slow-to-enable': [saveButton, `<button disabled ${saveHandler}>Save</button>${renderDelayedScript("document.querySelector('button').disabled = false")}`],
  'slow-text': ['<p id="total">Total 90</p>', `<p id="total">Loading</p>${renderDelayedScript(renderAssignment('p', 'Total 90'))}`],
  'slow-list': [`<ul>${renderItems(3)}</ul>`, `<ul></ul>${renderDelayedScript(renderAssignment('ul', renderItems(3)))}`],
  'short-list': [`<ul>${renderItems(3)}</ul>`, `<ul>${renderItems(2)}</ul>`],
  'slow-spinner': ['<p></p>', `<p><span role="progressbar">Wait</span></p>${renderDelayedScript(renderAssignment('p', ''))}`],
  'slow-page': [renderNavigationButton('/next', 0), renderNavigationButton('/next', 7500)],
  'slow-url': [renderHashButton('paid', 0), renderHashButton('paid', 7500)],
  next: [saveButton, saveButton],
  reworded: ['<p id="note">Your order was placed</p>', '<p id="note">Your order was placed today</p>'],
  greeting: ['<h1>Welcome back</h1><p>Ana</p>', '<h1>Welcome home</h1><p>Ana</p>'],
  'wrong-total': ['<p id="total">Total 90</p>', '<p id="total">Total 91</p>'],
  framed: ['<iframe title="Editor" src="/inner"></iframe>', '<iframe title="Editor" src="/inner"></iframe>'],
  inner: [saveButton, `<a href="#" ${saveHandler}>Save</a>`],
  'new-id': [`<button id="save-btn" ${saveHandler}>Save</button>`, `<button id="submit" ${saveHandler}>Save</button>`],
  twice: [`<form id="profile" onsubmit="return false">${saveButton}</form>`, `<aside><button onclick="send('/api/filter', '')">Save filter</button></aside><form id="profile" onsubmit="return false">${saveButton}</form>`],
  redesigned: [
    `<label>Email <input name="email"></label><input name="city" placeholder="City"><input type="checkbox" name="terms" data-testid="terms">${saveButton}<h2 class="title">Account</h2>`,
    `<label>Your address <input name="email"></label><input name="city" placeholder="Town"><input type="checkbox" name="terms" data-testid="consent"><a href="#" ${saveHandler}>Save</a><h2 class="heading">Account</h2>`,
  ],
  unsure: [`<button class="a" ${saveHandler}>Keep</button>`, `<nav><div><a href="#" class="b" onclick="send('/api/other', '')">Stash</a></div></nav><footer><a href="#" class="c" ${saveHandler}>Store</a></footer>`],
  'behind-menu': [saveButton, `<details><summary>More</summary>${saveButton}</details>`],
};

export const kinds = Object.entries(pages).map(([name, [before, after]]) => ({ path: `/${name}`, before, after }));
