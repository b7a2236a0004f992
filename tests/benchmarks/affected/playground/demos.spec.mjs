// Tests of Vercel's Next.js App Router playground, which labels each part of a page with its file.

import { expect, test } from '@playwright/test';

const part = (page, label) => page.getByText(label, { exact: true }).filter({ visible: true }).first();
const link = (page, name) => page.getByRole('link', { name, exact: true }).last();

const pages = {
  '/': 'Examples',
  '/layouts/electronics/phones': '[section]/[category]/page.tsx',
  '/route-groups': '(main)/(shop)/page.tsx',
  '/route-groups/blog': '(main)/(marketing)/blog/page.tsx',
  '/route-groups/checkout': '(checkout)/page.tsx',
  '/route-groups/sports/balls': '[section]/[category]/page.tsx',
  '/parallel-routes/demographics': '@audience/demographics/page.tsx',
  '/loading': 'page.tsx',
  '/loading/clothing': '[section]/page.tsx',
  '/not-found/clothing/tops': '[section]/[category]/page.tsx',
  '/cached-routes': '<ProductList>',
  '/cached-components': '<ProductList> (Cacheable)',
  '/cached-functions': 'page.tsx (statically inferred)',
  '/remote-cache': '<ProductPrice> (Remote Cacheable)',
  '/private-cache': 'page.tsx (statically inferred)',
  '/private-cache/product/1/with-private': 'page.tsx (with-private)',
  '/partial-fallbacks': 'page.tsx (Cacheable)',
  '/use-link-status/sports': '[section]/page.tsx',
  '/view-transitions/posts/1': 'posts/[id]/page.tsx',
};
for (const [path, label] of Object.entries(pages)) {
  test(`shows ${path}`, async ({ page }) => {
    await page.goto(path);
    await expect(part(page, label)).toBeVisible();
  });
}

test('a tab opens a section under the same layout', async ({ page }) => {
  await page.goto('/layouts');
  await link(page, 'Clothing').click();
  await expect(part(page, '[section]/page.tsx')).toBeVisible();
});

test('one slot navigates while the other stays', async ({ page }) => {
  await page.goto('/parallel-routes');
  await link(page, 'Impressions').click();
  await expect(part(page, '@views/impressions/page.tsx')).toBeVisible();
});

test('an error stays inside its boundary', async ({ page }) => {
  await page.goto('/error');
  await expect(async () => {
    await page.getByRole('button', { name: 'Trigger Error' }).first().click();
    await expect(part(page, 'error.tsx')).toBeVisible({ timeout: 500 });
  }).toPass({ timeout: 5000 });
});

test('an unknown section is not found', async ({ page }) => {
  await page.goto('/not-found/does-not-exist');
  await expect(part(page, 'not-found.tsx')).toBeVisible();
});

test('the menu leads to the shared counter', async ({ page }) => {
  await page.goto('/');
  await link(page, 'Client Context').click();
  await expect(page.getByRole('button', { name: '0 Clicks' }).first()).toBeVisible();
});
