import { test, expect } from '@playwright/test';
import { ProjectPage } from './project-page';

test('adds a member', async ({ page }) => {
  const project = new ProjectPage(page);
  await project.open('coloc2');
  await project.addMember('Émile');
  await expect(project.getMemberRow('Émile')).toContainText('0');
});
