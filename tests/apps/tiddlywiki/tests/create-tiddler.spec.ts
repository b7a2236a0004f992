import { expect, test } from '@playwright/test';
import { fetchTiddler, saveDraft } from './wiki';

test('crée un tiddler', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('button', { name: 'nouveau tiddler' }).click();
  await page.locator('input.tc-titlebar').fill('Crêpes');
  await page.frameLocator('iframe.tc-edit-texteditor').getByPlaceholder('Entrez le texte ici').fill('Farine, lait et œufs.');
  await saveDraft(page);
  await expect(page.getByRole('heading', { name: 'Crêpes' })).toBeVisible();
  await expect.poll(() => fetchTiddler(page, 'Crêpes')).toMatchObject({ text: 'Farine, lait et œufs.' });
});
