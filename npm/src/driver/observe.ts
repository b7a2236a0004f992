// Observes a page. Every function is serialized and run in the browser, so each is self-contained.

/** As in a trace's snapshots: text, or a tag with its attributes and children. */
export type Markup = string | [string, Record<string, string>, ...Markup[]];

export interface PageSnapshot {
  url: string;
  markup: Markup;
  isLoading: boolean;
  /** Milliseconds until each pending timer of the page fires. */
  timers: number[];
}

export type InstrumentedWindow = Window & {
  __e2eElements?: Node[];
  __e2eTimers?: Map<number, { dueTime: number; isPeriodic: boolean }>;
  __e2eMutations?: { revision: number; observer: MutationObserver };
};

/** Serializes a document, and indexes its elements for `getElementIndexes`. */
export function serializeDocument([root]: Element[]): PageSnapshot | null {
  if (!root) return null;
  const nodes: Node[] = ((window as InstrumentedWindow).__e2eElements = []);
  const isVisible = (element: Element, style: CSSStyleDeclaration): boolean => {
    const box = element.getBoundingClientRect();
    const hasBox = style.display === 'contents' || (box.width > 0 && box.height > 0);
    return hasBox && style.visibility === 'visible' && element.checkVisibility?.() !== false;
  };
  const serializeElement = (element: Element, isInUndisplayed: boolean): Markup => {
    nodes.push(element);
    const attributes = Object.fromEntries(element.getAttributeNames().map((name) => [name, element.getAttribute(name) ?? '']));
    // Computing a style is slow in a subtree that is not displayed.
    const style = isInUndisplayed ? null : getComputedStyle(element);
    const isUndisplayed = !style || style.display === 'none';
    const serializeChildren = (parent: Node): Markup[] =>
      [...parent.childNodes].flatMap((node) => (node instanceof Element ? [serializeElement(node, isUndisplayed)] : node instanceof Text ? [node.data] : []));
    if (style && isUndisplayed) attributes.__e2e_undisplayed_ = '';
    if (isUndisplayed || !isVisible(element, style)) attributes.__e2e_unseen_ = '';
    if (element.matches(':disabled, [aria-disabled=true]')) attributes.__e2e_disabled_ = '';
    if (element instanceof HTMLInputElement && element.checked) attributes.__playwright_checked_ = 'true';
    if (element instanceof HTMLOptionElement && element.selected) attributes.__playwright_selected_ = 'true';
    if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) attributes.__playwright_value_ = element.value;
    const children: Markup[] = [];
    if (element.shadowRoot) {
      nodes.push(element.shadowRoot);
      children.push(['TEMPLATE', { __playwright_shadow_root_: 'open' }, ...serializeChildren(element.shadowRoot)]);
    }
    return [element.nodeName, attributes, ...children, ...(element.matches('script, style') ? [] : serializeChildren(element))];
  };
  const timers = [...((window as InstrumentedWindow).__e2eTimers?.values() ?? [])].filter(({ isPeriodic }) => !isPeriodic).map(({ dueTime }) => dueTime - performance.now());
  return { url: location.href, markup: serializeElement(root, false), isLoading: document.readyState !== 'complete', timers };
}

/** Each element's index in the last snapshot, or -1 if it was added later. */
export function getElementIndexes(elements: Element[]): number[] {
  return elements.map((element) => (window as InstrumentedWindow).__e2eElements?.indexOf(element) ?? -1);
}

/** Runs before the page's own scripts. */
export function trackTimers(): void {
  const pending = ((window as InstrumentedWindow).__e2eTimers = new Map());
  // A polling loop creates a new timer for each iteration, so timers are identified by their delay and source.
  const fireCounts = new Map<string, number>();
  for (const type of ['pointerdown', 'keydown', 'input']) addEventListener(type, () => fireCounts.clear(), true);
  const { setTimeout: originalSetTimeout, clearTimeout: originalClearTimeout } = window as Window;
  (window as Window).setTimeout = (handler, delay, ...args) => {
    if (typeof handler !== 'function') return originalSetTimeout(handler, delay, ...args);
    const key = `${delay} ${String(handler).slice(0, 200)}`;
    const id = originalSetTimeout(() => {
      pending.delete(id);
      fireCounts.set(key, (fireCounts.get(key) ?? 0) + 1);
      handler.apply(window, args);
    }, delay);
    pending.set(id, { dueTime: performance.now() + (Number(delay) || 0), isPeriodic: (fireCounts.get(key) ?? 0) >= 2 });
    return id;
  };
  (window as Window).clearTimeout = (id) => {
    pending.delete(id ?? 0);
    originalClearTimeout(id);
  };
}

/** Adds the element state that a crawl needs to the last snapshot's `markup`, and removes the content of each SVG except its title. */
export function annotateMarkup(markup: Markup): Markup {
  const nodes = (window as InstrumentedWindow).__e2eElements ?? [];
  let nextIndex = 0;
  const visitNode = (node: Markup, isHidden: boolean, inheritsPointer: boolean): void => {
    if (typeof node === 'string') return;
    const [tag, attributes, ...children] = node;
    const element = nodes[nextIndex];
    attributes.__e2e_number_ = String(nextIndex++);
    isHidden ||= '__e2e_undisplayed_' in attributes || attributes['aria-hidden'] === 'true' || 'inert' in attributes;
    if (element instanceof HTMLElement) {
      const field = element as HTMLInputElement;
      const annotations: Record<string, string | false> = { href: element instanceof HTMLAnchorElement && element.href };
      if (element.matches('input, textarea, select')) {
        Object.assign(annotations, { value: field.type !== 'password' && field.value, focused: field === document.activeElement && '', invalid: !field.validity.valid && '' });
      }
      if (!isHidden && !('__e2e_unseen_' in attributes)) {
        const box = element.getBoundingClientRect();
        const hasPointer = getComputedStyle(element).cursor === 'pointer';
        Object.assign(annotations, { shown: '', tiny: (box.width <= 2 || box.height <= 2 || box.right + scrollX <= 0) && '', pointer: hasPointer && !inheritsPointer && '' });
        inheritsPointer = hasPointer;
      }
      for (const [name, value] of Object.entries(annotations)) if (typeof value === 'string') attributes[`__e2e_${name}_`] = value;
    }
    for (const child of children) visitNode(child, isHidden, inheritsPointer);
    if (tag.toLowerCase() === 'svg') node.splice(2, Infinity, ...children.filter((child) => child[0] === 'title'));
  };
  visitNode(markup, false, false);
  return markup;
}
