import { test, expect } from '@playwright/test';

test('filters the experiment list', async ({ page }) => {
  await page.goto('/#/experiments/0');
  await page.getByPlaceholder('Search Experiments').fill('spe');
  await expect(page.getByRole('link', { name: 'speech' })).toBeVisible();
  await expect(page.getByRole('link', { name: 'vision' })).toBeHidden();
});
