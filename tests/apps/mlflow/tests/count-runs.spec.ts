import { test, expect } from '@playwright/test';

test('shows the number of runs', async ({ page }) => {
  await page.goto('/#/experiments/8');
  await expect(page.getByText('routing-tuned')).toBeVisible();
  await expect(page.getByText('matching runs')).toHaveText('Showing 3 matching runs');
});
