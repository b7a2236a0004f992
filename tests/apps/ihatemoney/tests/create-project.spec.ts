import { test, expect } from '@playwright/test';

test('creates a project', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('textbox', { name: 'Nom de projet' }).fill('Vacances');
  await page.locator('#creation-form #password').fill('soleil-2024');
  await page.getByRole('textbox', { name: 'Email' }).fill('ana@example.com');
  await page.getByRole('button', { name: 'Créer', exact: true }).click();
  await expect(page).toHaveURL(/\/vacances\//);
  await expect(page.locator('#navbarProjectsLinks')).toContainText('Vacances');
});
