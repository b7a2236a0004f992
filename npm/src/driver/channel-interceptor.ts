// Intercepts, inside each frame and worker, the channels that request routing does not see. Explore's filter and the write guard share it.

/** A message to a WebSocket, a WebRTC data channel or a shared worker. */
export interface ChannelMessage {
  url: string;
  data: string | Blob | ArrayBuffer | ArrayBufferView;
  channel: object;
  /** Delivers the message. `data` is the original or a copy of it. */
  send(data: ChannelMessage['data']): void;
}

export interface ChannelPolicy {
  /** Called for each message while interception is enabled. A message whose `send` is never called is dropped. */
  onMessage(message: ChannelMessage): void;
  /** Whether a request must end with its page, because it could not be intercepted afterwards. */
  blocksKeepalive(): boolean;
  /** The script that installs this policy in a worker. */
  getWorkerScript(): string;
  /** Called as a script starts a request. */
  onRequest?(url: unknown): void;
  /** Called as a worker is created whose script comes from the network, and so must be extended there. */
  onWorker?(url: string): void;
  /** Whether a WebSocket's handshake may be sent. */
  allowsSocket?(url: string): boolean;
}

/** Runs in a frame or a worker, so it is self-contained. Returns a function that enables or disables interception. */
export function interceptChannels(policy: ChannelPolicy): (isEnabled: boolean) => void {
  const realm = globalThis as typeof globalThis & Record<string, any>;
  let isEnabled = false;
  const resolveUrl = (url: unknown): string => (URL.canParse(String(url), location.href) ? new URL(String(url), location.href).href : 'about:blank');
  const wrapMethod = (owner: any, name: string, wrapper: (callOriginal: (...args: unknown[]) => any, args: any[], self: any) => unknown): void => {
    const original = owner?.[name];
    if (!original) return;
    owner[name] = function (this: unknown, ...args: unknown[]) {
      return wrapper((...originalArgs) => Reflect.apply(original, this, originalArgs), args, this);
    };
  };
  const wrapConstructor = (name: string, isAllowed: (url: string) => boolean, onCreate?: (instance: any, url: string) => void): void => {
    realm[name] &&= new Proxy(realm[name], {
      construct(target, args, newTarget) {
        const url = resolveUrl(args[0]);
        if (isEnabled && !isAllowed(url)) throw new DOMException(`e2e-ai blocked the connection to ${url}`, 'SecurityError');
        const instance = Reflect.construct(target, args, newTarget);
        onCreate?.(instance, url);
        return instance;
      },
    });
  };

  const blocksKeepalive = (): boolean => isEnabled && policy.blocksKeepalive();
  wrapMethod(realm, 'fetch', (callOriginal, [input, init]) => {
    policy.onRequest?.(input?.url ?? input);
    return callOriginal(input, (init?.keepalive || input?.keepalive) && blocksKeepalive() ? { ...init, keepalive: false } : init);
  });
  wrapMethod(realm.Navigator?.prototype, 'sendBeacon', (callOriginal, args) => blocksKeepalive() || (policy.onRequest?.(args[0]), callOriginal(...args)));
  wrapMethod(realm.XMLHttpRequest?.prototype, 'open', (callOriginal, args) => (policy.onRequest?.(args[1]), callOriginal(...args)));

  for (const { prototype } of [realm.WebSocket, realm.RTCDataChannel].filter(Boolean)) {
    wrapMethod(prototype, 'send', (send, [data], channel) => {
      if (!isEnabled || ![WebSocket.OPEN, 'open'].includes(channel.readyState)) return send(data);
      const isBinary = data instanceof Blob || data instanceof ArrayBuffer || ArrayBuffer.isView(data);
      // A data channel has no URL, and its peer may be the app's server.
      policy.onMessage({ url: channel.url ?? `${location.origin}/(webrtc)`, data: isBinary ? data : String(data), channel, send });
    });
  }
  wrapConstructor('WebSocket', (url) => policy.allowsSocket?.(url) ?? true);

  // A worker can open a socket before Playwright can evaluate in it. Only a `blob:` or `data:` script can be extended here.
  realm.Worker &&= new Proxy(realm.Worker, {
    construct(target, [url, ...options], newTarget) {
      if (isEnabled && /^(blob|data):/.test(String(url))) {
        try {
          const request = new XMLHttpRequest();
          request.open('GET', String(url), false);
          request.send();
          const prefix = `${/^\s*(['"])use strict\1/.test(request.responseText) ? '"use strict";' : ''}${policy.getWorkerScript()};\n`;
          const source = prefix + request.responseText;
          url = String(url).startsWith('blob:') ? URL.createObjectURL(new Blob([source], { type: 'text/javascript' })) : `data:text/javascript;charset=utf-8,${encodeURIComponent(source)}`;
        } catch {
          // A content security policy may forbid reading the script. The worker is then guarded as soon as it has started.
        }
      } else if (isEnabled) policy.onWorker?.(resolveUrl(url).split('#')[0]!);
      return Reflect.construct(target, [url, ...options], newTarget);
    },
  });

  // A shared worker's requests cannot be intercepted, so the messages to one that is already running are.
  wrapConstructor('SharedWorker', () => false, ({ port }: SharedWorker, url) => {
    wrapMethod(port, 'postMessage', (callOriginal, args) => {
      if (!isEnabled) return callOriginal(...args);
      const serialize = (): string => JSON.stringify(args[0], (_key, value) => (typeof value === 'bigint' ? String(value) : value)) ?? '';
      policy.onMessage({ url, data: typeof args[0] === 'string' ? args[0] : serialize(), channel: port, send: () => callOriginal(...args) });
    });
  });
  const transports = new Set<{ close(): void }>();
  for (const name of ['WebTransport', 'WebSocketStream']) wrapConstructor(name, () => false, (transport) => transports.add(transport));

  // Apps detect these features, and fall back to ones that are intercepted.
  const disabledFeatures = Object.fromEntries(['SharedWorker', 'WebTransport', 'WebSocketStream', 'fetchLater'].filter((name) => name in realm).map((name) => [name, realm[name]]));
  // The browser itself fetches the URLs of speculation rules, also when a link is hovered over.
  const removeSpeculationRules = (): void => realm.document?.querySelectorAll('script[type=speculationrules i]').forEach((script) => script.remove());
  const observer = realm.document && new MutationObserver(removeSpeculationRules);
  return (value) => {
    if (value === isEnabled) return;
    isEnabled = value;
    if (!isEnabled) {
      observer?.disconnect();
      return void Object.assign(realm, disabledFeatures);
    }
    for (const name of Object.keys(disabledFeatures)) Reflect.deleteProperty(realm, name);
    for (const transport of transports) transport.close();
    transports.clear();
    removeSpeculationRules();
    observer?.observe(document, { childList: true, subtree: true });
  };
}
