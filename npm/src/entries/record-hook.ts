// Preloaded into `playwright codegen`, to observe and trace the browser context that it opens.

import { createRequire } from 'node:module';
import type { Browser, BrowserType } from '@playwright/test';
import { observeInput } from '../driver/input-observer';
import { RecordingCapture } from '../driver/recording-capture';

interface Settings {
  /** The script that Node runs, from which the project's Playwright is resolved. */
  cli: string;
  eventLog: string;
  captureLog: string;
  trace: string | null;
}

/** Older recorders perform each click themselves and drop keys meanwhile, which a snapshot prolongs. */
const MIN_SNAPSHOT_MINOR_VERSION = 66;

function observeBrowser(browser: Browser, { eventLog, captureLog, trace }: Settings, snapshots: boolean): Browser {
  const createContext = browser.newContext.bind(browser);
  const closeBrowser = browser.close.bind(browser);
  browser.newContext = async (options) => {
    const context = await createContext(options);
    const capture = snapshots ? new RecordingCapture(context, captureLog) : undefined;
    await capture?.start();
    await observeInput(context, eventLog, (page) => void capture?.observePage(page));
    if (trace !== null) await context.tracing.start({ screenshots: true, snapshots });
    browser.close = async (closeOptions) => {
      // A browser that has already quit has no trace to save, and no page to reload.
      if (trace !== null) await context.tracing.stop({ path: trace }).catch(() => {});
      await capture?.observeReload((storageState) => createContext({ ...options, storageState })).catch(() => {});
      return closeBrowser(closeOptions);
    };
    return context;
  };
  return browser;
}

const settings: Settings = JSON.parse(process.env.E2E_AI_RECORD ?? '');
const requireFromCli = createRequire(settings.cli);
const minorVersion = Number(requireFromCli('playwright/package.json').version.split('.')[1]);
const playwright: Record<'chromium' | 'firefox' | 'webkit', BrowserType> = requireFromCli('playwright');
for (const browserType of [playwright.chromium, playwright.firefox, playwright.webkit]) {
  const launchBrowser = browserType.launch.bind(browserType);
  browserType.launch = async (options) => observeBrowser(await launchBrowser(options), settings, minorVersion >= MIN_SNAPSHOT_MINOR_VERSION);
}
