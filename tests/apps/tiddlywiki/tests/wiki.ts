import type { Page } from '@playwright/test';

/** Opens the wiki with `title` as its only open tiddler. */
export async function openTiddler(page: Page, title: string) {
  await page.goto(`/#${title}:${title}`);
}

export async function saveDraft(page: Page) {
  await page.getByRole('button', { name: 'ok', exact: true }).click();
}

/** Returns the server's copy of the tiddler, or null if there is none. */
export async function fetchTiddler(page: Page, title: string) {
  const response = await page.request.get(`/recipes/default/tiddlers/${encodeURIComponent(title)}`);
  return response.ok() ? response.json() : null;
}
