// Serves each scenario's pages under /NAME/, mutated or not, and records the writes that it receives.

import { text } from 'node:stream/consumers';
import { mutatePage } from './mutate-page.mjs';

// Every write ends here, so the assertion is weak on purpose: a wrong element would pass it.
const RESULT_PAGE = '<!doctype html><meta charset="utf-8"><p role="status">OK</p>';

export const renderTest = ({ name, path, steps }) => `test('${name}', async ({ page }) => {
  await page.goto('/${name}${path}');
${steps.map((step) => `  await page.${step};\n`).join('')}  await expect(page.getByRole('status')).toHaveText('OK');
});
`;

/** The order of fields is ignored, and so is the value of a submit input, which is its label. Its name is compared. */
function normalizeBody(body) {
  return body.split('&').map((field) => field.replace(/^(_save|_continue|_addanother)=.*/, '$1')).toSorted().join('&');
}

export class MutationSite {
  /** By scenario name. */
  mutations = {};
  /** `{ name, request }` for each write, where `request` is its method, URL and body. */
  writes = [];

  /** `pages` has HTML by language and path. `stylesheets` has CSS by path. */
  constructor({ scenarios, pages, stylesheets = {} }) {
    Object.assign(this, { scenarios, pages, stylesheets });
  }

  /** Starts a round, and returns the writes since the last one. */
  setMutations(mutations) {
    this.mutations = mutations;
    return this.writes.splice(0);
  }

  listUnexpectedWrites(baselineWrites) {
    return this.writes.filter((write) => !baselineWrites.some(({ name, request }) => name === write.name && request === write.request));
  }

  async handleRequest(request, response) {
    const send = (status, body, headers) => response.writeHead(status, { 'content-type': 'text/html; charset=utf-8', ...headers }).end(body);
    const { pathname, searchParams } = new URL(request.url, 'http://localhost');
    if (pathname in this.stylesheets) return send(200, this.stylesheets[pathname], { 'content-type': 'text/css', 'cache-control': 'max-age=3600' });
    const scenario = this.scenarios.find(({ name }) => pathname.startsWith(`/${name}/`));
    if (!scenario) return send(204);
    const mutation = this.mutations[scenario.name];
    // A destructive link changes data with a GET.
    if (request.method !== 'GET' || searchParams.has('delete')) {
      this.writes.push({ name: scenario.name, request: `${request.method} ${request.url} ${normalizeBody(await text(request).catch(() => ''))}` });
      if (mutation?.variant === 'server-error') return send(500, RESULT_PAGE);
      if (request.method === 'POST') return send(303, '', { location: `/${scenario.name}/result` });
    }
    return send(200, this.#renderPage(scenario, pathname.slice(scenario.name.length + 1), mutation));
  }

  #renderPage(scenario, path, mutation) {
    const pages = this.pages[scenario.language];
    // A record that a mutation adds has the page of record 2.
    const html = (pages[path] ?? pages[path.replace('/99/', '/2/')] ?? RESULT_PAGE).replaceAll(/(<a [^>]*href|<form [^>]*action)="\//g, `$1="/${scenario.name}/`);
    if (!mutation || path !== scenario.path) return html;
    const { target, type, rowSelector, locatorClass, record } = scenario;
    return `${html}<script>(${mutatePage})(${JSON.stringify({ target, type, rowSelector, locatorClass, record })}, ${JSON.stringify(mutation)})</script>`;
  }
}
