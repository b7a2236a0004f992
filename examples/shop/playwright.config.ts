import { defineConfig } from '@playwright/test';

const port = process.env.PORT ?? '4317';

export default defineConfig({
  testDir: 'e2e/tests',
  use: { baseURL: process.env.BASE_URL ?? `http://127.0.0.1:${port}`, actionTimeout: 10_000 },
  ...(process.env.BASE_URL ? {} : { webServer: { command: 'node app/server.mjs', url: `http://127.0.0.1:${port}`, env: { PORT: port } } }),
});
