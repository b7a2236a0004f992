import { test, expect } from '@playwright/test';
import { openRun } from './helpers';

test('tags a run', async ({ page }) => {
  await openRun(page, 5, 2);
  await page.getByRole('button', { name: 'Tags (1)' }).click();
  await page.getByRole('textbox', { name: 'tag name' }).fill('stage');
  await page.getByRole('textbox', { name: 'tag value' }).fill('review');
  await page.getByRole('button', { name: 'Add', exact: true }).click();
  await expect(page.getByText('review')).toBeVisible();
});
