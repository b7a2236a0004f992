import { expect, test } from '@playwright/test';

test('ouvre un tiddler récent', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('button', { name: 'Récents' }).click();
  await page.getByRole('link', { name: 'Madeleines' }).click();
  await expect(page.getByRole('heading', { name: 'Madeleines' })).toBeVisible();
});
