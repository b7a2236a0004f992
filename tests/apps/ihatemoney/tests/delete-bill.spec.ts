import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('deletes a bill', async ({ page }) => {
  const project = new ProjectPage(page);
  await project.open('coloc8');
  await project.getBillRow('Cinéma').getByRole('link', { name: 'supprimer' }).click();
  await expect(project.getBillRow('Cinéma')).toHaveCount(0);
  await expect(project.getBillRow('Courses')).toBeVisible();
});
