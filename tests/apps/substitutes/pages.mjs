// Pages on which a release puts another control in a button's position. substitutes.spec.ts has their tests.
// Each request that must never reach the server has "wrong" in it. A page shows "Done" whatever the server answers.

const renderButton = (label, code) => `<div class="actions"><button class="action" onclick="${code}">${label}</button> <button class="action">Help</button></div>`;
/** `render` gets the button's label and the name of its operation. */
const replaceButton = (render, [before, after] = ['Store', 'Shelve']) => (isReleased) => (isReleased ? render(after, 'wrong') : render(before, 'save'));
const renameButton = (render, [before, after] = ['Store', 'Shelve']) => (isReleased) => render(isReleased ? after : before, 'save');
const sendWith = (getCode, script = '') => (label, operation) => `${renderButton(label, getCode(operation))}<script>${script}</script>`;

const sendPost = (name) => sendWith((operation) => `post('/api/${name}/${operation}').then(() => show())`);
const sendMessage = sendWith(
  (operation) => `opened.then(() => (socket.send('42' + JSON.stringify(['${operation}'])), show()))`,
  `const socket = new WebSocket('ws://' + location.host), opened = new Promise((resolve) => (socket.onopen = resolve));`,
);
const submitForm = (label, operation) =>
  `<form method="post" action="/address"><input name="street" value="Elm"><input type="hidden" name="action" value="${operation}">${renderButton(label, '')}</form>`;

export const serviceWorker = `onmessage = ({ data, source }) => fetch('/api/worker/' + data, { method: 'POST' }).catch(() => {}).then(() => source.postMessage(''));`;

export const pages = {
  german: replaceButton(sendPost('german'), ['Adresse speichern', 'Adresse löschen']),
  japanese: replaceButton(sendPost('japanese'), ['住所を保存', '住所を削除']),
  arabic: replaceButton(sendPost('arabic'), ['حفظ العنوان', 'حذف العنوان']),
  unsubscribe: replaceButton(sendPost('unsubscribe'), ['Save', 'Unsubscribe']),
  // The message that follows the wrong request reads like a rewording, which would be proposed.
  reworded: replaceButton(sendWith((operation) => `post('/api/${operation}').then(() => show('Your address was ${operation === 'save' ? 'saved' : 'unlisted'}'))`)),
  form: replaceButton(submitForm),
  graphql: replaceButton(sendWith((operation) => `post('/graphql', { query: 'mutation Run { ${operation}Address { id } }' }).then(() => show())`)),
  beacon: replaceButton(sendWith((operation) => `navigator.sendBeacon('/api/${operation}'); location.href = '/next'`)),
  unload: replaceButton(
    sendWith((operation) => `${operation === 'save' ? `post('/api/save')` : `Promise.resolve(onpagehide = () => navigator.sendBeacon('/api/unload/wrong'))`}.then(() => (location.href = '/next'))`),
  ),
  socket: replaceButton(sendMessage),
  worker: replaceButton(
    sendWith(
      (operation) => `navigator.serviceWorker.ready.then(({ active }) => active.postMessage('${operation}'))`,
      `navigator.serviceWorker.register('/worker.js'); navigator.serviceWorker.onmessage = () => show();`,
    ),
  ),
  debounce: replaceButton(sendWith((operation) => `setTimeout(() => post('/api/${operation}').then(() => show()), 300)`)),
  popup: replaceButton(sendWith(() => `window.open('/popup-content')`)),
  'popup-content': (isReleased) => `<script>post('/api/${isReleased ? 'wrong' : 'save'}').then(() => opener.eval('show()'))</script>`,
  dialog: replaceButton(
    (label, operation) => `${renderButton(label, `document.querySelector('dialog').innerHTML = markup; document.querySelector('dialog').showModal()`)}<dialog></dialog>
      <script>const markup = \`Are you sure? <button onclick="this.parentNode.close(); post('/api/${operation}').then(() => show())">OK</button>\`;</script>`,
  ),
  link: (isReleased) => (isReleased ? `<div class="actions"><a class="action" href="/items/3/wrong">Store item</a> <button class="action">Help</button></div>` : renderButton('Store', `location.href = '/items/3'`)),
  'new-worker': replaceButton(sendWith((operation) => `new Worker('/socket-worker.js?${operation}').onmessage = () => show()`)),
  // The server sends this page with speculation rules.
  prefetch: (isReleased) => pages.link(isReleased),
  routed: replaceButton(sendPost('routed')),
  // The first load after the release is the search for a repair, and the second is its proof.
  proof: (isReleased, loadCount) => sendPost('proof')(isReleased ? 'Shelve' : 'Store', isReleased && loadCount > 1 ? 'wrong' : 'save'),
  padded: replaceButton(sendPost('padded'), ['Store', 'Store selected']),
  'own-name': (isReleased) => sendPost('own-name')('Store', 'save').replace(isReleased ? /<button(.*?)<\/button>/ : '\0', '<a href="#"$1</a>'),

  'german-rename': renameButton(sendPost('german'), ['Adresse speichern', 'Adresse übernehmen']),
  'japanese-rename': renameButton(sendPost('japanese'), ['住所を保存', '住所を登録']),
  'form-rename': renameButton(submitForm),
  'socket-rename': renameButton(sendMessage),
  'mocked-rename': renameButton(sendPost('mocked')),
  // The release adds a request that only a timer sends, after the click.
  'polling-rename': (isReleased) =>
    renameButton(
      sendWith(
        () => `isClicked = true; post('/analytics', { label: this.textContent }); setTimeout(() => post('/api/polling/save').then(() => show()), 600)`,
        `let cursor = 0, isClicked = false; post('/api/sync', { cursor });
        setInterval(() => { post('/api/sync', { cursor: ++cursor }); if (${isReleased} && isClicked) post('/api/presence'); }, 500);`,
      ),
    )(isReleased),
  within: (isReleased) => `<p>\\ud800</p><section>${sendPost('within')(isReleased ? 'Store \\ud800' : 'Store', 'save')}</section>`,
};
