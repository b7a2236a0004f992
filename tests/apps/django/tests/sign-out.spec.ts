import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('sign out', async ({ page }) => {
  await page.goto('/admin/');
  await page.getByRole('link', { name: 'Log out' }).click();
  await expect(page.locator('#content')).toContainText('Logged out');
});
