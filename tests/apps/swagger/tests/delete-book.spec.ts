import { test, expect } from '@playwright/test';

test('delete book', async ({ page }) => {
  await page.goto('/');
  await page.locator('.opblock-delete .opblock-summary > .opblock-summary-path').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByPlaceholder('id').fill('7');
  await page.getByRole('button', { name: 'Execute' }).click();
  await expect(page.locator('.live-responses-table')).toContainText('DELETE /books/7');
});
