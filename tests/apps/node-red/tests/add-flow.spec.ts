import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('adds a flow', async ({ page }) => {
  const editor = new Editor(page);
  await editor.open();
  await page.locator('#btn-sidemenu').click();
  await page.getByRole('link', { name: 'フロー', exact: true }).hover();
  await page.getByRole('link', { name: 'フローを新規追加' }).click();
  await editor.deploy();
  await expect.poll(() => editor.getDeployedNames()).toContain('フロー 1');
});
