import { test, expect } from '@playwright/test';

test('renames an experiment', async ({ page }) => {
  await page.goto('/#/experiments/0');
  const item = page.locator('[data-test-id="experiment-list-item"]', { hasText: 'pricing' });
  await item.locator('[data-test-id="rename-experiment-button"]').click();
  await page.getByLabel('New experiment name').fill('discounts');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('link', { name: 'discounts' })).toBeVisible();
});
