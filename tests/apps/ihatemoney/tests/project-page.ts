import { expect, type Page } from '@playwright/test';

export class ProjectPage {
  constructor(readonly page: Page) {}

  async open(projectId: string) {
    await this.page.goto(`/authenticate?project_id=${projectId}`);
    await this.page.locator('input[name="password"]').fill('code-secret');
    await this.page.keyboard.press('Enter');
    await expect(this.page).toHaveURL(`/${projectId}/`);
  }

  getBillRow(description: string) {
    return this.page.locator('#bill_table tbody tr', { hasText: description });
  }

  getMemberRow(name: string) {
    return this.page.locator('table.balance tr', { hasText: name });
  }

  async addMember(name: string) {
    await this.page.getByPlaceholder('Ajouter un⋅e participant⋅e').fill(name);
    await this.page.getByRole('button', { name: 'Ajouter', exact: true }).click();
  }
}
