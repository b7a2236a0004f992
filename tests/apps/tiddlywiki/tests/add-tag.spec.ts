import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler, saveDraft } from './wiki';

test('ajoute un tag', async ({ page }) => {
  await openTiddler(page, 'Tapenade');
  await page.getByRole('button', { name: 'éditer' }).click();
  await page.getByPlaceholder('nom du tag').fill('Apéritif');
  await page.locator('.tc-edit-tags').getByRole('button', { name: 'ajouter' }).click();
  await saveDraft(page);
  await expect(page.locator('.tc-tags-wrapper').first()).toContainText('Apéritif');
  await expect.poll(() => fetchTiddler(page, 'Tapenade')).toMatchObject({ tags: 'Apéritif' });
});
