import { test, expect } from '@playwright/test';

test('members with key', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('button', { name: 'Authorize' }).click();
  await page.locator('.auth-container input').fill('k2');
  await page.locator('form').getByRole('button', { name: 'Authorize' }).click();
  await page.getByRole('button', { name: 'Close' }).click();
  await page.getByText('List members').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByRole('button', { name: 'Execute' }).click();
  await expect(page.locator('.live-responses-table')).toContainText('k2');
});
