// Reports each action that Playwright's recorder sees, with the page as it was. It runs in each document.

import type { InstrumentedWindow, Markup, serializeDocument } from './observe';

export interface DocumentState {
  url: string;
  /** The action's element has the attribute that marks a target in a trace. */
  markup: Markup;
  text: string;
  sessionStorage: [string, string][];
}

/** The fields of the recorder's own action that are read. */
interface RecorderAction { name: string; selector?: string; text?: string; key?: string; clickCount?: number }

export interface ActionReport extends RecorderAction {
  /** Milliseconds since the Unix epoch. */
  time: number;
  /** Absent if the action continues the previous one, as each further key of a `fill` does. */
  state?: DocumentState;
  /** The page with the element marked whose hover revealed the target. */
  hoverState?: DocumentState;
  isReadOnly?: boolean;
  /** The whole text of a CodeMirror editor, which the recorder's `text` may lack. */
  editorText?: string;
  /** The field is an editor's hidden `textarea`, so filling it replaces only the selection. */
  needsSelectAll?: boolean;
  /** The pointer was released over another element, so the recorder's selector may not be the target's. */
  isRetargeted?: boolean;
}

export type ObservedWindow = InstrumentedWindow & {
  __e2eReportAction?(json: string): Promise<void>;
  /** With no `target`, the page is stable, and what appears from now on may be the result of a hover. */
  __e2eReadState(target?: Element): DocumentState;
};

/** Runs before the page's own scripts and the recorder's, so it is self-contained. */
export function observeActions(serialize: typeof serializeDocument): void {
  const RECORDER_BINDING = '__pw_recorderRecordAction';
  const MAX_TEXT_LENGTH = 200_000;
  const scope = window as unknown as ObservedWindow;
  const getEventTarget = (event: Event | undefined): Element | undefined => event?.composedPath().find((it) => it instanceof Element);
  // As the recorder does, an icon or a caption stands for its control.
  const findControl = (element: Element): Element =>
    element.closest('button, select, input, textarea, a, [contenteditable=true], [role=button], [role=checkbox], [role=radio], [role=link]') ?? element;

  function readState(target?: Element): DocumentState {
    const { url, markup } = serialize([document.documentElement])!;
    let remainingCount = target ? scope.__e2eElements!.indexOf(target) : -1;
    const markTarget = (node: Markup): void => {
      if (typeof node === 'string' || remainingCount < 0) return;
      const [, attributes, ...children] = node;
      if (remainingCount-- === 0) attributes.__playwright_target__ = '';
      children.forEach(markTarget);
    };
    markTarget(markup);
    const state: DocumentState = { url, markup, text: document.body?.innerText.slice(0, MAX_TEXT_LENGTH) ?? '', sessionStorage: [] };
    try {
      state.sessionStorage = Object.entries(sessionStorage);
    } catch {
      // A sandboxed document has no storage.
    }
    return state;
  }

  // Hovers are tracked only between a stable page and the next action, when nothing else reveals an element.
  let visibleElements: Set<Element> | undefined;
  let hoveredElement: Element | undefined;
  let hoverTriggers = new WeakMap<Element, Element>();
  const listVisibleElements = (): Set<Element> => new Set([...document.querySelectorAll('body, body *')].filter((it) => it.checkVisibility({ visibilityProperty: true })));
  function attributeRevealedElements(): void {
    if (!visibleElements || !hoveredElement) return;
    const previous = visibleElements;
    visibleElements = listVisibleElements();
    for (const element of visibleElements.difference(previous)) {
      const parent = element.parentElement;
      if (!parent || !previous.has(parent) || element.contains(hoveredElement)) continue;
      const isOverlay = [element, ...element.children].some((it) => /absolute|fixed/.test(getComputedStyle(it).position));
      const isInHoveredRow = parent.closest('tr, li, [role=row]')?.contains(hoveredElement);
      const isBesideHovered = parent.contains(hoveredElement) && !parent.matches('body, main');
      if (isOverlay || isInHoveredRow || isBesideHovered) hoverTriggers.set(element, findControl(hoveredElement));
    }
  }
  function findHoverTrigger(element: Element | null): Element | undefined {
    const trigger = element ? (hoverTriggers.get(element) ?? findHoverTrigger(element.parentElement)) : undefined;
    return trigger?.isConnected ? trigger : undefined;
  }
  addEventListener('pointerover', (event) => ((hoveredElement = getEventTarget(event)), attributeRevealedElements()), true);
  new MutationObserver(attributeRevealedElements).observe(document, { subtree: true, childList: true, attributeFilter: ['class', 'hidden', 'open', 'style'] });
  scope.__e2eReadState = (target) => {
    if (!target) visibleElements = listVisibleElements();
    return readState(target);
  };

  function describeTarget(target: Element | undefined): Pick<ActionReport, 'time' | 'state' | 'hoverState' | 'isReadOnly'> {
    const [time, trigger] = [Date.now(), findHoverTrigger(target ?? null)];
    [visibleElements, hoverTriggers] = [undefined, new WeakMap()];
    return { time, state: readState(target && findControl(target)), hoverState: trigger && readState(trigger), isReadOnly: target?.matches('input:read-only, textarea:read-only') };
  }

  // A page may react to the pointer before the click that the recorder waits for.
  let press: { target: Element | undefined; description: ReturnType<typeof describeTarget> } | undefined;
  addEventListener('pointerdown', (event) => (press = { target: getEventTarget(event), description: describeTarget(getEventTarget(event)) }), true);

  const sendReport = (report: ActionReport): void => void scope.__e2eReportAction?.(JSON.stringify(report)).catch(() => {});
  let previousAction: RecorderAction | undefined;
  function reportAction(action: RecorderAction): void {
    const target = getEventTarget(window.event);
    const isContinued = action.name === previousAction?.name && action.selector === previousAction.selector && (action.name === 'fill' || Number(action.clickCount) > 1);
    const isPressed = press && (action.name === 'click' || (action.name.endsWith('check') && press.target === target));
    const description = isContinued ? { time: Date.now() } : isPressed ? press!.description : describeTarget(target);
    const isRetargeted = isPressed && target && press!.target && findControl(target) !== findControl(press!.target);
    [previousAction, press] = [action, undefined];
    sendReport({ ...action, ...description, isRetargeted });
  }

  // An editor applies Enter, Backspace and completions with no input event, and any key only after that event.
  function reportEditorText(event: Event): void {
    const target = getEventTarget(event);
    if (previousAction?.name !== 'fill' || !target?.closest('.cm-content, .CodeMirror')) return;
    const version5: { getValue(): string } | undefined = Reflect.get(target.closest('.CodeMirror') ?? {}, 'CodeMirror');
    const readLine = (line: Element): string => [...line.childNodes].map((node) => (node instanceof HTMLElement && node.contentEditable === 'false' ? '' : node.textContent)).join('');
    const editorText = version5?.getValue() ?? [...target.querySelectorAll('.cm-line')].map(readLine).join('\n');
    // A long document is rendered in part.
    if (!target.querySelector('.cm-gap')) sendReport({ ...previousAction, time: Date.now(), editorText, needsSelectAll: target.matches('textarea') });
  }
  addEventListener('keyup', reportEditorText, true);

  // The binding may be installed before this script or after it.
  let recordAction: ((...args: unknown[]) => unknown) | undefined = Reflect.get(window, RECORDER_BINDING);
  const reportAndRecord = (action: RecorderAction, ...args: unknown[]): unknown => {
    const result = recordAction!(action, ...args);
    reportAction(action);
    return result;
  };
  Object.defineProperty(window, RECORDER_BINDING, { configurable: true, get: () => recordAction && reportAndRecord, set: (binding) => { recordAction = binding; } });
}
