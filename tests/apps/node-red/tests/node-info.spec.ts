import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('shows the type of the selected node', async ({ page }) => {
  await new Editor(page).open();
  await page.locator('g#n3').click();
  await expect(page.getByRole('row', { name: '型' })).toContainText('comment');
});
