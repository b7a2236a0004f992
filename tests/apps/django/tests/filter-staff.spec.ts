import { test, expect } from '@playwright/test';

test.use({ storageState: 'auth.json' });

test('filter staff', async ({ page }) => {
  await page.goto('/admin/auth/user/');
  await page.locator('#changelist-filter > ul').first().getByRole('link', { name: 'No' }).click();
  await expect(page.locator('.paginator')).toContainText('3 users');
});
