import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('date joined', async ({ page }) => {
  await page.goto('/admin/auth/user/4/change/');
  await page.getByRole('textbox', { name: 'Date joined:' }).fill('2020-02-03');
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.locator('.messagelist')).toContainText('was changed successfully');
});
