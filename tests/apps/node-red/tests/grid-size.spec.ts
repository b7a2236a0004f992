import { test, expect } from '@playwright/test';
import { Editor } from './editor';

test('saves the grid size', async ({ page }) => {
  await new Editor(page).open();
  await page.locator('#header a.button').last().click();
  await page.getByRole('link', { name: '設定', exact: true }).click();
  await page.getByLabel('グリッドの大きさ').fill('35');
  const saved = page.waitForRequest((request) => request.url().endsWith('/settings/user') && /"view-grid-size":"?35/.test(request.postData() ?? ''));
  await page.getByRole('button', { name: '閉じる' }).click();
  expect((await (await saved).response())?.ok()).toBe(true);
});
