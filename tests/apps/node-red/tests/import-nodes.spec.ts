import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('imports nodes into a new flow', async ({ page }) => {
  await new Editor(page).open();
  await page.keyboard.press('Control+i');
  await page.locator('#clipboard-import').fill(JSON.stringify([{ id: 'n9', type: 'comment', name: '輸入品', x: 100, y: 100, wires: [] }]));
  // The dialog validates on keyup, which fill() does not send.
  await page.keyboard.press('End');
  await page.getByRole('link', { name: '新規のタブ' }).click();
  await page.getByRole('button', { name: '読み込み', exact: true }).click();
  await expect(page.locator('svg').getByText('輸入品')).toBeAttached();
});
