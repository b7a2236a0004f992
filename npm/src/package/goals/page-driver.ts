// Executes e2e-ai's commands on one page. It makes no decisions.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Dialog, Frame, Locator, Page } from '@playwright/test';
import { serializeDocument, getElementIndexes } from '../../driver/observe';
import { runUntraced } from '../../driver/playwright-internals';
import { waitUntilStable, type StabilityOptions } from '../../driver/stability';
import { FieldValues, installFieldWatcher, type FieldValue } from './fields';
import { GuardController } from './guard-controller';
import { readTexts, type PageTexts } from './texts';
import type { NavigationFilter, TrafficRecorder } from './traffic';

/** The calls that make a locator. An argument may be a locator too, as `{ chain }`. */
type LocatorPlan = { method: string; args: any[] }[];

interface Action {
  verb: 'click' | 'dblclick' | 'hover' | 'check' | 'uncheck' | 'fill' | 'select' | 'press' | 'goto';
  plan: LocatorPlan;
  value: string;
  timeout: number;
  /** Keeps the call, and so its value, out of the trace and the report. */
  isSecret: boolean;
  /** How to answer a dialog, unless the test does. With none, Playwright dismisses it. */
  dialog: 'accept' | 'dismiss' | null;
}

export type DriverCommand =
  | { do: 'sleep'; millis: number }
  | ({ do: 'waitUntilStable' } & StabilityOptions)
  | { do: 'captureFrame'; frame: LocatorPlan }
  | { do: 'readTexts'; maxPartLength: number; origins: string[] }
  | { do: 'resolve'; plan: LocatorPlan }
  | { do: 'count'; plan: LocatorPlan }
  | { do: 'find'; plan: LocatorPlan; timeout: number }
  | ({ do: 'perform' } & Action)
  | { do: 'arm'; isSubstitute: boolean }
  | { do: 'abortDeferred' }
  | ({ do: 'restrictNavigation' } & NavigationFilter);

/** Playwright transfers one string from a page in less than half the time that it takes for a tree. */
const serializeToJson = new Function('roots', `return JSON.stringify([(${serializeDocument})(roots), (${installFieldWatcher})()()])`) as (roots: Element[]) => string;

export class PageDriver {
  readonly guardController: GuardController;
  private readonly dialogs: string[] = [];
  private readonly reportedValues = new Set<string>();
  private onDialog?: (dialog: Dialog) => void;
  private removeNavigationFilter?: () => Promise<void>;

  constructor(private readonly page: Page, private readonly traffic: TrafficRecorder) {
    this.guardController = GuardController.watchContext(page.context());
  }

  takeUpdate(): object {
    const { page, traffic, reportedValues } = this;
    const isNew = ({ value, isPassword }: FieldValue): boolean => reportedValues.size < reportedValues.add(`${isPassword} ${value}`).size;
    const fieldValues = traffic.listFieldValues().filter(isNew);
    return { url: page.url(), pageId: traffic.getPageId(page), isClosed: page.isClosed(), dialogs: this.dialogs.splice(0), fieldValues, ...traffic.takeUpdate() };
  }

  async executeCommand(command: DriverCommand): Promise<unknown> {
    const { page } = this;
    switch (command.do) {
      case 'sleep':
        return sleep(command.millis);
      case 'waitUntilStable':
        return waitUntilStable(page, command);
      case 'captureFrame':
        return runUntraced(page, () => this.describeFrame(command.frame));
      case 'readTexts':
        return runUntraced(page, () => this.readFrameTexts(page.mainFrame(), command.maxPartLength, command.origins));
      case 'resolve':
        return runUntraced(page, () => this.buildLocator(command.plan).evaluateAll(getElementIndexes));
      case 'count':
        return runUntraced(page, () => this.buildLocator(command.plan).count());
      case 'find':
        return runUntraced(page, () => this.buildLocator(command.plan).getAttribute('href', { timeout: command.timeout }).then((href) => ({ href })));
      case 'arm':
        return this.guardController.arm(command.isSubstitute);
      case 'abortDeferred':
        return this.guardController.guard.abortDeferred();
      case 'restrictNavigation':
        this.removeNavigationFilter = await this.traffic.filterNavigation(page.context(), command);
        return null;
      case 'perform': {
        this.traffic.actionCount += 1;
        this.guardController.advance();
        this.setDialogAnswer(command.dialog);
        const tryAction = (): Promise<string | null> => this.performAction(command).then(() => null, (error: Error) => error.message);
        return command.isSecret ? runUntraced(page, tryAction) : tryAction();
      }
    }
  }

  async endStep(hasFailed: boolean): Promise<void> {
    this.setDialogAnswer(null);
    await this.guardController.endStep(hasFailed);
    await this.removeNavigationFilter?.();
  }

  private async describeFrame(frame: LocatorPlan): Promise<unknown> {
    const [snapshot, fieldValues] = JSON.parse(await this.buildLocator([...frame, { method: 'locator', args: [':root'] }]).evaluateAll(serializeToJson));
    FieldValues.watchContext(this.page.context()).add(fieldValues);
    return snapshot;
  }

  /** The texts of `frame`, and then those of each visible frame in it that has one of the `origins` or inherits its own. */
  private async readFrameTexts(frame: Frame, maxPartLength: number, origins: string[]): Promise<PageTexts[]> {
    const texts = await frame.locator(':root').evaluateAll(readTexts, maxPartLength);
    if (!texts) throw new Error('The frame has no document.');
    const readChild = async (child: Frame): Promise<PageTexts[]> => {
      const url = URL.parse(child.url());
      if (!url || (url.protocol !== 'about:' && !origins.includes(url.origin))) return [];
      const element = await child.frameElement();
      const isVisible = await element.isVisible().finally(() => element.dispose());
      return isVisible ? this.readFrameTexts(child, maxPartLength, origins) : [];
    };
    return [texts, ...(await Promise.all(frame.childFrames().map(readChild))).flat()];
  }

  private buildLocator(plan: LocatorPlan): Locator {
    const buildArgument = (value: any): unknown => (value?.chain ? this.buildLocator(value.chain) : value?.has ? { ...value, has: buildArgument(value.has) } : value);
    const locator = plan.reduce((scope: any, { method, args }) => scope[method](...args.map(buildArgument)), this.page);
    // `e2e-ai heal` intercepts each locator whose creation it observed, but goals repair their own.
    return Object.create(locator);
  }

  private async performAction({ verb, plan, value, timeout }: Action): Promise<unknown> {
    if (verb === 'goto') return this.page.goto(value, { timeout });
    if (!plan.length) return this.page.keyboard.press(value);
    const target = this.buildLocator(plan);
    if (verb === 'select') return target.selectOption(value, { timeout });
    return verb === 'fill' || verb === 'press' ? target[verb](value, { timeout }) : target[verb]({ timeout });
  }

  private setDialogAnswer(answer: Action['dialog']): void {
    if (this.onDialog) this.page.off('dialog', this.onDialog);
    this.onDialog = undefined;
    if (!answer) return;
    const hasTestListener = [this.page, this.page.context()].some((source: any) => source.listenerCount('dialog'));
    this.onDialog = (dialog) => {
      this.dialogs.push(dialog.message());
      // A `beforeunload` dialog is always accepted, as Playwright does by default.
      if (!hasTestListener) dialog[dialog.type() === 'beforeunload' ? 'accept' : answer]().catch(() => {});
    };
    this.page.on('dialog', this.onDialog);
  }
}
