// Generated from the Rust types by `UPDATE_TYPES=1 cargo test --test cli package::types`.

export interface E2eAiConfig {
  version?: number | null;
  inputSource?: 'none' | 'jira' | 'linear' | null;
  outputTarget?: 'markdown' | 'zephyr' | 'both' | null;
  baseUrl?: string | null;
  keyPattern?: string | RegExp | null;
  contextFile?: string | null;
  /** A shell command that resets the app's data, run before each browser run. */
  reset?: string | null;
  llm?: {
    provider?: 'openai' | 'anthropic' | 'builtin' | null;
    model?: string | null;
    agentModels?: Record<string, string> | null;
    baseUrl?: string | null;
    /** The most calls that one run may make. */
    maxCalls?: number | null;
    /** For one call, in milliseconds. */
    timeout?: number | null;
  } | null;
  paths?: {
    tests?: string | null;
    scenarios?: string | null;
    recordings?: string | null;
    transcripts?: string | null;
    traces?: string | null;
    workingDir?: string | null;
    qaOutput?: string | null;
  } | null;
  scanner?: {
    scanDir?: string | null;
    include?: Array<string> | null;
    exclude?: Array<string> | null;
    cacheDir?: string | null;
  } | null;
  explore?: {
    url?: string | null;
    grep?: string | null;
    skip?: Array<string> | null;
    open?: boolean | null;
    /** Allows replacing the project's Playwright config. */
    force?: boolean | null;
    allowWrites?: boolean | null;
    /** The user's own requirements, relative to the root, as is `storage_state`. */
    requirements?: string | null;
    storageState?: string | null;
    maxPages?: number | null;
    maxDepth?: number | null;
    /** For each pass over the site. */
    timeoutMs?: number | null;
    tabs?: number | null;
    /** URLs that contain one of these strings are not visited. */
    exclude?: Array<string> | null;
    /** Paths that only read, although they are sent with POST. */
    readRequests?: Array<string> | null;
    /** Input values, by field label or name. */
    values?: Record<string, string> | null;
    paths?: {
      base?: string | null;
      requirements?: string | null;
      plan?: string | null;
      testCases?: string | null;
      testScripts?: string | null;
      reports?: string | null;
    } | null;
  } | null;
  push?: {
    apiUrl?: string | null;
    apiKey?: string | null;
  } | null;
  voice?: {
    enabled?: boolean | null;
    /** The local Whisper model: a size, or a path. */
    model?: string | null;
    /** The spoken language. Overrides detection. */
    language?: string | null;
    /** Transcribe on this machine even when the provider is OpenAI. */
    local?: boolean | null;
    hostedModel?: string | null;
  } | null;
  playwright?: {
    /** The Playwright config, when it is not at the project's root. */
    config?: string | null;
    /** The directory from which Playwright is started, relative to the project's root. */
    cwd?: string | null;
    browser?: 'chromium' | 'firefox' | 'webkit' | null;
    timeout?: number | null;
    retries?: number | null;
    traceMode?: 'on' | 'off' | 'retain-on-failure' | 'on-first-retry' | null;
    video?: boolean | null;
  } | null;
  goals?: {
    /** If unset, replays are read-only when `CI` is set, and read-write otherwise. */
    cache?: 'read-write' | 'read-only' | 'off' | null;
    /** A stale replay fails its test, and is not repaired. */
    strictCache?: boolean | null;
    /** The most actions that a model may take for one goal. */
    maxSteps?: number | null;
    /** For one goal, in milliseconds. */
    timeout?: number | null;
    /** Origins that the agent may visit besides the app, such as a sign-in service. */
    origins?: Array<string> | null;
  } | null;
  integrations?: {
    jira?: {
      baseUrl?: string | null;
      cloudId?: string | null;
    } | null;
    zephyr?: {
      titlePrefix?: string | null;
    } | null;
  } | null;
  suites?: Record<string, {
    /** If unset, it is inferred from `command` or `config`. */
    runner?: 'playwright' | 'vitest' | null;
    /** The project's shell command. If unset, e2e-ai starts the runner itself. */
    command?: string | null;
    config?: string | null;
    project?: string | null;
    preRun?: string | null;
    env?: Record<string, string> | null;
    timeoutMs?: number | null;
  }> | null;
  defaultSuite?: string | null;
  /** The default count of `--repeat-each`. */
  repeatEach?: number | null;
  runTimeoutMs?: number | null;
  worktree?: {
    /** If unset, the CLI runs in the checkout and the MCP server in the worktree. */
    enabled?: boolean | null;
    path?: string | null;
    branch?: string | null;
    ref?: string | null;
    autoNpmCi?: boolean | null;
    installCmd?: string | null;
    copyFiles?: Array<string> | null;
    copyDirs?: Array<string> | boolean | null;
  } | null;
  /** Defaults to the remote's default branch. */
  baseBranch?: string | null;
  /** For the pull requests that `pr` opens. */
  label?: string | null;
  /** Triage applies the same redaction as pull requests, instead of masking only known secrets. */
  redact?: boolean | null;
  affected?: {
    /** Globs of files that no test can depend on. */
    ignore?: Array<string> | null;
  } | null;
  sharedCache?: {
    /** `s3://…`, `gs://…`, `az://…`, or a directory. */
    url?: string | null;
    readOnly?: boolean | null;
    /** Without credentials in the environment, request the instance's from the cloud metadata service. */
    instanceCredentials?: boolean | null;
  } | null;
}

export interface ResolvedConfig {
  version: number;
  inputSource: 'none' | 'jira' | 'linear';
  outputTarget: 'markdown' | 'zephyr' | 'both';
  baseUrl: string | null;
  keyPattern: string | null;
  contextFile: string;
  /** A shell command that resets the app's data, run before each browser run. */
  reset: string | null;
  llm: {
    provider: 'openai' | 'anthropic' | 'builtin' | null;
    model: string | null;
    agentModels: Record<string, string>;
    baseUrl: string | null;
    /** The most calls that one run may make. */
    maxCalls: number;
    /** For one call, in milliseconds. */
    timeout: number;
  };
  paths: {
    tests: string;
    scenarios: string;
    recordings: string;
    transcripts: string;
    traces: string;
    workingDir: string;
    qaOutput: string;
  };
  scanner: {
    scanDir: string;
    include: Array<string>;
    exclude: Array<string>;
    cacheDir: string;
  };
  explore: {
    url: string | null;
    grep: string | null;
    skip: Array<string>;
    open: boolean;
    /** Allows replacing the project's Playwright config. */
    force: boolean;
    allowWrites: boolean;
    /** The user's own requirements, relative to the root, as is `storage_state`. */
    requirements: string | null;
    storageState: string | null;
    maxPages: number;
    maxDepth: number;
    /** For each pass over the site. */
    timeoutMs: number;
    tabs: number | null;
    /** URLs that contain one of these strings are not visited. */
    exclude: Array<string>;
    /** Paths that only read, although they are sent with POST. */
    readRequests: Array<string>;
    /** Input values, by field label or name. */
    values: Record<string, string>;
    paths: {
      base: string;
      requirements: string;
      plan: string;
      testCases: string;
      testScripts: string;
      reports: string;
    };
  };
  push: {
    apiUrl: string | null;
  };
  voice: {
    enabled: boolean;
    /** The local Whisper model: a size, or a path. */
    model: string | null;
    /** The spoken language. Overrides detection. */
    language: string | null;
    /** Transcribe on this machine even when the provider is OpenAI. */
    local: boolean;
    hostedModel: string | null;
  };
  playwright: {
    /** The Playwright config, when it is not at the project's root. */
    config: string | null;
    /** The directory from which Playwright is started, relative to the project's root. */
    cwd: string | null;
    browser: 'chromium' | 'firefox' | 'webkit';
    timeout: number;
    retries: number;
    traceMode: 'on' | 'off' | 'retain-on-failure' | 'on-first-retry';
    video: boolean;
  };
  goals: {
    /** If unset, replays are read-only when `CI` is set, and read-write otherwise. */
    cache: 'read-write' | 'read-only' | 'off' | null;
    /** A stale replay fails its test, and is not repaired. */
    strictCache: boolean;
    /** The most actions that a model may take for one goal. */
    maxSteps: number;
    /** For one goal, in milliseconds. */
    timeout: number;
    /** Origins that the agent may visit besides the app, such as a sign-in service. */
    origins: Array<string>;
  };
  integrations: {
    jira: {
      baseUrl: string | null;
      cloudId: string | null;
    };
    zephyr: {
      titlePrefix: string;
    };
  };
  suites: Record<string, {
    /** If unset, it is inferred from `command` or `config`. */
    runner: 'playwright' | 'vitest' | null;
    /** The project's shell command. If unset, e2e-ai starts the runner itself. */
    command: string | null;
    config: string | null;
    project: string | null;
    preRun: string | null;
    env: Record<string, string>;
    timeoutMs: number | null;
  }>;
  defaultSuite: string | null;
  /** The default count of `--repeat-each`. */
  repeatEach: number;
  runTimeoutMs: number | null;
  worktree: {
    /** If unset, the CLI runs in the checkout and the MCP server in the worktree. */
    enabled: boolean | null;
    path: string | null;
    branch: string;
    ref: string;
    autoNpmCi: boolean;
    installCmd: string | null;
    copyFiles: Array<string>;
    copyDirs: Array<string> | boolean;
  };
  /** Defaults to the remote's default branch. */
  baseBranch: string | null;
  /** For the pull requests that `pr` opens. */
  label: string;
  /** Triage applies the same redaction as pull requests, instead of masking only known secrets. */
  redact: boolean;
  affected: {
    /** Globs of files that no test can depend on. */
    ignore: Array<string>;
  };
  sharedCache: {
    /** `s3://…`, `gs://…`, `az://…`, or a directory. */
    url: string | null;
    readOnly: boolean;
    /** Without credentials in the environment, request the instance's from the cloud metadata service. */
    instanceCredentials: boolean;
  };
}

export interface ASTScanResult {
  version: string;
  language: string;
  scannedAt: string;
  contentId: string;
  stats: {
    totalFiles: number;
    totalLines: number;
  };
  hooks: Array<{
    name: string;
    filePath: string;
    isCustom: boolean;
    dependencies: Array<string>;
  }>;
  files: Array<{
    path: string;
    language: string;
    lines: number;
    imports: Array<{
      source: string;
      specifiers: Array<string>;
      isDefault: boolean;
    }>;
    partial?: boolean | null;
    problem?: string | null;
    exports: Array<string>;
    /** For each top-level name, what its code mentions: a name of this file, or `N:name`, an export of the file that this file's dependency number `N` resolves to. */
    uses: Record<string, Array<string>> | null;
    surface?: {
      forms?: Array<{
        owner: string;
        fields: Array<{
          owner: string;
          name: string | null;
          label: string | null;
          placeholder: string | null;
          /** An input's `type`, or `select`, `textarea` or `checkbox`. */
          type: string;
          /** `required`, `optional`, `email`, `url`, `pattern`, `minLength 3`, `max 10` and the like. */
          rules: Array<string>;
        }>;
        submit: string | null;
      }>;
      /** Controls outside any form element of this file. */
      fields?: Array<{
        owner: string;
        name: string | null;
        label: string | null;
        placeholder: string | null;
        /** An input's `type`, or `select`, `textarea` or `checkbox`. */
        type: string;
        /** `required`, `optional`, `email`, `url`, `pattern`, `minLength 3`, `max 10` and the like. */
        rules: Array<string>;
      }>;
      schemas?: Array<{
        owner: string;
        /** Each field's name and rules. */
        fields: Array<[string, Array<string>]>;
      }>;
      labels?: Array<{
        owner: string;
        kind: 'heading' | 'button' | 'submit' | 'label' | 'tab' | 'column' | 'empty' | 'confirm' | 'success' | 'error';
        text: string;
      }>;
      testIds?: Array<{
        owner: string;
        name: string;
      }>;
      links?: Array<{
        owner: string;
        to: string;
        /** `None` for navigation from code, such as `router.push`. */
        text: string | null;
      }>;
      apiCalls?: Array<{
        owner: string;
        /** An HTTP verb, or `QUERY`, `MUTATION` or `ACTION` for GraphQL, tRPC, SDKs and server actions. */
        method: string;
        url: string;
        /** The method of a class or object that makes the call. */
        member: string | null;
      }>;
      /** Calls named like a change of data, such as `createProject`. */
      operations?: Array<{
        owner: string;
        name: string;
      }>;
      guards?: Array<{
        owner: string;
        kind: 'session' | 'permission';
        /** The role or permission if the code names one, else the name of the check. */
        name: string;
      }>;
    } | null;
  }>;
  routes: Array<{
    path: string;
    filePath: string;
    method?: string | null;
    isDynamic: boolean;
    layoutFile?: string | null;
    /** The layouts around `layout_file`, outermost first. */
    outerLayouts?: Array<string>;
    /** The name in `file_path` that renders it, unless that is the default export. */
    component?: string | null;
    /** The nearest wrapper that restricts access. */
    guard?: string | null;
    /** The directory of the package that serves it, unless that is the root. */
    app?: string;
    router: string;
    /** The prefix of `path` under which the router is mounted, such as `/shop`. */
    basePath?: string;
  }>;
  components: Array<{
    name: string;
    filePath: string;
    props: Array<string>;
    hookCalls: Array<string>;
    isExported: boolean;
    hasJSX: boolean;
  }>;
  dependencies: Array<{
    from: string;
    to: string;
    specifiers: Array<string>;
    resolved?: string | null;
    /** Absent for a plain import. */
    kind?: string | null;
  }>;
}

export interface QAMapV2Payload {
  features: Array<FeatureV2>;
  workflows: Array<WorkflowV2>;
  components: Array<ComponentV2>;
  scenarios: Array<ScenarioV2>;
  metadata?: unknown;
}

export interface FeatureV2 {
  id: string;
  name: string;
  description: string;
  routes: Array<string>;
  workflowIds: Array<string>;
  sourceFiles: Array<string>;
}

export interface WorkflowV2 {
  id: string;
  name: string;
  featureId: string;
  type: 'navigation' | 'crud' | 'multi-step' | 'configuration' | 'search-filter';
  preconditions: Array<string>;
  componentIds: Array<string>;
  steps: Array<{
    id: string;
    order: number;
    description: string;
    componentIds: Array<string>;
    apiCalls: Array<string>;
    conditionalBranches: Array<{
      condition: string;
      outcome: string;
      type: 'validation' | 'permission' | 'error' | 'business-logic';
    }>;
  }>;
}

export interface ComponentV2 {
  id: string;
  name: string;
  type: 'form' | 'display' | 'navigation' | 'modal' | 'layout' | 'feedback';
  sourceFiles: Array<string>;
  props: Array<string>;
  referencedByWorkflows: Array<string>;
}

export interface ScenarioV2 {
  id: string;
  workflowId: string;
  featureId: string;
  name: string;
  description: string;
  category: 'happy-path' | 'permission' | 'validation' | 'error' | 'edge-case' | 'precondition';
  priority: 'critical' | 'high' | 'medium' | 'low';
  preconditions: Array<string>;
  expectedOutcome: string;
  componentIds: Array<string>;
  workflowStepIds: Array<string>;
  steps: Array<{
    order: number;
    action: string;
    expectedResult: string;
  }>;
}

export interface PushResult {
  version: number;
  schemaVersion: number;
  appId: string;
  pushedAt: string;
  stats: {
    features: number;
    workflows: number;
    components: number;
    scenarios: number;
    autoLinkedScenarios: number;
  };
}
