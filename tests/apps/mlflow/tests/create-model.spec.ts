import { test, expect } from '@playwright/test';

test('registers a model', async ({ page }) => {
  await page.goto('/#/models');
  await page.getByRole('button', { name: 'Create Model' }).click();
  await page.locator('#modelName').fill('summarizer');
  await page.getByRole('button', { name: 'Create', exact: true }).click();
  await expect(page).toHaveURL(/#\/models\/summarizer$/);
});
