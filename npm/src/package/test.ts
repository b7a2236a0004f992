// `e2e-ai/test`: Playwright's `test`, with the `agent` fixture.

import * as path from 'node:path';
import { test as base, type Fixtures, type PlaywrightTestArgs, type PlaywrightTestOptions } from '@playwright/test';
import { Agent } from './goals/agent';
import { ServerConnection } from './goals/connection';
import { TrafficRecorder } from './goals/traffic';
import { requireUntracedCalls } from '../driver/playwright-internals';

export { expect } from '@playwright/test';
export { unique } from './goals/unique';
export type { Agent, ExtractOptions, GoalOptions } from './goals/agent';

export interface AgentFixtures {
  agent: Agent;
  _agentTraffic: TrafficRecorder;
}

export interface AgentWorkerFixtures {
  _agentConnection: ServerConnection;
}

/** For a project that has a `test` of its own: `test.extend(agentFixtures)`. */
export const agentFixtures: Fixtures<AgentFixtures, AgentWorkerFixtures, PlaywrightTestArgs & PlaywrightTestOptions> = {
  _agentConnection: [
    // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's dependencies from this pattern.
    async ({}, use, { config }) => {
      const connection = new ServerConnection(config.configFile ? path.dirname(config.configFile) : process.cwd());
      await use(connection);
      connection.close();
    },
    { scope: 'worker', box: true },
  ],
  // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's dependencies from this pattern.
  _agentTraffic: [({}, use) => use(new TrafficRecorder()), { scope: 'test', box: true }],
  // Hooks and other fixtures load pages and type passwords before `agent` is set up.
  context: async ({ context, _agentTraffic }, use, { config }) => {
    requireUntracedCalls(context, config.version);
    await _agentTraffic.watchContext(context);
    await use(context);
  },
  agent: async ({ _agentConnection, _agentTraffic, page, baseURL, actionTimeout, testIdAttribute }, use, testInfo) => {
    const agent = new Agent(_agentConnection, _agentTraffic, page, testInfo, { baseURL, actionTimeout, testIdAttribute });
    await use(agent);
    await Agent.dispose(agent);
  },
};

export const test = base.extend<AgentFixtures, AgentWorkerFixtures>(agentFixtures);
