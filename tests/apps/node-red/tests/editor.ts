import type { Page } from '@playwright/test';

const FLOWS = [
  { id: 't1', type: 'tab', label: 'メイン' },
  { id: 't2', type: 'tab', label: '予備' },
  { id: 'n1', type: 'inject', z: 't1', name: '開始', topic: '', payload: 'こんにちは', payloadType: 'str', repeat: '', crontab: '', once: false, x: 150, y: 80, wires: [['n2']] },
  { id: 'n2', type: 'debug', z: 't1', name: '記録', active: true, tosidebar: true, complete: 'payload', x: 350, y: 80, wires: [] },
  { id: 'n3', type: 'comment', z: 't1', name: 'メモ書き', info: '', x: 150, y: 160, wires: [] },
];

export class Editor {
  constructor(readonly page: Page) {}

  /** Replaces the deployed flows, and opens the editor on them. */
  async open() {
    await this.page.request.post('/flows', { data: FLOWS });
    await this.page.goto('/');
    await this.page.locator('g#n1').waitFor({ timeout: 30_000 });
  }

  async editNode(id: string) {
    await this.page.locator(`g#${id}`).dblclick();
  }

  async deploy() {
    await this.page.getByRole('link', { name: 'デプロイ' }).click();
  }

  /** The labels and names of the deployed flows and nodes. */
  async getDeployedNames() {
    const nodes: { name?: string; label?: string }[] = await (await this.page.request.get('/flows')).json();
    return nodes.map((node) => node.name ?? node.label);
  }
}
