// The `agent` fixture. It sends each step to e2e-ai, and executes its commands until the step finishes.

import { test, type Page, type TestInfo } from '@playwright/test';
import { disableRetries, onPassedCheck, requireGoalInternals } from '../../driver/playwright-internals';
import { PageDriver, type DriverCommand } from './page-driver';
import type { ServerConnection } from './connection';
import type { TrafficRecorder } from './traffic';
import { redactSecrets } from './redaction';
import { findUniqueValues } from './unique';

type Values = Record<string, string | number | boolean | undefined>;

export interface GoalOptions {
  /** Values for the goal's `{names}`. Each set of them has its own replay. */
  params?: Values;
  /** Values that differ in each run, such as a new record's id. One replay serves them all. */
  varying?: Values;
  /** Values that no model, replay or report gets. */
  secrets?: Values;
  /** The maximum number of model actions or, in `waitFor`, of model calls. */
  maxSteps?: number;
  /** For the whole step, in milliseconds. */
  timeout?: number;
  /** The page to act on, instead of the test's own. */
  page?: Page;
}

/** A schema of Zod 4, or of any library that implements Standard Schema with JSON Schema. */
interface StandardSchema<T> {
  '~standard': {
    types?: { output: T } | undefined;
    validate(value: unknown): unknown;
  };
}

export interface ExtractOptions<T> extends GoalOptions {
  /** A JSON Schema, or a Zod schema. With none, the answer is a string. */
  schema?: StandardSchema<T> | { type: string | string[]; [keyword: string]: unknown };
}

interface StepResult {
  do: 'finish';
  value?: unknown;
  error?: string;
  isStale?: boolean;
  note?: string;
  warnings: string[];
  /** A replay will be written if a check of the page passes. */
  awaitsCheck?: boolean;
  /** Every secret that the test has used so far. */
  secrets: string[];
}

/** The `millis` of `extendTestTimeout` is the step's total extension. */
type TimeoutCommand = { do: 'setStepTimeout'; millis: number; message: string } | { do: 'extendTestTimeout'; millis: number };

let attemptCount = 0;

function stringifyValues(values: Values = {}): Record<string, string | null> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value === undefined || value === null ? null : String(value)]));
}

export class Agent {
  private readonly attempt = ++attemptCount;
  private stopListening?: () => void;
  private pendingSave: Promise<unknown> = Promise.resolve();
  private activeStepCount = 0;
  private secrets: string[] = [];

  constructor(private readonly connection: ServerConnection, private readonly traffic: TrafficRecorder, private readonly page: Page, private readonly info: TestInfo, private readonly useOptions: object) {
    requireGoalInternals(page, info);
    traffic.isSetup = false;
    void traffic.watchContext(page.context());
  }

  /** Reaches a goal: from its replay, by its literal words, or with the model. */
  async act(goal: string, options: GoalOptions = {}): Promise<void> {
    await test.step(`agent.act ${goal}`, () => this.runStep('act', goal, options), { box: true });
  }

  /** Fails unless the statement is true of the page, once the page is stable. */
  async assert(statement: string, options: GoalOptions = {}): Promise<void> {
    await test.step(`agent.assert ${statement}`, () => this.runStep('assert', statement, options), { box: true });
  }

  /** Waits until the statement is true of the page. */
  async waitFor(statement: string, options: GoalOptions = {}): Promise<void> {
    await test.step(`agent.waitFor ${statement}`, () => this.runStep('waitFor', statement, options), { box: true });
  }

  /** Reads something from the page. */
  async extract<T = string>(request: string, { schema, ...options }: ExtractOptions<T> = {}): Promise<T> {
    const standard: any = schema?.['~standard'];
    const extractValue = async (): Promise<T> => {
      if (standard && !standard.jsonSchema) throw new Error('This schema cannot be written as JSON Schema. Pass a JSON Schema, or one of Zod 4.2 or later.');
      const value = await this.runStep('extract', request, options, standard?.jsonSchema.input({ target: 'draft-2020-12' }) ?? schema);
      const validation = standard ? await standard.validate(value) : { value };
      if (validation.issues) throw new Error(`The extracted value does not fit the schema: ${JSON.stringify(validation.issues)}`);
      return validation.value;
    };
    return await test.step(`agent.extract ${request}`, extractValue, { box: true });
  }

  static async dispose(agent: Agent): Promise<void> {
    agent.stopListening?.();
    // The test timed out in a step, which must not continue into the next test.
    if (agent.activeStepCount) agent.connection.close();
    await agent.pendingSave;
    if (agent.info.errors.length && agent.secrets.length) await redactSecrets(agent.info, agent.page.context(), agent.secrets);
  }

  private async runStep(kind: string, goal: string, options: GoalOptions, schema?: unknown): Promise<unknown> {
    const { info } = this;
    const page = options.page ?? this.page;
    await this.traffic.watchContext(page.context());
    const params = Object.entries(stringifyValues(options.params));
    const isVarying = ([, value]: [string, string | null]): boolean => findUniqueValues(value ?? '').length > 0;
    const goalUniqueValues = findUniqueValues(String(goal)).map((value, index) => [`unique${index + 1}`, value]);
    const step = {
      kind,
      goal,
      attempt: this.attempt,
      test: { file: info.file, title: info.titlePath.slice(1).join(' › '), project: info.project.name },
      params: Object.fromEntries(params.filter((param) => !isVarying(param))),
      varying: { ...Object.fromEntries([...goalUniqueValues, ...params.filter(isVarying)]), ...stringifyValues(options.varying) },
      secrets: stringifyValues(options.secrets),
      maxSteps: options.maxSteps,
      timeout: options.timeout,
      schema,
      viewport: page.viewportSize(),
      ...this.useOptions,
    };
    const driver = new PageDriver(page, this.traffic);
    this.activeStepCount += 1;
    let result: StepResult | undefined;
    try {
      result = await this.connection.runExchange((sendRequest) => this.serveCommands(step, driver, sendRequest));
    } finally {
      this.activeStepCount -= 1;
      await driver.endStep(!result || Boolean(result.error));
    }
    this.secrets = result.secrets;
    if (result.note) info.annotations.push({ type: 'goal', description: result.note });
    this.logWarnings(result);
    if (result.isStale) disableRetries(info);
    if (result.error) throw new Error(result.error);
    if (kind === 'assert' || kind === 'waitFor') this.confirmVerified();
    if (result.awaitsCheck) this.stopListening ??= onPassedCheck(this.page, info.config.version, () => this.confirmVerified());
    return result.value;
  }

  private async serveCommands(step: object, driver: PageDriver, sendRequest: <T>(message: object) => Promise<T>): Promise<StepResult> {
    let [timer, extensionMs, isFinished]: [NodeJS.Timeout | undefined, number, boolean] = [undefined, 0, false];
    let expire: (error: Error) => void;
    const expired = new Promise<never>((_, reject) => (expire = reject));
    const runCommandLoop = async (): Promise<StepResult> => {
      let command = await sendRequest<DriverCommand | TimeoutCommand | StepResult>({ step, update: driver.takeUpdate() });
      while (command.do !== 'finish' && !isFinished) {
        let value;
        if (command.do === 'setStepTimeout') {
          const { message } = command;
          timer = setTimeout(() => expire(new Error(message)), command.millis);
        } else if (command.do === 'extendTestTimeout') {
          if (this.info.timeout) this.info.setTimeout(this.info.timeout + command.millis - extensionMs);
          extensionMs = command.millis;
        } else {
          value = await driver.guardController.serveDuring(driver.executeCommand(command), (message) => sendRequest({ ...message, update: driver.takeUpdate() }));
        }
        command = await sendRequest({ value: value ?? null, update: driver.takeUpdate() });
      }
      return command as StepResult;
    };
    try {
      return await Promise.race([runCommandLoop(), expired]);
    } finally {
      isFinished = true;
      clearTimeout(timer);
    }
  }

  private confirmVerified(): void {
    // After a soft failure, a passing check does not verify the goal.
    if (!this.stopListening || this.info.errors.length) return;
    this.stopListening();
    this.stopListening = undefined;
    const saveResult = this.connection.runExchange((sendRequest) => sendRequest<StepResult>({ verifiedAttempt: this.attempt }));
    this.pendingSave = saveResult.then((result) => this.logWarnings(result), () => {});
  }

  private logWarnings({ warnings }: StepResult): void {
    for (const warning of warnings) console.warn(`e2e-ai: ${warning}`);
  }
}
