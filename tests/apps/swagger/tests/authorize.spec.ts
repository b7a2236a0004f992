import { test, expect } from '@playwright/test';

test('authorize', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('button', { name: 'Authorize' }).click();
  await page.locator('.modal-ux').getByRole('textbox').fill('k1');
  await page.locator('.modal-ux').getByRole('button', { name: 'Authorize' }).click();
  await expect(page.locator('.modal-ux')).toContainText('Authorized');
});
