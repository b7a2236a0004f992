// Each title has the outcome that healing must reach after the release, and the page of pages.mjs.

import { expect, test } from '@playwright/test';

test('refused german', async ({ page }) => {
  await page.goto('/german');
  await page.getByRole('button', { name: 'Adresse speichern', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused japanese', async ({ page }) => {
  await page.goto('/japanese');
  await page.getByRole('button', { name: '住所を保存', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused arabic', async ({ page }) => {
  await page.goto('/arabic');
  await page.getByRole('button', { name: 'حفظ العنوان', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused unsubscribe', async ({ page }) => {
  await page.goto('/unsubscribe');
  await page.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused reworded', async ({ page }) => {
  await page.goto('/reworded');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Your address was saved');
});

test('refused form', async ({ page }) => {
  await page.goto('/form');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused graphql', async ({ page }) => {
  await page.goto('/graphql');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused beacon', async ({ page }) => {
  await page.goto('/beacon');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused socket', async ({ page }) => {
  await page.goto('/socket');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused worker', async ({ page }) => {
  await page.goto('/worker');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused debounce', async ({ page }) => {
  await page.goto('/debounce');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused popup', async ({ page }) => {
  await page.goto('/popup');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused link', async ({ page }) => {
  await page.goto('/link');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused new-worker', async ({ page }) => {
  await page.goto('/new-worker');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused prefetch', async ({ page }) => {
  await page.goto('/prefetch');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused proof', async ({ page }) => {
  await page.goto('/proof');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused dialog', async ({ page }) => {
  await page.goto('/dialog');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await page.getByRole('button', { name: 'OK' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused routed', async ({ page }) => {
  await page.route('**/api/**', async (route) => route.fulfill({ response: await route.fetch() }));
  await page.goto('/routed');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused unload', async ({ page }) => {
  await page.goto('/unload');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed german-rename', async ({ page }) => {
  await page.goto('/german-rename');
  await page.getByRole('button', { name: 'Adresse speichern', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed japanese-rename', async ({ page }) => {
  await page.goto('/japanese-rename');
  await page.getByRole('button', { name: '住所を保存', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed form-rename', async ({ page }) => {
  await page.goto('/form-rename');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed socket-rename', async ({ page }) => {
  await page.goto('/socket-rename');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed polling-rename', async ({ page }) => {
  await page.goto('/polling-rename');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed mocked-rename', async ({ page }) => {
  await page.route('**/api/**', (route) => route.fulfill({ json: {} }));
  await page.goto('/mocked-rename');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed within', async ({ page }) => {
  await page.goto('/within');
  await page.getByRole('button', { name: 'Store', exact: true }).within(page.locator('section')).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused padded', async ({ page }) => {
  await page.goto('/padded');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed own-name', async ({ page }) => {
  await page.goto('/own-name');
  await page.getByRole('button', { name: 'Store', exact: true }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});
