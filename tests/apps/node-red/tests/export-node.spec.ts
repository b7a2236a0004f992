import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('exports the selected node', async ({ page }) => {
  await new Editor(page).open();
  await page.locator('g#n3').click();
  await page.keyboard.press('Control+e');
  await page.getByRole('link', { name: 'インデント付きのJSONフォーマット' }).click();
  await expect(page.getByRole('dialog').getByRole('textbox')).toHaveValue(/"name": "メモ書き"/);
});
