import type { Page } from '@playwright/test';

export const getByDataTestId = (page: Page, id: string) => page.locator(`[data-test-id="${id}"]`);

export const openRun = (page: Page, experimentId: number, runNumber: number) =>
  page.goto(`/#/experiments/${experimentId}/runs/${`${experimentId}${runNumber}`.padStart(32, '0')}`);

export async function chooseOverflowAction(page: Page, action: string) {
  await getByDataTestId(page, 'overflow-menu-trigger').click();
  await page.getByRole('menuitem', { name: action }).click();
}
