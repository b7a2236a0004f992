import { test, expect } from '@playwright/test';

test('test', async ({ page }) => {
  await page.goto('http://127.0.0.1:4317/');
  await page.getByRole('textbox', { name: 'Email' }).click();
  await page.getByRole('textbox', { name: 'Email' }).fill('ada@example.test');
  await page.getByRole('textbox', { name: 'Email' }).press('Tab');
  await page.getByRole('textbox', { name: 'Password' }).fill('open-sesame-42');
  await page.getByRole('button', { name: 'Sign in' }).click();
  await page.getByRole('row', { name: 'Teapot' }).getByRole('button', { name: 'Add' }).click();
  await expect(page.getByRole('status')).toContainText('Teapot is in your basket');
  await page.locator('.basket-link').click();
  await page.getByRole('textbox', { name: 'Coupon' }).click();
  await page.getByRole('textbox', { name: 'Coupon' }).fill('SAVE10');
  await page.getByRole('button', { name: 'Apply' }).click();
  await expect(page.getByTestId('total')).toHaveText('90');
  // Dialog: answered as recorded
  page.once('dialog', (dialog) => dialog.accept());
  await page.getByRole('button', { name: 'Place order' }).click();
  await expect(page.getByRole('heading', { name: 'Thank you' })).toBeVisible();
});
