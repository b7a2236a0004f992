// The values of a context's text fields, whoever entered them, so that e2e-ai can keep them out of replays and prompts.

import type { BrowserContext } from '@playwright/test';
import { runUntraced } from '../../driver/playwright-internals';

export interface FieldValue {
  value: string;
  isPassword: boolean;
}

type InstrumentedWindow = Window & {
  /** `fieldId` is given for a field that is being typed in. */
  __e2eReportFields?: (values: FieldValue[], fieldId?: number) => Promise<void>;
  __e2eReadFields?: () => FieldValue[];
};

/** Runs in the page, before its scripts where possible. Returns the function that reads every field. */
export function installFieldWatcher(): () => FieldValue[] {
  const scope = window as InstrumentedWindow;
  if (scope.__e2eReadFields) return scope.__e2eReadFields;
  const untypedInputs = ['button', 'checkbox', 'color', 'file', 'hidden', 'image', 'radio', 'range', 'reset', 'submit'];
  const revealed = new WeakSet<Node>();
  const fieldIds = new WeakMap<Element, number>();
  const readField = (field: Element): FieldValue[] => {
    const isInput = field instanceof HTMLTextAreaElement || (field instanceof HTMLInputElement && !untypedInputs.includes(field.type));
    const value = isInput ? field.value : (field as HTMLElement).isContentEditable ? field.textContent : '';
    if (!value) return [];
    const isMasked = !['', 'none'].includes(getComputedStyle(field).getPropertyValue('-webkit-text-security'));
    const isDeclared = (field as HTMLInputElement).type === 'password' || /-password\b/.test(field.getAttribute('autocomplete') ?? '');
    return [{ value, isPassword: isDeclared || isMasked || revealed.has(field) }];
  };
  const readFields = (root: ParentNode = document): FieldValue[] =>
    [...root.querySelectorAll('*')].flatMap((element) => {
      if (element.shadowRoot) return readFields(element.shadowRoot);
      return element.matches('input, textarea, [contenteditable]') ? readField(element) : [];
    });
  const reportValues = (values: FieldValue[], fieldId?: number): void => {
    scope.__e2eReportFields?.(values, fieldId).catch(() => {});
  };
  // A "show password" button changes the field's type.
  const onTypeChange = (records: MutationRecord[]): void => records.forEach(({ target, oldValue }) => oldValue === 'password' && revealed.add(target));
  new MutationObserver(onTypeChange).observe(document, { subtree: true, attributeFilter: ['type'], attributeOldValue: true });
  const onInput = (event: Event): void => {
    const [field] = event.composedPath();
    if (!(field instanceof Element)) return;
    if (!fieldIds.has(field)) fieldIds.set(field, crypto.getRandomValues(new Uint32Array(1))[0]!);
    reportValues(readField(field), fieldIds.get(field));
  };
  addEventListener('input', onInput, true);
  // A prefilled field raises no input event.
  for (const type of ['click', 'submit']) addEventListener(type, () => reportValues(readFields()), true);
  addEventListener('keydown', () => reportValues([]), { capture: true, once: true });
  return (scope.__e2eReadFields = readFields);
}

export class FieldValues {
  private static readonly byContext = new WeakMap<BrowserContext, FieldValues>();
  /** Resolves once new documents are watched. */
  readonly ready: Promise<unknown>;
  onFirstInput?: () => void;
  private hasInput = false;
  private readonly completed = new Map<string, FieldValue>();
  /** The latest value of each field that was typed in. Its prefixes, one for each key, are not separate values. */
  private readonly inProgress = new Map<number, FieldValue>();

  private constructor(context: BrowserContext) {
    const onReport = (_source: unknown, values: FieldValue[], fieldId?: number): void => {
      if (!this.hasInput) this.onFirstInput?.();
      this.hasInput = true;
      if (fieldId === undefined) this.add(values);
      else if (values[0]) this.updateField(fieldId, values[0]);
    };
    this.ready = runUntraced(context, () => Promise.all([context.exposeBinding('__e2eReportFields', onReport), context.addInitScript(installFieldWatcher)]));
  }

  /** A context can have the binding only once, and may outlive a test. */
  static watchContext(context: BrowserContext): FieldValues {
    return FieldValues.byContext.getOrInsertComputed(context, () => new FieldValues(context));
  }

  add(values: FieldValue[]): void {
    for (const field of values) this.completed.set(`${field.isPassword} ${field.value}`, field);
  }

  listValues(): FieldValue[] {
    return [...this.completed.values(), ...this.inProgress.values()];
  }

  private updateField(fieldId: number, field: FieldValue): void {
    const previous = this.inProgress.get(fieldId);
    if (previous && !field.value.startsWith(previous.value)) this.add([previous]);
    this.inProgress.set(fieldId, field);
  }
}
