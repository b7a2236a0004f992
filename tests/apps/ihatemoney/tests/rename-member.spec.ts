import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('renames a member', async ({ page }) => {
  const project = new ProjectPage(page);
  await project.open('coloc3');
  await project.getMemberRow('Bruno').hover();
  await project.getMemberRow('Bruno').getByRole('button', { name: 'éditer' }).click();
  await page.getByLabel('Nom').fill('Boris');
  await page.getByRole('button', { name: 'Ajouter' }).click();
  await expect(project.getBillRow('Essence')).toContainText('Boris');
});
