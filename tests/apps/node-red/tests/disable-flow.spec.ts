import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('disables a flow', async ({ page }) => {
  const editor = new Editor(page);
  await editor.open();
  await page.getByRole('link', { name: '予備' }).dblclick();
  await page.getByRole('button', { name: '状態' }).click();
  await page.getByRole('button', { name: '完了' }).click();
  await editor.deploy();
  await expect.poll(async () => (await (await page.request.get('/flow/t2')).json()).disabled).toBe(true);
});
