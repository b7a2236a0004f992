import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler, saveDraft } from './wiki';

test('clone un tiddler', async ({ page }) => {
  await openTiddler(page, 'Ratatouille');
  await page.locator('.tc-tiddler-controls').getByRole('button', { name: 'plus' }).click();
  await page.getByText('cloner', { exact: true }).click();
  await page.locator('input.tc-titlebar').fill('Tian');
  await saveDraft(page);
  await expect.poll(() => fetchTiddler(page, 'Tian')).toMatchObject({ text: 'Aubergines, courgettes et tomates.' });
});
