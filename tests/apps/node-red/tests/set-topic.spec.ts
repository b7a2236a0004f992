import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('sets the topic of an inject node', async ({ page }) => {
  const editor = new Editor(page);
  await editor.open();
  await editor.editNode('n1');
  await page.getByRole('textbox', { name: 'トピック' }).fill('greeting');
  await page.getByRole('button', { name: '完了' }).click();
  await editor.deploy();
  await expect.poll(async () => (await page.request.get('/flows')).text()).toContain('"topic":"greeting"');
});
