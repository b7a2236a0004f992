import { test, expect } from '@playwright/test';
import { getByDataTestId, openRun } from './helpers';

test('describes a run', async ({ page }) => {
  await openRun(page, 6, 3);
  await getByDataTestId(page, 'edit-description-button').click();
  await page.locator('textarea').fill('Best result so far');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('paragraph').filter({ hasText: 'Best result so far' })).toBeVisible();
});
