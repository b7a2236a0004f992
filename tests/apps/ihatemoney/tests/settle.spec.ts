import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('shows who pays whom', async ({ page }) => {
  await new ProjectPage(page).open('coloc12');
  await page.getByRole('link', { name: 'Remboursements' }).click();
  await expect(page.locator('.split_bills tr', { hasText: 'Chloé' }).locator('td').nth(2)).toHaveText('20.00');
});
