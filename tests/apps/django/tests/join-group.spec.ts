import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('join group', async ({ page }) => {
  await page.goto('/admin/auth/user/3/change/');
  await page.locator('#id_groups_from').selectOption('Editors');
  await page.locator('#id_groups_add_link').click();
  await expect(page.locator('#id_groups_to')).toContainText('Editors');
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.locator('.messagelist')).toContainText('was changed successfully');
});
