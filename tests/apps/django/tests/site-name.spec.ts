import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('site name', async ({ page }) => {
  await page.goto('/admin/auth/group/');
  await page.locator('h1#site-name a').click();
  await expect(page.locator('#content h1')).toHaveText('Site administration');
});
