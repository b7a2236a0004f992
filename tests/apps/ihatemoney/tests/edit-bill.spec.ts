import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('edits a bill', async ({ page }) => {
  const project = new ProjectPage(page);
  const description = 'Essence';
  await project.open('coloc7');
  await page.locator(`tr:has-text("${description}") a[title="éditer"]`).click();
  await page.locator('#what').fill(`${description} et péage`);
  await page.locator('input[value="Valider"]').click();
  await expect(project.getBillRow('péage')).toContainText('Bruno');
});
