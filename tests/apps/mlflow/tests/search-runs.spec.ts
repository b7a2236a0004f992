import { test, expect } from '@playwright/test';
import { getByDataTestId } from './helpers';

test('searches runs by a metric', async ({ page }) => {
  await page.goto('/#/experiments/1');
  await expect(page.getByText('churn-baseline')).toBeVisible();
  await getByDataTestId(page, 'search-box').fill('metrics.accuracy > 0.9');
  await page.getByRole('button', { name: 'Search', exact: true }).click();
  await expect(page.getByText('churn-baseline')).toBeHidden();
  await expect(page.getByText('churn-ensemble')).toBeVisible();
});
