// Filters, in Chromium, the responses through which a page could send requests that nothing intercepts.

import type { CDPSession } from '@playwright/test';

interface PausedResponse {
  requestId: string;
  responseStatusCode?: number;
  responseHeaders?: { name: string; value: string }[];
}

/**
 * Answers a response of resource type `Other`, which a worker's script and a file of speculation rules both have.
 * It fails the rules, whose URLs the browser itself would fetch, and starts a script with `workerScript`.
 */
export async function filterResponse(session: CDPSession, { requestId, responseStatusCode, responseHeaders: headers = [] }: PausedResponse, workerScript: string | undefined): Promise<unknown> {
  const contentType = headers.find(({ name }) => /^content-type$/i.test(name))?.value ?? '';
  if (/speculationrules/i.test(contentType)) return session.send('Fetch.failRequest', { requestId, errorReason: 'Aborted' });
  if (!workerScript || responseStatusCode !== 200 || !/(java|ecma)script/i.test(contentType)) return session.send('Fetch.continueRequest', { requestId });
  const { body, base64Encoded } = await session.send('Fetch.getResponseBody', { requestId });
  const source = Buffer.from(body, base64Encoded ? 'base64' : 'utf8').toString().replace(/^\ufeff?(#!.*)?/, '');
  const directive = /^(\s|\/\/.*\n|\/\*([^*]|\*(?!\/))*\*\/)*(['"])use strict\3/.test(source.slice(0, 5000)) ? '"use strict";' : '';
  const responseHeaders = headers.filter(({ name }) => !/^content-(length|encoding)$/i.test(name));
  return session.send('Fetch.fulfillRequest', { requestId, responseCode: 200, responseHeaders, body: Buffer.from(`${directive}${workerScript};\n${source}`).toString('base64') });
}
