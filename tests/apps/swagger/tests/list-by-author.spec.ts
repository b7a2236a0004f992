import { test, expect } from '@playwright/test';

test('list by author', async ({ page }) => {
  await page.goto('/');
  await page.locator('#operations-books-listBooks').locator('.opblock-summary > .opblock-summary-method').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByPlaceholder('author').fill('Woolf');
  await page.getByRole('button', { name: 'Execute' }).click();
  await expect(page.locator('.live-responses-table')).toContainText('author=Woolf');
});
