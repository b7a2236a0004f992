import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler, saveDraft } from './wiki';

test('retire un tag', async ({ page }) => {
  await openTiddler(page, 'Gratin');
  await page.getByLabel('éditer').click();
  await page.locator('.tc-tag-label', { hasText: 'Hiver' }).getByRole('button', { name: '×' }).click();
  await saveDraft(page);
  await expect.poll(() => fetchTiddler(page, 'Gratin')).toMatchObject({ tags: 'Plat' });
});
