import { test, expect } from '@playwright/test';

test('version badge', async ({ page }) => {
  await page.goto('/');
  await expect(page.locator('.version-stamp')).toHaveText('OAS3');
});
