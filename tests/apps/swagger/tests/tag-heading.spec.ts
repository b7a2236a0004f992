import { test, expect } from '@playwright/test';

test('tag heading', async ({ page }) => {
  await page.goto('/');
  await page.getByPlaceholder('Filter by tag').fill('memb');
  await expect(page.locator('h4.opblock-tag')).toContainText('members');
});
