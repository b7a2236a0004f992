import { test, expect } from '@playwright/test';

test('collapse tag', async ({ page }) => {
  await page.goto('/');
  await page.locator('h4#operations-tag-members').click();
  await expect(page.getByText('List members')).toBeHidden();
});
