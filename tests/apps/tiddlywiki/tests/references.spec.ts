import { expect, test } from '@playwright/test';
import { openTiddler } from './wiki';

test('liste les références', async ({ page }) => {
  await openTiddler(page, 'Ratatouille');
  await page.locator('.tc-tiddler-controls').getByLabel('plus').click();
  await page.getByRole('button', { name: 'informations' }).click();
  await page.getByText('Références', { exact: true }).click();
  await expect(page.locator('.tc-tiddler-info').getByRole('link')).toHaveText(['Accueil']);
});
