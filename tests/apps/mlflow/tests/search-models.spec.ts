import { test, expect } from '@playwright/test';

test('searches models by name', async ({ page }) => {
  const modelName = 'ranker';
  await page.goto('/#/models');
  await expect(page.getByRole('link', { name: 'scorer' })).toBeVisible();
  await page.getByPlaceholder('Search by model names or tags').fill(modelName);
  await page.keyboard.press('Enter');
  await expect(page.getByRole('link', { name: 'scorer' })).toBeHidden();
  await expect(page.locator(`td a[href$="/models/${modelName}"]`)).toBeVisible();
});
