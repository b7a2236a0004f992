import { expect, test } from '@playwright/test';
import { fetchTiddler } from './wiki';

test('change le titre du wiki', async ({ page }) => {
  await page.goto('/');
  await page.getByRole('button', { name: 'panneau de contrôle' }).click();
  await page.getByRole('row', { name: 'Titre de ce TiddlyWiki' }).getByRole('textbox').fill('Recettes de famille');
  await expect(page.locator('.tc-site-title')).toHaveText('Recettes de famille');
  await expect.poll(() => fetchTiddler(page, '$:/SiteTitle')).toMatchObject({ text: 'Recettes de famille' });
});
