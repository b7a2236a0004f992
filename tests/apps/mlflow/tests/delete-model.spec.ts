import { test, expect } from '@playwright/test';
import { chooseOverflowAction } from './helpers';

test('deletes a model', async ({ page }) => {
  await page.goto('/#/models/detector');
  await chooseOverflowAction(page, 'Delete');
  await page.getByRole('dialog').getByRole('button', { name: 'Delete' }).click();
  await expect(page.getByRole('link', { name: 'scorer' })).toBeVisible();
  await expect(page.getByRole('link', { name: 'detector' })).toBeHidden();
});
