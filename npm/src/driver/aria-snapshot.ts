// ARIA snapshots with no field values and no tokens in URLs. Any text field may contain a credential, whatever its type or label.

/** Runs in the page. Replaces each text field's value with a mask. Returns the values that look like keys, and a function that restores all. */
function maskFieldValues(): { keys: string[]; restore(): void } {
  const listElements = (root: Document | ShadowRoot): Element[] => [...root.querySelectorAll('*')].flatMap((element) => [element, ...(element.shadowRoot ? listElements(element.shadowRoot) : [])]);
  const isTextField = (element: Element): element is HTMLInputElement =>
    element instanceof HTMLTextAreaElement || (element instanceof HTMLInputElement && /^(text|password|search|email|url|tel|number)$/.test(element.type));
  const fields = listElements(document).filter(isTextField).filter((field) => field.value || field.textContent);
  const isKey = ({ type, value }: HTMLInputElement): boolean => value.length >= 8 && /\w/.test(value) && (type === 'password' ? /[^a-z]/i : /^[\w+/=-]*[\d_][\w+/=-]*$/).test(value);
  const keys = fields.filter(isKey).map((field) => field.value);
  const restorers = fields.map((field) => {
    // The content of a `<textarea>` is its initial value, and is part of the snapshot too.
    const { value, textContent } = field;
    if (textContent) field.textContent = '';
    field.value = field.type === 'number' ? '' : '••••';
    return () => Object.assign(field, textContent ? { textContent, value } : { value });
  });
  return { keys, restore: () => restorers.forEach((restore) => restore()) };
}

/** A link may contain a credential under any parameter name, or as a path segment. */
function maskUrlTokens(snapshot: string): string {
  const maskUrl = (url: string): string => url.replace(/(?<=\/\/)[^/@\s]+(?=@)|(?<=[?&#][^=&#\s]+=)[^&#"'\s]{8,}|(?<=\/)(?=[a-z]*\d)[a-z\d]{20,}/gi, '••••');
  return snapshot.replace(/(?<=- \/url: ).+|https?:\/\/\S+/g, maskUrl);
}

/** Masks in the page, since a value is also part of the accessible name of its row or label. */
export async function captureAriaSnapshot(page: import('@playwright/test').Page, timeout: number): Promise<string> {
  const body = page.locator('body');
  if (!body.ariaSnapshot) return '# Snapshots need Playwright 1.49 or later.';
  const masked = await body.evaluateHandle(maskFieldValues, undefined, { timeout });
  try {
    const keys = await masked.evaluate(({ keys }) => keys);
    // The page may display a key as text too.
    const snapshot = keys.reduce((text, key) => text.replaceAll(key, '••••'), await body.ariaSnapshot({ timeout }));
    // A script may have filled a field since it was masked.
    return maskUrlTokens(snapshot).replace(/^(\s*- '?(?:textbox|searchbox|spinbutton)(?: "(?:\\.|[^"\\])*")?(?: \[[^\]]*\])*'?): .+$/gm, '$1: ••••');
  } finally {
    await masked.evaluate(({ restore }) => restore());
  }
}
