import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler } from './wiki';

test('supprime un tiddler', async ({ page }) => {
  await openTiddler(page, 'Essai');
  await page.getByRole('button', { name: 'éditer' }).click();
  page.once('dialog', (dialog) => dialog.accept());
  await page.getByRole('button', { name: 'supprimer', exact: true }).click();
  await expect(page.locator('.tc-tiddler-frame')).toHaveCount(0);
  await expect.poll(() => fetchTiddler(page, 'Essai')).toBeNull();
});
