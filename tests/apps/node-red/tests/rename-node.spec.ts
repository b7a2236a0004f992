import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('renames a node', async ({ page }) => {
  const editor = new Editor(page);
  await editor.open();
  await editor.editNode('n2');
  await page.getByPlaceholder('名前').fill('監査');
  await page.getByRole('button', { name: '完了' }).click();
  await page.locator('#btn-deploy').click();
  await expect.poll(() => editor.getDeployedNames()).toContain('監査');
});
