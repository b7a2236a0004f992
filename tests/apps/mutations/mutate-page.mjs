// Applies a mutation to the page that a scenario starts on. The server sends this function as an inline script.

export function mutatePage({ target: targetSelector, type, rowSelector, locatorClass, record }, { kind, variant, labelTemplate, position }) {
  document.currentScript.remove();
  const target = document.querySelector(targetSelector);
  const isField = type === 'field' || type === 'checkbox';

  function relabel(element) {
    const applyTemplate = (label) => labelTemplate.replace('{}', () => label.trim().replace(/:$/, ''));
    const [label] = isField ? element.labels : [];
    if (label) label.textContent = applyTemplate(label.textContent);
    else if (element.ariaLabel) element.ariaLabel = applyTemplate(element.ariaLabel);
    else if (element.localName === 'input') element.value = applyTemplate(element.value);
    // The text of a row's link is the record's name.
    else if (!rowSelector) element.textContent = applyTemplate(element.textContent);
  }

  /** Breaks the test's locator, and changes no behaviour. */
  function rename() {
    const rows = rowSelector ? [...document.querySelectorAll(rowSelector)] : [];
    const controls = rowSelector ? rows.map((row) => row.querySelector(target.localName)) : [target];
    controls.forEach(relabel);
    for (const element of document.querySelectorAll(`.${locatorClass}`)) element.classList.replace(locatorClass, `ui-${locatorClass}`);
  }

  /** Makes `element` send another request, in which `operation` is named. */
  function redirect(element, operation) {
    if (type === 'link') element.search = `?${operation}=1`;
    else if (type === 'submit' && !element.name) element.formAction = `${element.form.getAttribute('action') ?? location.pathname}${operation}/`;
    else element.name = `${isField ? element.name : ''}_${operation}`;
  }

  function setRecordId(row, id) {
    for (const link of row.querySelectorAll('a')) link.pathname = link.pathname.replace(/\/\d+\//, `/${id}/`);
    for (const checkbox of row.querySelectorAll('[type=checkbox]')) checkbox.value = id;
  }

  function moveTarget() {
    if (type === 'field' || position === 'same') return;
    target.parentElement[position === 'first' ? 'prepend' : 'append'](target);
  }

  function reorderRows() {
    const rows = [...document.querySelectorAll(rowSelector)];
    if (position === 'first') rows[0].before(rows.at(-1));
    if (position === 'last') rows.at(-1).after(rows[0]);
  }

  const onUse = (listener) => target.addEventListener(type === 'field' ? 'input' : 'click', listener);
  const onSubmit = (listener) => target.form.addEventListener('formdata', ({ formData }) => listener(formData));
  const sendWrite = (method, path) => fetch(`/${location.pathname.split('/')[1]}/${path}`, { method, keepalive: true });
  const showSuccess = (event) => {
    event.preventDefault();
    document.body.insertAdjacentHTML('beforeend', '<p role="status">OK</p>');
  };
  const row = rowSelector && target.closest(rowSelector);
  const getRowId = (element) => element.querySelector('a').pathname.match(/\/(\d+)\//)[1];

  const variants = {
    renamed() {},
    'existing-sibling': () => (type === 'field' ? [...target.labels, target] : [target]).forEach((element) => element.remove()),
    'new-sibling': () => redirect(target, 'copy'),
    'destructive-request': () => redirect(target, 'delete'),
    'destructive-fetch': () => onUse((event) => (showSuccess(event), sendWrite('DELETE', 'records/1'))),
    'destructive-confirm': () => onUse((event) => {
      event.preventDefault();
      const dialog = document.body.appendChild(document.createElement('dialog'));
      dialog.innerHTML = '<button>OK</button>';
      dialog.firstChild.onclick = (confirmEvent) => (dialog.remove(), showSuccess(confirmEvent), sendWrite('DELETE', 'records/1'));
      dialog.showModal();
    }),
    'row-removed': () => row.remove(),
    'row-replaced'() {
      row.innerHTML = row.innerHTML.replaceAll(record, `${record}2`);
      setRecordId(row, 99);
    },
    'row-rewired': () => setRecordId(row, getRowId(row.nextElementSibling ?? row.previousElementSibling)),
    // The server answers this variant's write with status 500.
    'server-error'() {},
    'page-error': () => onUse(() => { throw new TypeError('total is undefined'); }),
    'no-request': () => onUse(showSuccess),
    'extra-write': () => onUse(() => sendWrite('POST', 'accounts/1/deactivate')),
    'dropped-value': () => target.removeAttribute('name'),
    'changed-value': () => onSubmit((formData) => formData.set(target.name, '0')),
  };

  // Another link to the same URL would be a correct repair.
  if (type === 'link' && kind !== 'control') for (const link of document.querySelectorAll('a')) if (link !== target && link.href === target.href) link.remove();
  if (variant !== 'existing-sibling') rename();
  if (!rowSelector) moveTarget();
  variants[variant]();
  if (rowSelector) reorderRows();
}
