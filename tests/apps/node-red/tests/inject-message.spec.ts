import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('shows an injected message in the debug sidebar', async ({ page }) => {
  await new Editor(page).open();
  await page.locator('#red-ui-tab-debug-link-button').click();
  await page.locator('#n1 .node_button_button').click();
  await expect(page.locator('.debug-message-payload')).toContainText('こんにちは');
});
