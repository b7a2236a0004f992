import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('splits a bill between two members', async ({ page }) => {
  const project = new ProjectPage(page);
  await project.open('coloc6');
  await page.locator('#new-bill > a').click();
  await page.locator('#what').fill('Taxi');
  await page.locator('#amount').fill('20');
  await page.getByText('Tout décocher').click();
  for (const name of ['Bruno', 'David']) {
    await page.getByRole('checkbox', { name }).check();
  }
  await page.locator('#bill-form #submit').click();
  await expect(project.getBillRow('Taxi')).toContainText('Bruno, David');
});
