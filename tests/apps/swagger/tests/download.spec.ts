import { test, expect } from '@playwright/test';

test('download', async ({ page }) => {
  await page.goto('/');
  await page.getByText('List books').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByRole('button', { name: 'Execute' }).click();
  await expect(page.locator('div.download-contents')).toBeVisible();
});
