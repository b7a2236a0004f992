import { test, expect } from '@playwright/test';

test('request schema', async ({ page }) => {
  await page.goto('/');
  await page.getByText('Add a book').click();
  await page.locator('a.tablinks[data-name="model"]').click();
  await expect(page.locator('.model-example')).toContainText('pages');
});
