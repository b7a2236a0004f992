import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('add user help', async ({ page }) => {
  await page.goto('/admin/auth/user/add/');
  await expect(page.locator('#user_form > p').first()).toContainText('First, enter a username and password.');
});
