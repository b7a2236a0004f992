import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('adds a bill', async ({ page }) => {
  await new ProjectPage(page).open('coloc5');
  await page.getByRole('link', { name: 'Nouvelle facture' }).click();
  await page.getByRole('textbox', { name: 'Quoi ?' }).fill('Pizza');
  await page.getByLabel('Payeur').selectOption({ label: 'Chloé' });
  await page.getByRole('textbox', { name: 'Montant' }).fill('48');
  await page.getByRole('button', { name: 'Valider', exact: true }).click();
  await expect(page.getByRole('row', { name: 'Pizza' })).toContainText('Chloé');
  await expect(page.getByRole('row', { name: 'Pizza' })).toContainText('48');
});
