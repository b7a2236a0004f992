import { test, expect } from '@playwright/test';

test('moves a model version to staging', async ({ page }) => {
  await page.goto('/#/models/scorer/versions/1');
  await page.getByRole('status').filter({ hasText: 'None' }).click();
  await page.getByRole('menuitem').filter({ hasText: 'Staging' }).click();
  await page.getByRole('button', { name: 'OK' }).click();
  await expect(page.getByRole('cell', { name: 'Stage' })).toContainText('Staging');
});
