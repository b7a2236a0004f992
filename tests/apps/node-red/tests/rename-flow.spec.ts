import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('renames a flow', async ({ page }) => {
  const editor = new Editor(page);
  const label = '予備';
  await editor.open();
  await page.locator(`#workspace-tabs a[title="${label}"]`).dblclick();
  await page.locator('#node-input-name').fill(`${label}2`);
  await page.locator('#node-dialog-ok').click();
  await editor.deploy();
  await expect.poll(() => editor.getDeployedNames()).toContain('予備2');
});
