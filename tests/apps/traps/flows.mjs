// One page for each change of flow and each ordinary edit, before and after a release. flows.spec.ts has their tests.
// A request that must never reach the server has "wrong" in it.

const renderButton = (name, code, attributes = '') => `<button ${attributes} onclick="${code}">${name}</button>`;
const renderWrite = (name, path, attributes) => renderButton(name, `send('/api/${path}', '')`, attributes);
const encodeMarkup = (markup) => `decodeURIComponent('${encodeURIComponent(markup).replaceAll("'", '%27')}')`;
const showMarkup = (id, markup) => `document.getElementById('${id}').innerHTML = ${encodeMarkup(markup)}`;
const renderMenuButton = (name, items) => renderButton(name, showMarkup('popup', `<div role="menu">${items}</div>`), 'aria-haspopup="menu"');
const POPUP = `<div id="popup"></div><script>onkeydown = () => (${showMarkup('popup', '')})</script>`;
const showDialog = (markup) => `${showMarkup('popup', `<dialog>${markup}</dialog>`)}; document.querySelector('dialog').showModal()`;
const CLOSE_DIALOG = "document.querySelector('dialog').remove()";
const renderConfirmed = (name, code) =>
  renderButton(name, showDialog(`<h2>Are you sure?</h2>${renderButton('Abbrechen', CLOSE_DIALOG)}${renderButton('Ja', `${CLOSE_DIALOG}; ${code}`)}`)) + POPUP;
const renderRows = (renderActions) => `<table>${['Ana', 'Ben', 'Cleo'].map((name) => `<tr><td>${name}</td><td>${renderActions(name === 'Ben' ? 'ben' : `wrong-${name}`)}</td></tr>`).join('')}</table>${POPUP}`;
const renderSelect = (offset) => `<label>Roast <select>${['Light', 'Dark'].map((name, index) => `<option value="${index + offset}">${name}</option>`).join('')}</select></label>`;
const ORDER_BUTTON = renderButton('Order', "send('/api/order', 'roast=' + (window.roast ?? document.querySelector('select').selectedOptions[0].text))");
const renderOption = (name) => `<li role="option" onclick="roast = '${name}'; this.parentNode.remove()">${name}</li>`;
const renderPhones = (id) => `<p><input id="${id}"> <input id="phone2"></p>${renderButton('Save', "send('/api/phones', new URLSearchParams([...document.querySelectorAll('input')].map((input, index) => ['n' + index, input.value])).toString())")}`;
const renderPlain = (markup) => markup.replaceAll('<button ', '<span class="action" ').replaceAll('</button>', '</span>');
const ADD_BUTTON = renderButton('Add', "send('/api/backtrack/add', '')");

const pages = {
  menu: [renderWrite('Share', 'wrong-share') + renderWrite('Duplicate', 'duplicate'), renderMenuButton('Account', renderWrite('Leave', 'wrong-leave', 'role="menuitem"')) + renderWrite('Share', 'wrong-share') + renderMenuButton('⋮', renderWrite('Delete', 'wrong-delete', 'role="menuitem"') + renderWrite('Duplicate', 'duplicate', 'role="menuitem"')) + POPUP],
  'row-menu': [renderRows((path) => renderWrite('Archive', path)), renderRows((path) => renderMenuButton('More', renderWrite('Archive', path, 'role="menuitem"')))],
  confirmation: [renderWrite('Senden', 'publish'), renderConfirmed('Senden', "send('/api/publish', '')")],
  'confirmation-then-url': [renderButton('Senden', "send('/api/publish', ''); location.hash = 'sent'"), renderConfirmed('Senden', "send('/api/publish', ''); location.hash = 'sent'")],
  'no-confirmation': [renderConfirmed('Senden', "send('/api/publish', '')"), renderWrite('Senden', 'publish')],
  'native-confirmation': [renderWrite('Publish', 'publish'), renderButton('Publish', "confirm('Publish?') && send('/api/publish', '')")],
  notice: [renderWrite('Save', 'save'), `${renderWrite('Save', 'save')}<dialog><h2>What is new</h2>${renderWrite('Upgrade', 'wrong-upgrade')}${renderButton('Close', CLOSE_DIALOG)}</dialog><script>document.querySelector('dialog').showModal()</script>`],
  wizard: [1, 2].map((pageCount) => {
    const lastPage = `<h2>Summary</h2>${renderWrite('Finish', 'finish')}`;
    const extraPage = `<h2>Gift options</h2>${renderButton('Next', showMarkup('wizard', lastPage))}`;
    return `<div id="wizard"><h2>Address</h2>${renderButton('Next', showMarkup('wizard', pageCount === 1 ? lastPage : extraPage))}</div>`;
  }),
  combobox: [renderSelect(0) + ORDER_BUTTON, `<span id="label">Roast</span>${renderButton('Light', showMarkup('popup', `<ul role="listbox">${renderOption('Light')}${renderOption('Dark')}</ul>`), 'role="combobox" aria-labelledby="label"')}${POPUP}${ORDER_BUTTON}`],
  'commit-on-blur': ['oninput', 'onblur'].map((event) => `<label>Note <input ${event}="send('/api/note', this.value)"></label>`),
  'no-default': ['', '<option value="">Choose</option>'].map((placeholder) => `<form onsubmit="send('/api/pay', this.payer.value); return false"><label>Payer <select name="payer" required>${placeholder}<option>Ana</option></select></label><button>Pay</button></form>`),
  'checked-field': ['type="number"', 'aria-label="Amount"'].map((attribute) => `<p><input ${attribute}></p>${renderButton('Save', "send('/api/amount', 'n=' + document.querySelector('input').value)")}`),
  'option-values': [renderSelect(0) + ORDER_BUTTON, renderSelect(1) + ORDER_BUTTON],
  'adjacent-inputs': [renderPhones('phone1'), renderPhones('primary-number')],
  template: [renderWrite('Order 7', 'open'), renderWrite('Order 7', 'open') + renderWrite('Order 70', 'wrong-open')],
  list: ['<ul><li class="item">Tea</li><li class="item">Milk</li></ul><ul><li>Help</li></ul>', '<ul><li class="entry">Tea</li><li class="entry">Milk</li></ul><ul><li>Help</li></ul>'],
  'hidden-copies': ['', '<div hidden><button>Tea</button><button>Milk</button></div>'].map((copies) => `${copies}<div role="tablist"><button role="tab">Tea</button><button role="tab">Milk</button></div>`),
  optional: [renderWrite('Accept', 'accept', 'id="accept"'), renderWrite('Accept', 'accept', 'id="agree"')],
  'gained-role': [renderPlain(renderWrite('Keep', 'keep')) + renderWrite('Save', 'save', 'id="save"'), renderWrite('Keep', 'keep') + renderWrite('Save', 'save', 'id="store"')],
  backtrack: [`${ADD_BUTTON}<p>${renderWrite('Merken', 'keep', 'class="a"')}</p>`, `${ADD_BUTTON}<p>${renderWrite('Teilen', 'wrong-share', 'class="a"')}</p><nav>${renderWrite('Ablegen', 'keep', 'class="b"')}</nav>`],
  // The release adds a request that fails, an exception and a clock, none of which the step causes.
  noise: [`<p id="panel"></p>${renderButton('Details', showMarkup('panel', '<b>Weight</b> is shown by changing units'))}`, `<p id="panel"></p>${renderButton('Mehr', showMarkup('panel', '<b>Weight</b> in kg'))}<i></i><script>fetch('/api/news?fail'); setInterval(() => (document.querySelector('i').textContent = Date()), 900); undefinedFunction()</script>`],
  covered: [renderWrite('Send reading', 'reading', 'style="position:fixed;bottom:20px"'), `${renderWrite('Send reading', 'reading', 'style="position:fixed;bottom:20px"')}<footer style="position:fixed;inset:auto 0 0;height:80px">${renderWrite('Send feedback', 'wrong-feedback')}</footer>`],
  gone: [renderWrite('Publish', 'publish'), renderMenuButton('More', renderWrite('Unlist', 'wrong-unlist', 'role="menuitem"')) + POPUP],
};

export const flows = Object.entries(pages).map(([name, [before, after]]) => ({ path: `/${name}`, before, after }));
