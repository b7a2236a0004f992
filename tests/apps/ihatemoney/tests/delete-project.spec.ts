import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('deletes the project', async ({ page }) => {
  await new ProjectPage(page).open('coloc10');
  await page.goto('/coloc10/edit');
  await page.locator('#delete-project').click();
  await page.getByRole('link', { name: 'c’est sûr' }).click();
  await expect(page.getByText('Projet supprimé')).toBeVisible();
});
