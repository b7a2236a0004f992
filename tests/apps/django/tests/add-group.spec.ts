import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('add group', async ({ page }) => {
  await page.goto('/admin/auth/group/add/');
  await page.getByRole('textbox', { name: 'Name:' }).fill('Interns');
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.locator('.messagelist')).toContainText('was added successfully');
});
