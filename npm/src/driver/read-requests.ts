// Requests that read with POST: matching them against `readRequests` entries, and recognizing them by name or body.

import type { Classifier } from './request-classifier';

/** One call of a request. A batch of JSON-RPC or tRPC has several. */
export interface RemoteCall {
  path: string;
  /** The name that selects the server's handler, `paginated` for a body that requests one page of a list, or empty. */
  operation: string;
}

const OPERATION_FIELDS = ['method', '_method', 'action', 'op', 'operation', 'operationName', 'command', 'cmd'];
const PAGINATED = 'paginated';
const WRITE_CATEGORIES = ['signOut', 'delete', 'revert', 'change', 'writeMessage'];

function parseBodyObjects(body: string): Record<string, unknown>[] {
  try {
    return [JSON.parse(body)].flat().filter((value) => typeof value === 'object' && value !== null);
  } catch {
    const multipartFields = [...body.matchAll(/; name="([^"]+)"\r\n\r\n(.*)\r\n/g)].map(([, name, value]) => [name, value]);
    return [Object.fromEntries(body.startsWith('--') ? multipartFields : new URLSearchParams(body))];
  }
}

export function listRemoteCalls(url: string, body: string | null | undefined): RemoteCall[] {
  const { pathname, searchParams } = new URL(url);
  const objects = [Object.fromEntries(searchParams), ...parseBodyObjects(body ?? '')];
  const names = objects.flatMap((object) => OPERATION_FIELDS.map((field) => object[field])).filter((name) => typeof name === 'string');
  const hasField = (pattern: RegExp): boolean => objects.some((object) => Object.keys(object).some((field) => pattern.test(field)));
  const isPaginated = hasField(/^(page|page_?(number|index)|offset|skip|cursor)$/i) && hasField(/^(limit|page_?size|per_?page|take)$/i);
  const operations = names.length ? names : [isPaginated ? PAGINATED : ''];
  // tRPC joins the procedures of a batch with commas.
  const directory = pathname.slice(0, pathname.lastIndexOf('/') + 1);
  const paths = searchParams.has('batch') ? pathname.slice(directory.length).split(',').map((name) => directory + name) : [pathname];
  return paths.flatMap((path) => operations.map((operation) => ({ path, operation })));
}

/** The part of `call.path` that the first matching entry does not spell out, or `undefined` if no entry matches. */
export function matchReadEntry(entries: string[], call: RemoteCall): string | undefined {
  for (const entry of entries) {
    const [, pattern, anchor, operation = ''] = /^(.*?)(?:(\$)(?:#(.*))?)?$/s.exec(entry)!;
    const source = pattern!.split(/(\*\*?)/).map((part) => (part === '**' ? '(.*)' : part === '*' ? '([^/]*)' : part.replace(/[^\w/]/g, '\\$&'))).join('');
    const match = new RegExp(`^${source}${anchor ? '' : '(.*)'}$`).exec(call.path);
    // Pagination only narrows what an entry with no operation allows.
    if (match && (!anchor || operation === call.operation || (!operation && call.operation === PAGINATED))) return match.slice(1).join('/');
  }
  return undefined;
}

/** The entry that allows `call` for any record id, and no other call. */
export function formatReadEntry({ path, operation }: RemoteCall, classifier: Classifier): string {
  return `${path.split('/').map((segment) => (classifier.isId(segment) ? '*' : segment)).join('/')}$${operation && `#${operation}`}`;
}

/** `post` is more often a noun. */
const hasWriteTerm = (name: string, classifier: Classifier): boolean =>
  WRITE_CATEGORIES.some((category) => classifier.hasTerm(category, classifier.splitWords(name).filter((word) => word !== 'post').join(' ')));

/** Whether `name` is a query, as `/orders/search`, `orders.list` and `getOrders` are. */
export function isQueryName(name: string, classifier: Classifier): boolean {
  const [verb = '', ...objects] = classifier.splitWords(name.split(/[/.:]/).findLast(Boolean) ?? '');
  // A POST to `/messages/read`, `/status` or `/search-history` usually stores something.
  const isAmbiguous = !/^(get|fetch)$/.test(verb) && (verb === 'read' || [verb, ...objects].some((word) => /^(status|history|validate)$/.test(word)));
  const namesQuery = objects.length ? classifier.hasTerm('queryVerb', verb) : /^(get|fetch)$/.test(verb) || classifier.hasTerm('queryRoute', verb);
  return namesQuery && !isAmbiguous && !objects.some((word) => /^(and|or)$/.test(word)) && !hasWriteTerm(name, classifier);
}

/** Classifies a call that a page sends by itself as it loads. A page does not need the response of a `write` to render. */
export function classifyRemoteCall({ path, operation }: RemoteCall, classifier: Classifier): 'read' | 'write' | 'unknown' {
  const name = operation && operation !== PAGINATED ? operation : path;
  if (hasWriteTerm(`${path} ${operation}`, classifier)) return 'write';
  if (isQueryName(name, classifier)) return 'read';
  if (classifier.hasTerm('telemetry', name) || (!operation && /\/(visits?|page-?views?|hits?)\/?$/i.test(path))) return 'write';
  // A table may store its page size as a preference.
  if (operation === PAGINATED && /s\/?$/.test(path) && !/setting|pref|option|config|state|views/i.test(path)) return 'read';
  return classifier.hasTerm('eventLog', name.split('/').findLast(Boolean) ?? '') && !/stats/i.test(name) ? 'write' : 'unknown';
}
