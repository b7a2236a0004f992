// Twenty faults, injected by the triage benchmark's proxy. Written before any suite was run against them. Model-labelled.
// `specs` only saves time: it names the files that run against the fault.

const redirectTo = (location) => ({ status: 302, headers: { location } });
const replaceText = (from, to) => ({ edits: [[from, to]] });

export const faults = {
  shop: {
    'wrong price': { specs: 'products', routes: { 'GET /products': replaceText('<td>12</td>', '<td>21</td>') } },
    'adding adds nothing': { specs: 'products', routes: { 'POST /api/basket': { status: 200, body: '{"message":"Teapot is in your basket"}' } } },
    'ordering crashes': { specs: 'basket', routes: { 'POST /orders': { status: 500 } } },
    'any password gets in': { specs: 'home', routes: { 'POST /': { status: 200, body: '<title>Products</title><h1>Products</h1>' } } },
    'basket link is wrong': { specs: 'basket|products', html: [['href="/basket"', 'href="/products"']] },
    'wrong total': { specs: 'basket|products', routes: { 'GET /basket': replaceText('data-testid="total">', 'data-testid="total">9') } },
  },
  django: {
    'search ignores its text': { specs: 'admin-auth-user', routes: { 'GET /admin/auth/user/': replaceText('name="q"', 'name="_popup_q" form="none"') } },
    'a new group is not saved': { specs: 'admin-auth-group-add', routes: { 'POST /admin/auth/group/add/': redirectTo('/admin/auth/group/') } },
    'a field is gone': { specs: 'admin-auth-user-id-change', html: [['type="email" name="email"', 'type="hidden" name="email"']] },
    'a script throws': { specs: 'admin', add: '<script>dashboard.start()</script>' },
    'the style sheet is missing': { specs: 'admin', routes: { 'GET /static/admin/css/base.css': { status: 404 } } },
    'errors are not shown': { specs: 'admin-auth-user-add', add: '<style>.errorlist, .errornote { display: none !important }</style>' },
    'a filter leads nowhere': { specs: 'admin-auth-user', html: [['?is_staff__exact=1', '?']] },
  },
  wagtail: {
    'a report crashes': { specs: 'admin-reports-locked', routes: { 'GET /admin/reports/locked/': { status: 500 } } },
    'the list is empty': { specs: 'admin-snippets-demo-author', add: '<script>document.querySelector("tbody")?.replaceChildren()</script>' },
    'a new redirect is not saved': { specs: 'admin-redirects-add', routes: { 'POST /admin/redirects/add/': redirectTo('/admin/redirects/') } },
    'live search fails': { specs: 'admin-users', routes: { 'GET /admin/users/results/': { status: 500 } } },
    'save is disabled': { specs: 'admin-collections-add', html: [['type="submit"', 'type="submit" disabled']] },
    'tabs do nothing': { specs: 'admin-account', add: '<script>addEventListener("click", (event) => event.target.closest("[role=tab]") && (event.preventDefault(), event.stopPropagation()), true)</script>' },
    'uploads fail': { specs: 'admin-documents-multiple-add', routes: { 'POST /admin/documents/multiple/add/': { status: 500 } } },
  },
};
