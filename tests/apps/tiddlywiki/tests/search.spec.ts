import { expect, test } from '@playwright/test';

test('trouve un tiddler par son texte', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('searchbox').fill('cerises');
  await page.locator('.tc-search-drop-down').getByRole('link', { name: 'Clafoutis' }).click();
  await expect(page.locator('.tc-story-river').getByText('Cerises, lait et farine.')).toBeVisible();
});
