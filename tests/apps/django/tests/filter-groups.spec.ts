import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('filter groups', async ({ page }) => {
  await page.goto('/admin/auth/group/1/change/');
  await page.getByPlaceholder('Filter').fill('session');
  await expect(page.locator('#id_permissions_from')).toContainText('Can add session');
});
