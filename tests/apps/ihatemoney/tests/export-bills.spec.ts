import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('exports the bills as CSV', async ({ page }) => {
  await new ProjectPage(page).open('coloc11');
  await page.goto('/coloc11/edit');
  const downloadPromise = page.waitForEvent('download');
  await page.locator('.download-project .list-group-item').filter({ hasText: 'liste des factures' }).getByRole('link', { name: 'CSV' }).click();
  expect((await downloadPromise).suggestedFilename()).toBe('coloc11-bills.csv');
});
