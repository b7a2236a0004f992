import { test, expect } from '@playwright/test';

test('find book', async ({ page }) => {
  await page.goto('/');
  await page.getByText('Find a book').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByPlaceholder('id').fill('3');
  await page.getByRole('button', { name: 'Execute' }).click();
  await expect(page.locator('.live-responses-table')).toContainText('GET /books/3');
});
