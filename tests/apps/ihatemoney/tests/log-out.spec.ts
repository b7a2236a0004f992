import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('logs out', async ({ page }) => {
  await new ProjectPage(page).open('coloc1');
  await page.getByRole('link', { name: 'Coloc 1' }).click();
  await page.getByRole('link', { name: 'Se déconnecter' }).click();
  await expect(page.locator('#authentication-form')).toBeVisible();
  await page.goto('/coloc1/');
  await expect(page).toHaveURL(/authenticate/);
});
