import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('lists the input category first', async ({ page }) => {
  await new Editor(page).open();
  await expect(page.locator('[id*="palette-header-"]:visible').first()).toHaveText('入力');
});
