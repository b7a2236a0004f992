import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('deletes a node', async ({ page }) => {
  const editor = new Editor(page);
  await editor.open();
  await editor.editNode('n3');
  await page.locator('.editor-tray-toolbar').getByText('削除').click();
  await editor.deploy();
  await expect.poll(() => editor.getDeployedNames()).toEqual(['メイン', '予備', '開始', '記録']);
});
