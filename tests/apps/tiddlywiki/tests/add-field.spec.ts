import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler, saveDraft } from './wiki';

test('ajoute un champ', async ({ page }) => {
  await openTiddler(page, 'Quiche');
  await page.getByRole('button', { name: 'éditer' }).click();
  await page.getByPlaceholder('nom du champ').fill('portions');
  await page.locator('.tc-edit-field-add-value input').fill('6');
  await saveDraft(page);
  await expect.poll(() => fetchTiddler(page, 'Quiche')).toMatchObject({ fields: { portions: '6' } });
});
