import { test, expect } from '@playwright/test';

test('tags a model', async ({ page }) => {
  await page.goto('/#/models/tagger');
  await page.getByRole('button', { name: 'Tags' }).click();
  await page.getByPlaceholder('Name').fill('team');
  await page.getByPlaceholder('Value').fill('search');
  await page.locator('[data-test-id="add-tag-button"]').click();
  await expect(page.getByRole('row', { name: 'team' })).toContainText('search');
});
