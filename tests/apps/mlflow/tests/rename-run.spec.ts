import { test, expect } from '@playwright/test';
import { chooseOverflowAction, getByDataTestId, openRun } from './helpers';

test('renames a run', async ({ page }) => {
  await openRun(page, 4, 1);
  await chooseOverflowAction(page, 'Rename');
  await page.getByLabel('New run name').fill('ranking-control');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(getByDataTestId(page, 'runs-header')).toHaveText('ranking-control');
});
