import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('filters the palette', async ({ page }) => {
  await new Editor(page).open();
  await page.getByRole('textbox', { name: 'ノードを検索' }).pressSequentially('yaml');
  await expect(page.getByText('csv', { exact: true })).toBeHidden();
  await expect(page.locator('#palette_node_yaml')).toBeVisible();
});
