import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('renames the project', async ({ page }) => {
  await new ProjectPage(page).open('coloc9');
  await page.getByRole('link', { name: 'Options' }).click();
  await page.getByLabel('Nom de projet').fill('Maison');
  await page.getByLabel('Code d’accès').fill('code-secret');
  await page.getByRole('button', { name: 'Éditer le projet' }).click();
  await expect(page.locator('#navbarProjectsLinks')).toContainText('Maison');
});
