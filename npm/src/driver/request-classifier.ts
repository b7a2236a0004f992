// Classifies requests and socket messages. The crawl classifies links by the same rules and the same vocabulary.

/** The terms of each category, in lowercase and in all languages. */
export type Vocabulary = Record<string, string[]>;
export type Effect = 'none' | 'changes' | 'destroys' | 'signsOut';
export type MessageKind = 'read' | 'write' | 'unknown';

export interface Classifier {
  /** Whether the method and the body make a request a write. */
  isWrite(method: string, url: string, body: string | null | undefined): boolean;
  /** The effect of a GET. `isNavigation` adds rules that would block too many background reads. */
  classifyUrl(url: string, options: { isNavigation: boolean; allowsToken?: boolean }): Effect;
  /** Whether the URL combines a record's id with a word that names neither a view nor a collection. */
  isRecordAction(url: string): boolean;
  classifyMessage(url: string, message: string): MessageKind;
  splitWords(text: string): string[];
  hasTerm(category: string, text: string): boolean;
  isId(segment: string): boolean;
}

/** Also runs in the page, so it references nothing outside itself. */
export function createClassifier(vocabulary: Vocabulary): Classifier {
  const STATIC_FILE = /\.([cm]?[jt]sx?|vue|svelte|s?css|map|wasm|png|jpe?g|gif|svg|webp|avif|ico|woff2?|[ot]tf|mp[34]|webm)$/i;
  const CSRF_PARAMETER = /[cx]srf|^_token$|authenticity_token|wpnonce|sesskey|request(verification)?token/i;
  const SAFE_METHOD = /^(GET|HEAD|OPTIONS|QUERY|PROPFIND|REPORT|SEARCH)$/i;
  const COMMAND_KEYS = ['type', 'action', 'event', 'op', 'operation', 'method', 'command', 'cmd', 'msg', 'target'];
  const MAX_COMMAND_WORDS = 3;

  // Thai, Lao, Khmer and CJK do not separate words with spaces.
  const UNSPACED_RUN = /[\u0e00-\u0eff\u1780-\u17ff\u2e80-\ud7ff]+/g;
  const OPTIONAL_MARK = /\u00ad|\u200c|\u200d|\u0640|(?=\p{M})[\u0591-\u06ff]/gu;

  /** The same as `split_words` in `crates/core/src/text.rs`. */
  const splitWords = (text: string): string[] =>
    text.normalize('NFKC').replace(OPTIONAL_MARK, '').replace(UNSPACED_RUN, ' $& ').replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu}{2})(?=\p{Lu}(?!s)\p{Ll})/gu, ' ')
      .replaceAll('İ', 'i').toLowerCase().match(/(?!\p{M})[\p{Alphabetic}\p{N}][\p{Alphabetic}\p{N}\p{M}]*/gu) ?? [];
  const patterns = new Map(Object.entries(vocabulary).map(([category, terms]) => {
    const source = terms.map((term) => (term.match(UNSPACED_RUN) ? term : `(?<![^ ])${term}(?![^ ])`)).join('|');
    return [category, new RegExp(source)];
  }));
  const findTerm = (category: string, text: string): number => splitWords(text).join(' ').search(patterns.get(category)!);
  const hasTerm = (category: string, text: string): boolean => findTerm(category, text) >= 0;
  const startsWithTerm = (category: string, text: string): boolean => findTerm(category, text) === 0;
  const isReadParameter = (name: string): boolean => startsWithTerm('readParameter', name) || startsWithTerm('read', name);
  const isIdParameter = (name: string): boolean => splitWords(name).at(-1) === 'id';

  function parseJson(text: string): unknown {
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  }

  function isId(segment: string): boolean {
    const digitCount = segment.replace(/\D/g, '').length;
    return /^\d[\d_.,-]*(\.[a-z]{3,4})?$|^[\da-fA-F-]{16,}$/.test(segment) || (/^[ -~]*$/.test(segment) && (digitCount >= 3 || (digitCount > 0 && /^[\da-z]{12,}$/i.test(segment))));
  }

  function parseUrl(url: string): { segments: string[]; parameters: [string, string][] } {
    const { pathname, search, hash } = new URL(url);
    const [hashPath = '', hashQuery = ''] = /^#[/!]/.test(hash) ? hash.slice(1).split('?') : [];
    const decodeSegment = (segment: string): string => new URLSearchParams(`v=${segment.replaceAll('&', '%26')}`).get('v')!;
    const segments = `${pathname}/${hashPath}`.split('/').filter((segment) => segment && segment !== '!').map(decodeSegment);
    // Rails serves actions as `/items/3/delete.js`.
    const isStatic = STATIC_FILE.test(segments.at(-1) ?? '') && !/\/\d+\/[^/.]+\.js$/.test(pathname);
    // A value with a slash is a return address, which does not describe this request.
    const parameters = [...new URLSearchParams(search), ...new URLSearchParams(hashQuery)].filter(([name, value]) => CSRF_PARAMETER.test(name) || (!value.includes('/') && value !== 'false'));
    return { segments: isStatic ? [] : segments, parameters };
  }

  function classifyUrl(url: string, { isNavigation, allowsToken }: Parameters<Classifier['classifyUrl']>[1]): Effect {
    const { segments, parameters } = parseUrl(url);
    const ownParameters = parameters.filter(([name]) => !isReadParameter(name));
    // A longer text is an article's slug or user input.
    const isCommand = (text: string): boolean => text.split(/[- ]/).length <= MAX_COMMAND_WORDS;
    const commands = [...segments, ...ownParameters.flat()].filter(isCommand);
    // Front controllers route by `?page=logout`.
    const allCommands = [...commands, ...parameters.map(([, value]) => value).filter((value) => !value.includes(' ') && isCommand(value))];
    const hasId = segments.some(isId);
    const findStem = (word: string): string => vocabulary.commandStem!.find((stem) => word.endsWith(stem) || (word.startsWith(stem) && word.length >= stem.length + 3)) ?? '';
    const hasVerb = (category: string): boolean => allCommands.some((text) => hasTerm(category, text) || splitWords(text).some((word) => hasTerm(category, findStem(word))));
    if (hasVerb('signOut')) return 'signsOut';
    if (hasVerb('delete') || commands.some((text) => startsWithTerm('deleteAbbreviation', text))) return 'destroys';

    const isPasswordForm = !hasId && commands.some((text) => hasTerm('secret', text) && !/token|secret|key/i.test(text));
    if (commands.some((text) => hasTerm('revert', isPasswordForm ? text.replace(/reset/i, '') : text))) return 'destroys';

    // A word that can be a noun is a verb only where it applies to a record.
    const hasSubject = hasId || ownParameters.length > 0;
    const verbs = [
      ...segments.filter((_, index) => (isNavigation ? hasSubject : index === segments.length - 1 && isId(segments[index - 1] ?? ''))),
      ...ownParameters.filter(([name, value]) => isId(value) && !isIdParameter(name)).map(([name]) => name),
      ...parameters.filter(([name]) => hasTerm('commandParameter', name)).map(([, value]) => value),
    ].filter((text) => isCommand(text) && !startsWithTerm('read', text));
    if (verbs.some((text) => startsWithTerm('revertOrNoun', text))) return 'destroys';

    const isOAuth = parameters.some(([name]) => name === 'client_id');
    const hasToken = parameters.some(([name, value]) => value !== 'true' && (CSRF_PARAMETER.test(name) || (isNavigation && !isOAuth && /token|nonce/i.test(name) && !isReadParameter(name))));
    const words = [...segments, ...parameters.flat()].filter(isCommand).join(' ');
    const isChange = (hasToken && !allowsToken)
      || (hasTerm('basket', words) && splitWords(words).includes('add'))
      || commands.some((text) => hasTerm('change', text))
      || verbs.some((text) => startsWithTerm('changeOrNoun', text));
    return isChange ? 'changes' : 'none';
  }

  function isRecordAction(url: string): boolean {
    const { segments, parameters } = parseUrl(url);
    const namesView = (text: string): boolean => hasTerm('read', text) || /[^s]s(\.\w+)?$/.test(text);
    const command = parameters.find(([name]) => hasTerm('commandParameter', name))?.[1] ?? segments.findLast((segment) => !isId(segment));
    const ownParameters = parameters.filter(([name]) => splitWords(name).length > 0 && !isReadParameter(name));
    const hasArgument = ownParameters.some(([name]) => !isIdParameter(name) && !hasTerm('commandParameter', name));
    const hasId = segments.some(isId) || ownParameters.some(([, value]) => isId(value));
    return hasId && (hasArgument || (command !== undefined && !namesView(command)));
  }

  /** `undefined` if `operation` is not a GraphQL operation with a document. */
  function classifyGraphQl(operation: unknown): MessageKind | undefined {
    const query = (operation as { query?: unknown } | null | undefined)?.query;
    if (typeof query !== 'string') return undefined;
    const source = query.replace(/"""[^]*?"""|"(?:\\.|[^"\\])*"|#.*/g, (token) => (token.startsWith('#') ? ' ' : '""'));
    // A selection starts with a name or a spread. JSON starts with a string.
    if (!/^[\s,]*((query|mutation|subscription|fragment)\b[^{]*)?\{\s*[\w.]/.test(source)) return undefined;
    return /(^|\})[\s,]*mutation\b/.test(source) ? 'write' : 'read';
  }

  function isWrite(method: string, url: string, body: string | null | undefined): boolean {
    if (SAFE_METHOD.test(method)) {
      const { searchParams } = new URL(url);
      return !SAFE_METHOD.test(searchParams.get('_method') ?? method) || classifyGraphQl({ query: searchParams.get('query') }) === 'write';
    }
    // Socket.IO sends its messages by POST until it upgrades to a WebSocket.
    if (/[?&]EIO=/.test(url) && body) return classifyMessage(url, body) !== 'read';
    const operations = [parseJson(body ?? '') ?? { query: body }].flat();
    return method !== 'POST' || operations.length === 0 || operations.some((operation) => classifyGraphQl(operation) !== 'read');
  }

  function classifyCommands(commands: string[]): MessageKind {
    // As in `getOrders` and `orders:list`.
    const isRead = (command: string): boolean => [command, command.split(/[:./]/).at(-1)!].some((text) => startsWithTerm('readMessage', text));
    const hasWriteVerb = (command: string): boolean => ['signOut', 'delete', 'revert', 'change', 'writeMessage'].some((category) => hasTerm(category, command.replace(/unsubscribe/i, '')));
    // The object of a read may be such a word too, as in `getPost`, so only a second verb counts.
    const isPlainRead = (command: string): boolean => isRead(command) && !(/ (and|or) /.test(splitWords(command).join(' ')));
    const others = commands.filter((command) => !isPlainRead(command));
    if (others.some(hasWriteVerb)) return 'write';
    return others.length < commands.length && others.every((command) => /^(request|call|method|message|rpc)$/i.test(command)) ? 'read' : 'unknown';
  }

  function listCommands(message: unknown): string[] {
    const value = typeof message === 'string' ? parseJson(message) : message;
    return Object.entries(value ?? {}).filter(([key, field]) => COMMAND_KEYS.includes(key) && typeof field === 'string').map(([, field]) => field as string);
  }

  function classifyMessage(url: string, message: string): MessageKind {
    // SignalR ends each message with a record separator.
    const parts = message.split('\u001e').filter((part) => part.trim());
    if (parts.length > 1) {
      const kinds = parts.map((part) => classifyMessage(url, part));
      return kinds.find((kind) => kind === 'write') ?? kinds.find((kind) => kind === 'unknown') ?? 'read';
    }
    let text = parts[0]?.trim();
    if (text === undefined || text === '{"type":6}') return 'read';
    if (/[?&]EIO=/.test(url)) {
      // Socket.IO: control packets, then the prefix of an event.
      if (/^(\d(probe)?$|4[01])/.test(text)) return 'read';
      text = text.replace(/^42(\/[^,]*,)?\d*/, '');
    }
    const value = parseJson(text);
    if (Array.isArray(value)) {
      // Phoenix puts the event at index 3. SockJS wraps a message in an array, and others start with the event.
      if (value.length === 5 && typeof value[3] === 'string') return /^phx_(join|leave)$/.test(value[3]) ? 'read' : classifyCommands([value[3]]);
      return typeof value[0] === 'string' && value[0].trim() ? classifyMessage('', value[0]) : 'unknown';
    }
    if (typeof value !== 'object' || value === null) return classifyCommands([text.split(/\s/)[0]!]);
    const { payload, data, type, event } = value as Record<string, unknown>;
    const graphQlKind = classifyGraphQl(payload) ?? classifyGraphQl(value);
    if (graphQlKind) return graphQlKind;
    const keys = Object.keys(value);
    const endsSubscription = /^(complete|stop)$/.test(String(type)) && keys.length === 2 && 'id' in value;
    if (type === 'connection_init' || endsSubscription || /^phx_(join|leave)$/.test(String(event))) return 'read';
    // A persisted GraphQL operation has no document, so it may be a mutation.
    if (typeof payload === 'object' && payload !== null && 'extensions' in payload) return 'unknown';
    const commands = listCommands(value);
    // Action Cable nests the action in `data`.
    if (commands.length > 0) return classifyCommands(commands.includes('message') ? [...commands, ...listCommands(data)] : commands);
    return classifyCommands(keys.slice(0, 1));
  }

  return { isWrite, classifyUrl, isRecordAction, classifyMessage, splitWords, hasTerm, isId };
}
