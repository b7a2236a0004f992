// Each title starts with what healing should make of the test once the pages of kinds.mjs have changed.

import { expect, test } from '@playwright/test';

const SAVE = '#save-btn';

test('healed TIMING_ISSUE: a slow button', async ({ page }) => {
  await page.goto('/slow-button');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed TIMING_ISSUE: a glance at a slow button', async ({ page }) => {
  await page.goto('/slow-button');
  expect(await page.getByRole('button', { name: 'Save' }).isVisible()).toBe(true);
});

test('healed ELEMENT_NOT_INTERACTABLE: a button that is slow to enable', async ({ page }) => {
  await page.goto('/slow-to-enable');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed STATE_NOT_READY: a text that is read too early', async ({ page }) => {
  await page.goto('/slow-text');
  const total = await page.locator('#total').textContent();
  expect(total).toBe('Total 90');
});

test('healed STATE_NOT_READY: a list that is counted too early', async ({ page }) => {
  await page.goto('/slow-list');
  expect(await page.getByRole('listitem').count()).toBe(3);
});

test('healed STATE_NOT_READY: a spinner that lingers', async ({ page }) => {
  await page.goto('/slow-spinner');
  await expect(page.getByRole('progressbar')).toBeHidden();
});

test('healed NAVIGATION_FAILURE: a slow next page', async ({ page }) => {
  await page.goto('/slow-page');
  await page.getByRole('button', { name: 'Next' }).click();
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed NAVIGATION_FAILURE: a URL that is read too early', async ({ page }) => {
  await page.goto('/slow-url');
  await page.getByRole('button', { name: 'Next' }).click();
  expect(page.url()).toContain('#paid');
});

test('healed SELECTOR_CHANGED: a button in a frame', async ({ page }) => {
  await page.goto('/framed');
  const editor = page.frameLocator('iframe');
  await editor.getByRole('button', { name: 'Save', exact: true }).click();
  await expect(editor.getByRole('status')).toHaveText('Done');
});

test('healed SELECTOR_CHANGED: a selector in a constant', async ({ page }) => {
  await page.goto('/new-id');
  await page.click(SAVE);
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed SELECTOR_CHANGED: a locator that finds two', async ({ page }) => {
  await page.goto('/twice');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('healed SELECTOR_CHANGED: five breaks', async ({ page }) => {
  await page.goto('/redesigned');
  await page.getByLabel('Email').fill('ana@example.test');
  await page.getByPlaceholder('City').fill('Lyon');
  await page.getByTestId('terms').check();
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.locator('.title')).toHaveText('Account');
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('proposed ASSERTION_MISMATCH: a reworded message', async ({ page }) => {
  await page.goto('/reworded');
  await expect(page.locator('#note')).toHaveText('Your order was placed');
});

test('proposed ASSERTION_MISMATCH: a reworded heading', async ({ page }) => {
  await page.goto('/greeting');
  await expect(page.getByRole('heading', { name: 'Welcome back' })).toBeVisible();
});

test('proposed ELEMENT_NOT_INTERACTABLE: a button behind a menu', async ({ page }) => {
  await page.goto('/behind-menu');
  await page.getByRole('button', { name: 'Save' }).click();
  await expect(page.getByRole('status')).toHaveText('Done');
});

test('refused ASSERTION_MISMATCH: a wrong total', async ({ page }) => {
  await page.goto('/wrong-total');
  await expect(page.locator('#total')).toHaveText('Total 90');
});

test('refused ASSERTION_MISMATCH: a missing item', async ({ page }) => {
  await page.goto('/short-list');
  await expect(page.getByRole('listitem')).toHaveCount(3);
});
