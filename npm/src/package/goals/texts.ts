// Reads a document's visible text for a literal statement. It runs in the page, so it is self-contained.

export interface PageTexts {
  url: string;
  /** Each rendered line, with its inline elements joined. */
  lines: string[];
  /** The whole text of each text node, and of each element whose text is not too long to be the expected one. */
  parts: string[];
  /** The parts that only continue a phrase. They count as words of the page, and not as whole texts. */
  fragments: string[];
  hasControls: boolean;
  isLoading: boolean;
  /** The document's HTTP status, or zero where the browser does not report it. */
  status: number;
}

/** A child of an element, with the range of the parts that were read from it. */
interface TextSegment {
  kind: 'text' | 'inline' | 'other';
  text: string;
  partStart: number;
  partEnd: number;
}

export function readTexts([root]: Element[], maxPartLength: number): PageTexts | null {
  if (!root) return null;
  const parts: string[] = [];
  const fragmentIndexes = new Set<number>();
  let [hasControls, isBusy] = [false, false];
  const hasArea = ({ width, height }: DOMRect): boolean => width > 0 && height > 0;
  const isRendered = (node: Text): boolean => {
    const range = document.createRange();
    range.selectNode(node);
    return hasArea(range.getBoundingClientRect());
  };
  const listChildren = (element: Element): Node[] => {
    const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
    return assigned.length ? assigned : [...(element.shadowRoot ?? element).childNodes];
  };
  /** `Not <b>paid</b>` is one phrase, so neither half is a text of its own. */
  const markFragments = (segments: TextSegment[]): void => {
    const visible = segments.filter(({ text }) => /[\S\n]/.test(text));
    visible.forEach((right, index) => {
      const left = visible[index - 1];
      const isPhrase = left && [left.kind, right.kind].sort().join() === 'inline,text' && /\p{L}[^\S\n]*$/u.test(left.text) && /^[^\S\n]*\p{L}/u.test(right.text);
      for (const { text, partStart, partEnd } of isPhrase ? [left, right] : []) {
        for (let part = partStart; part < partEnd; part++) if (parts[part]!.trim() === text.trim()) fragmentIndexes.add(part);
      }
    });
  };
  /** A line break in the result is one on the screen. */
  const readElement = (element: Element): string => {
    const style = getComputedStyle(element);
    if (style.display === 'none' || (style.display !== 'contents' && element.checkVisibility?.() === false)) return '';
    if (element instanceof HTMLBRElement) return '\n';
    const isVisible = style.visibility === 'visible';
    const box = element.getBoundingClientRect();
    isBusy ||= isVisible && element.getAttribute('aria-busy') === 'true';
    hasControls ||= isVisible && element.matches('input, textarea, select, button') && hasArea(box);
    // As in Playwright, an element with an empty box is hidden.
    const hidesOwnText = !isVisible || (style.display !== 'contents' && !hasArea(box)) || (element instanceof HTMLDetailsElement && !element.open) || element.matches('textarea, iframe, canvas');
    const buttonText = isVisible && element.matches('input[type=button], input[type=submit], input[type=reset]') ? (element as HTMLInputElement).value : '';
    // Frameworks split one sentence into adjacent text nodes, sometimes with comments between them.
    let textRun = '';
    const segments: TextSegment[] = [];
    const addSegment = (kind: TextSegment['kind'], readText: () => string): void => {
      const partStart = parts.length;
      segments.push({ kind, text: readText(), partStart, partEnd: parts.length });
    };
    const flushTextRun = (): void => {
      if (textRun) addSegment('text', () => (parts.push(textRun), textRun));
      textRun = '';
    };
    for (const node of listChildren(element)) {
      if (node instanceof Element) {
        flushTextRun();
        addSegment(getComputedStyle(node).display === 'inline' && !node.matches('a, label, [role]') ? 'inline' : 'other', () => readElement(node));
      } else if (node instanceof Text && !hidesOwnText && (!node.data.trim() || isRendered(node))) {
        textRun += /^(pre|break-spaces)/.test(style.whiteSpace) ? node.data : node.data.replace(/\s+/g, ' ');
      }
    }
    flushTextRun();
    markFragments(segments);
    const text = buttonText + segments.map((segment) => segment.text).join('');
    if (text.length <= maxPartLength) parts.push(text);
    return /^(inline|contents|ruby)$/.test(style.display) ? text : style.display.startsWith('inline') ? ` ${text} ` : `\n${text}\n`;
  };
  const isNonBlank = (text: string): boolean => text.trim() !== '';
  const lines = readElement(root).split('\n').filter(isNonBlank);
  const [navigation] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
  return {
    url: location.href,
    lines,
    parts: [...new Set(parts.filter((part, index) => isNonBlank(part) && !fragmentIndexes.has(index)))],
    fragments: [...fragmentIndexes].map((index) => parts[index]!),
    hasControls,
    isLoading: isBusy || document.readyState !== 'complete',
    status: navigation?.responseStatus ?? 0,
  };
}
