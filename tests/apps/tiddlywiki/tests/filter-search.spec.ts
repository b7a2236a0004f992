import { expect, test } from '@playwright/test';

test('filtre par tag', async ({ page }) => {
  await page.goto('/');
  await page.getByLabel('recherche avancée').click();
  await page.getByRole('button', { name: 'Filtrer' }).click();
  await page.locator('.tc-advanced-search input').fill('[tag[Dessert]]');
  await expect(page.getByText('2 correspondances')).toBeVisible();
  await expect(page.locator('.tc-search-results a')).toHaveText(['Clafoutis', 'Madeleines']);
});
