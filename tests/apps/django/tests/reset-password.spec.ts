import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('reset password', async ({ page }) => {
  await page.goto('/admin/auth/user/2/change/');
  await page.getByRole('link', { name: 'this form' }).click();
  await page.getByRole('textbox', { name: 'Password:', exact: true }).fill('long-new-phrase');
  await page.getByRole('textbox', { name: 'Password (again):' }).fill('long-new-phrase');
  await page.getByRole('button', { name: 'Change password' }).click();
  await expect(page.locator('.messagelist')).toContainText('Password changed successfully.');
});
