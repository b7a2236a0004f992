// Saves and restores a signed-in session. Playwright's storage state lacks `sessionStorage`, and by default IndexedDB.

import type { BrowserContext, Page } from '@playwright/test';

export type SessionState = Awaited<ReturnType<BrowserContext['storageState']>> & {
  /** Playwright ignores this field. */
  sessionStorage?: { origin: string; entries: [string, string][] };
};

export async function captureSessionState(page: Page): Promise<SessionState> {
  const context = page.context();
  // Playwright cannot serialize every value that IndexedDB can store.
  const state = await context.storageState({ indexedDB: true }).catch(() => context.storageState());
  const entries = await page.evaluate(() => Object.entries<string>(sessionStorage));
  return entries.length ? { ...state, sessionStorage: { origin: new URL(page.url()).origin, entries } } : state;
}

/** Fills the `sessionStorage` of a new `page` once, so that a sign-out can still clear it. It sends no request. */
export async function restoreSessionStorage(page: Page, state: SessionState | undefined): Promise<void> {
  if (!state?.sessionStorage) return;
  const { origin, entries } = state.sessionStorage;
  await page.route(`${origin}/`, (route) => route.fulfill({ contentType: 'text/html', body: '<link rel="icon" href="data:,">' }), { times: 1 });
  await page.goto(`${origin}/`);
  await page.evaluate((saved) => saved.forEach(([name, value]) => sessionStorage.setItem(name, value)), entries);
  await page.goto('about:blank');
}
