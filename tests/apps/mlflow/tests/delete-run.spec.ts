import { test, expect } from '@playwright/test';

test('deletes a run from the table', async ({ page }) => {
  await page.goto('/#/experiments/3');
  await page.getByRole('row').filter({ hasText: 'fraud-tuned' }).getByRole('checkbox').check();
  await page.getByRole('button', { name: 'Delete' }).click();
  await page.getByRole('dialog').getByRole('button', { name: 'Delete' }).click();
  await expect(page.getByText('fraud-tuned')).toBeHidden();
  await expect(page.getByText('fraud-baseline')).toBeVisible();
});
