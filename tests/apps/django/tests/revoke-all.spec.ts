import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('revoke all', async ({ page }) => {
  await page.goto('/admin/auth/group/2/change/');
  await page.locator('#id_permissions_remove_all_link').click();
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.locator('.messagelist')).toContainText('was changed successfully');
});
