// A list of tools that updates optimistically, and a server-rendered list of notes.
// Version `lost` accepts writes and saves none, and version `down` answers them with status 500.
const TOOLS_PAGE = `<nav><a href="/">Tools</a></nav><main><h1>Tools</h1>
<input type="search" aria-label="Search" oninput="loadTools(this.value)">
<label>Name <input id="name"></label><button onclick="createTool()">Create</button><p role="status"></p><ul></ul></main>
<script>
const list = document.querySelector('ul');
function addRow(name) {
  const row = list.appendChild(document.createElement('li'));
  row.innerHTML = '<span>' + name + '</span> <button>Delete</button>';
  row.lastChild.onclick = () => { row.remove(); fetch('/api/tools/' + name, { method: 'DELETE' }); };
}
async function loadTools(query) {
  const names = await (await fetch('/api/tools?q=' + query)).json();
  list.replaceChildren();
  names.forEach(addRow);
}
async function createTool() {
  const name = getValue('#name');
  const response = await fetch('/api/tools', { method: 'POST', body: JSON.stringify({ name }) });
  document.querySelector('[role=status]').textContent = response.status === 409 ? 'Name is taken' : 'Saved';
  if (response.status !== 409) addRow(name);
}
loadTools('');
</script>`;

const FORM_PAGE = `<style>.menu ul { display: none } .menu:hover ul { display: block }</style><main><h1>Repair</h1>
<p><span>Floor</span> <input id="mui-18"></p><p><input id="mui-19" name="room"></p>
<p id="help"><button>Hint</button></p>
<button aria-label="January 2, 2027" aria-current="date">2</button>
<div role="textbox" aria-label="Details" style="min-height: 20px" onclick="this.contentEditable = true"></div>
<div class="menu"><button>More</button><ul><li><button onclick="submitWrite('/api/repairs', {}, 'Sent')">Send</button></li></ul></div>
<p role="status"></p></main>`;

// One menu opens on pointer down and disables the page behind it. A script renders the other on hover.
const MENUS_PAGE = `<main><h1>Order</h1><button id="radix-r7" onpointerdown="openMenu('Express')">Shipping</button>
<button onmouseenter="setTimeout(openMenu, 50, 'Gift wrap')">Extras</button>
<p><label>Coupon <input id="code"></label><button onclick="redeemCoupon()">Redeem</button></p><p id="order"></p>
<div class="CodeMirror"><textarea aria-label="Note"></textarea><pre></pre></div></main>
<script>
function openMenu(item) {
  document.body.style.pointerEvents = item === 'Express' ? 'none' : '';
  document.body.insertAdjacentHTML('beforeend', '<div role="menu" style="position: fixed; top: 200px; pointer-events: auto"><div role="menuitem">' + item + '</div></div>');
  document.body.lastChild.onclick = ({ currentTarget }) => { currentTarget.remove(); document.body.style.pointerEvents = ''; order.append(item + ' '); };
}
// As in CodeMirror 5, the field holds only the text since the last Enter, and inserts it at the selection.
const [field, lines] = document.querySelector('.CodeMirror').children;
let committedText = '';
field.parentElement.CodeMirror = { getValue: () => lines.textContent };
field.oninput = () => (lines.textContent = committedText + field.value);
field.onkeydown = (event) => {
  if (event.key !== 'Enter' && !event.ctrlKey) return;
  event.preventDefault();
  [committedText, field.value] = [event.ctrlKey ? '' : lines.textContent + String.fromCharCode(10), ''];
};
async function redeemCoupon() {
  if ((await fetch('/api/coupons', { method: 'POST', body: JSON.stringify({ code: code.value }) })).ok) order.append(code.value);
}
</script>`;

export function handleRequest({ version, method, path, url, body, state }) {
  state.tools ??= ['Chisel', 'Mallet', 'Rasp'];
  state.notes ??= ['Sharpen'];
  const isSaved = version !== 'lost';
  if (method !== 'GET' && version === 'down') return { status: 500, body: '{}' };
  if (method === 'DELETE' && isSaved) state.tools = state.tools.filter((name) => !path.endsWith(`/${name}`));
  if (method === 'POST' && path === '/api/tools') {
    const { name } = JSON.parse(body);
    if (state.tools.includes(name)) return { status: 409, body: '{}' };
    if (isSaved) state.tools.push(name);
  }
  if (method === 'POST' && path === '/notes') {
    if (isSaved) state.notes.push(new URLSearchParams(body).get('title'));
    return { status: 303, headers: { location: '/notes' }, body: '' };
  }
  if (path === '/login' && method === 'POST') return body === 'user=ada&word=marmalade' ? { status: 303, headers: { location: '/' }, body: '' } : { status: 401, body: '{}' };
  if (path === '/login') return '<form method="post"><label>Benutzer <input name="user"></label><label>Kennwort <input name="word" type="password"></label><button>Login</button></form>';
  if (path === '/api/coupons' && JSON.parse(body).code !== 'SAVE10') return { status: 422, body: '{}' };
  if (method !== 'GET') return undefined;
  if (path === '/api/tools') return { body: JSON.stringify(state.tools.filter((name) => name.includes(url.searchParams.get('q')))) };
  if (path === '/notes/new') return '<h1>New note</h1><form method="post" action="/notes"><label>Title <input name="title"></label><button>Add</button></form>';
  if (path === '/notes') return `<h1>Notes</h1><table>${state.notes.map((title) => `<tr><td>${title}</td></tr>`).join('')}</table>`;
  return { '/': TOOLS_PAGE, '/repair': FORM_PAGE, '/order': MENUS_PAGE }[path];
}
