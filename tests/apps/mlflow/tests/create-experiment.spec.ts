import { test, expect } from '@playwright/test';

test('creates an experiment', async ({ page }) => {
  await page.goto('/#/experiments/0');
  await page.getByRole('img', { name: 'New Experiment' }).click();
  await page.getByRole('textbox', { name: '* Experiment Name' }).fill('translation');
  await page.getByRole('button', { name: 'Create' }).click();
  await expect(page.getByRole('link', { name: 'translation' })).toBeVisible();
});
