// Each title starts with what healing should make of the test once the pages of flows.mjs have changed.

import { expect, test } from '@playwright/test';

const clickButton = async (page, name) => {
  await page.getByRole('button', { name }).click();
};
const expectDone = (page) => expect(page.getByRole('status')).toHaveText('Done');

test('proposed ELEMENT_NOT_INTERACTABLE: a button in a menu', async ({ page }) => {
  await page.goto('/menu');
  await page.getByRole('button', { name: 'Duplicate' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a button in the menu of its row', async ({ page }) => {
  await page.goto('/row-menu');
  await page.getByRole('row', { name: 'Ben' }).getByRole('button', { name: 'Archive' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a new confirmation', async ({ page }) => {
  await page.goto('/confirmation');
  await clickButton(page, 'Senden');
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a new confirmation before a URL check', async ({ page }) => {
  await page.goto('/confirmation-then-url');
  await page.getByRole('button', { name: 'Senden' }).click();
  await expect(page).toHaveURL(/#sent/, { timeout: 1500 });
});

test('proposed ELEMENT_NOT_INTERACTABLE: a confirmation that is gone', async ({ page }) => {
  await page.goto('/no-confirmation');
  await page.getByRole('button', { name: 'Senden' }).click();
  await page.getByRole('button', { name: 'Ja' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a native confirmation', async ({ page }) => {
  await page.goto('/native-confirmation');
  await page.getByRole('button', { name: 'Publish' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a notice in the way', async ({ page }) => {
  await page.goto('/notice');
  await page.getByText('Save').click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a new page in a wizard', async ({ page }) => {
  await page.goto('/wizard');
  await page.getByRole('button', { name: 'Next' }).click();
  await expect(page.getByText('Summary')).toBeVisible();
  await page.getByRole('button', { name: 'Finish' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a select that is now a combobox', async ({ page }) => {
  await page.goto('/combobox');
  await page.getByLabel('Roast').selectOption('1');
  await page.getByRole('button', { name: 'Order' }).click();
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a field that commits on blur', async ({ page }) => {
  await page.goto('/commit-on-blur');
  await page.getByLabel('Note').fill('Call back');
  await expectDone(page);
});

test('proposed ELEMENT_NOT_INTERACTABLE: a field that lost its default', async ({ page }) => {
  await page.goto('/no-default');
  await page.getByRole('button', { name: 'Pay' }).click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: a field that is checked before it is filled', async ({ page }) => {
  await page.goto('/checked-field');
  const amount = page.getByRole('spinbutton');
  await expect(amount).toBeVisible();
  await amount.fill('12');
  await page.getByRole('button', { name: 'Save' }).click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: new option values', async ({ page }) => {
  await page.goto('/option-values');
  await page.getByLabel('Roast').selectOption('1');
  await page.getByRole('button', { name: 'Order' }).click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: one of two unlabelled inputs', async ({ page }) => {
  await page.goto('/adjacent-inputs');
  await page.locator('#phone1').fill('555-0101');
  await page.getByRole('button', { name: 'Save' }).click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: a template literal', async ({ page }) => {
  const id = 7;
  await page.goto('/template');
  await page.getByText(`Order ${id}`).click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: a count that gained hidden copies', async ({ page }) => {
  await page.goto('/hidden-copies');
  await expect(page.locator('button')).toHaveCount(2);
});

test('healed SELECTOR_CHANGED: a list', async ({ page }) => {
  await page.goto('/list');
  await expect(page.locator('.item')).toHaveText(['Tea', 'Milk']);
});

test('healed SELECTOR_CHANGED: a locator that only isVisible uses', async ({ page }) => {
  await page.goto('/optional');
  if (await page.locator('#accept').isVisible()) await page.getByText('Accept').click();
  await expect(page.getByRole('status')).toHaveText('Done', { timeout: 1500 });
});

test('healed SELECTOR_CHANGED: an element that gained a role', async ({ page }) => {
  await page.goto('/gained-role');
  await page.locator('#save').click();
  await page.getByText('Keep').click();
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: the second candidate', async ({ page }) => {
  await page.goto('/backtrack');
  await clickButton(page, 'Add');
  await expectDone(page);
  await clickButton(page, 'Merken');
  await expectDone(page);
});

test('healed SELECTOR_CHANGED: unrelated changes', async ({ page }) => {
  await page.goto('/noise');
  await page.getByRole('button', { name: 'Details' }).click();
  await expect(page.getByText('Weight')).toBeVisible();
});

test('refused ELEMENT_NOT_INTERACTABLE: a button under a footer', async ({ page }) => {
  await page.goto('/covered');
  await page.getByRole('button', { name: 'Send reading' }).click();
  await expectDone(page);
});

test('refused SELECTOR_CHANGED: a button that is in no menu', async ({ page }) => {
  await page.goto('/gone');
  await page.getByRole('button', { name: 'Publish' }).click();
  await expectDone(page);
});
