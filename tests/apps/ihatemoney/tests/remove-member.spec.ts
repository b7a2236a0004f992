import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('removes a member who has no bills', async ({ page }) => {
  const project = new ProjectPage(page);
  await project.open('coloc4');
  await project.getMemberRow('David').hover();
  await project.getMemberRow('David').getByRole('button', { name: 'désactiver' }).click();
  await page.getByRole('button', { name: 'c’est sûr' }).click();
  await expect(project.getMemberRow('David')).toHaveCount(0);
  await expect(project.getMemberRow('Alice')).toBeVisible();
});
