import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('grant all', async ({ page }) => {
  await page.goto('/admin/auth/group/1/change/');
  await page.getByRole('link', { name: 'Choose all' }).click();
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.locator('.messagelist')).toContainText('was changed successfully');
});
