import { expect, test } from '@playwright/test';
import { fetchTiddler, openTiddler } from './wiki';

test('renomme un tiddler', async ({ page }) => {
  await openTiddler(page, 'Soupe');
  await page.getByTitle('Édite ce tiddler').click();
  await page.locator('.tc-tiddler-edit-frame').getByRole('textbox').first().fill('Potage');
  await page.getByTitle('Confirme les changements apportés à ce tiddler').click();
  await expect(page.locator('h2.tc-title').first()).toHaveText('Potage');
  await expect.poll(() => fetchTiddler(page, 'Potage')).toMatchObject({ text: 'Poireaux et carottes.' });
});
