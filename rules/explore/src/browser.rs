//! The browser of a crawl: tabs in the project's own Playwright, each driven over a loopback connection.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use e2e_core::{Error, Result, STACK_BYTES, fs};
use e2e_engine::Job;
use e2e_playwright::driver::bundle_entry;
use e2e_playwright::rpc::{Address, Connection, serve_connections};
use e2e_playwright::{ExternalTests, FileRun, Invocation, Purpose, Runner};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use e2e_scenario::Operation;
use e2e_scenario::generate::SourceRenderer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::site::{AppError, AppErrorKind, Banner, PASSWORD, Site, USERNAME};
use crate::view::{PageSnapshot, PageState};
use crate::{address, field_secrets, safety};

const DRIVER: &str = include_str!("../../../npm/src/entries/explore-driver.ts");
pub const UNIQUE: &str = "unique";
/// For passwords, which must not be derivable from the names that contain `unique`.
pub const THROWAWAY: &str = "throwaway";
const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const MAX_TABS: usize = 8;
const STABILITY_TIMEOUT_MS: u64 = 5000;
/// For a page that has failed to stabilize before.
const UNSTABLE_PAGE_TIMEOUT_MS: u64 = 700;

/// The error concerns one page, and does not abort the crawl.
pub type PageResult<T> = std::result::Result<T, String>;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub origins: Vec<String>,
    pub read_requests: Vec<String>,
    pub start_address: String,
    pub banners: Vec<Banner>,
    pub allows_writes: bool,
    pub allows_any_origin: bool,
    pub uses_http_authentication: bool,
}

impl Policy {
    pub fn read_only(site: &Site) -> Self {
        Self {
            origins: site.origins.clone(),
            read_requests: site.read_requests.clone(),
            start_address: site.get_start_address(),
            banners: site.banners.clone(),
            allows_writes: false,
            allows_any_origin: false,
            uses_http_authentication: site.uses_http_authentication,
        }
    }

    pub fn read_write(site: &Site) -> Self {
        Self { allows_writes: true, ..Self::read_only(site) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NavigationResult {
    pub status: u16,
    pub content_type: String,
    /// The response requests HTTP authentication.
    pub has_challenge: bool,
    pub error: Option<String>,
    pub blocked_requests: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Session {
    /// The tab's session, reset to its initial state.
    #[default]
    Shared,
    Fresh,
    SignedOut,
}

pub struct Tab {
    connection: Connection,
    is_disconnected: bool,
    variables: BTreeMap<String, String>,
    /// The last opened address, to which app errors are attributed.
    page: String,
    unstable_pages: BTreeSet<String>,
    pub app_errors: BTreeSet<AppError>,
    /// The credentials that the site's own fields have contained.
    pub secrets: BTreeSet<String>,
}

impl Tab {
    fn new(mut connection: Connection, variables: BTreeMap<String, String>) -> Self {
        connection.max_message_bytes = MAX_MESSAGE_BYTES;
        Self {
            connection,
            is_disconnected: false,
            variables,
            page: String::new(),
            unstable_pages: BTreeSet::new(),
            app_errors: BTreeSet::new(),
            secrets: BTreeSet::new(),
        }
    }

    fn send_command<T: DeserializeOwned>(&mut self, command: Value) -> PageResult<T> {
        self.connection.send_request::<PageResult<T>>(&command).map_err(|error| {
            if error.kind() == ErrorKind::FileTooLarge {
                return format!("the page is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            }
            self.is_disconnected |= error.kind() != ErrorKind::InvalidData;
            format!("the browser did not respond: {error}")
        })?
    }

    pub fn is_disconnected(&self) -> bool {
        self.is_disconnected
    }

    /// The policy applies to every tab.
    pub fn set_policy(&mut self, policy: &Policy) {
        let _ = self.send_command::<()>(json!({ "do": "setPolicy", "policy": policy }));
    }

    /// Starts a test, with new random values.
    pub fn open(&mut self, url: &str, session: Session) -> PageResult<NavigationResult> {
        let random = || RandomState::new().hash_one(url);
        let letters = random().to_le_bytes().map(|byte| char::from(b'a' + byte % 26));
        self.variables.insert(UNIQUE.into(), format!("q{}", String::from_iter(&letters[..7])));
        self.variables.insert(THROWAWAY.into(), format!("{:016x}", random()));
        self.page = url.to_owned();
        self.send_command(json!({
            "do": "open",
            "url": url,
            "isFresh": session == Session::Fresh,
            "isSignedOut": session == Session::SignedOut,
            "variables": self.variables,
        }))
    }

    /// Waits until the page is stable, and records its app errors.
    pub fn capture_snapshot(&mut self) -> PageResult<PageSnapshot> {
        let timeout = if self.unstable_pages.contains(&self.page) {
            UNSTABLE_PAGE_TIMEOUT_MS
        } else {
            STABILITY_TIMEOUT_MS
        };
        let command = json!({ "do": "captureSnapshot", "timeoutMs": timeout });
        // A navigation during the capture destroys the execution context.
        let state: PageState = self.send_command(command.clone()).or_else(|error| {
            if error.contains("context was destroyed") {
                self.send_command(command)
            } else {
                Err(error)
            }
        })?;
        if !state.is_stable {
            self.unstable_pages.insert(self.page.clone());
        }
        let errors = state.errors.iter().map(|detail| (AppErrorKind::PageError, detail));
        let failures = state.failures.iter().map(|detail| (AppErrorKind::FailedRequest, detail));
        for (kind, detail) in errors.chain(failures) {
            self.app_errors.insert(AppError {
                kind,
                detail: detail.clone(),
                page: self.page.clone(),
            });
        }
        PageSnapshot::from_state(state)
            .inspect(|view| self.secrets.extend(field_secrets::list_secrets(view)))
    }

    pub fn run(&mut self, code: &str, timeout_ms: u64) -> PageResult<()> {
        self.send_command(json!({ "do": "run", "code": code, "timeout": timeout_ms }))
    }

    /// Runs the same code that the generated test will contain.
    pub fn run_operation(&mut self, operation: &Operation, timeout_ms: u64) -> PageResult<()> {
        self.run(&render_statements(operation), timeout_ms)
    }

    /// For each numbered element of the last snapshot, the index of the first locator that matches only that element.
    pub fn select_locators(&mut self, choices: &[(usize, Vec<String>)]) -> Vec<Option<usize>> {
        let listed = choices
            .iter()
            .map(|(index, locators)| json!({ "elementIndex": index, "locators": locators }));
        let indexes =
            self.send_command(json!({ "do": "selectLocators", "choices": Vec::from_iter(listed) }));
        indexes.unwrap_or_else(|_| vec![None; choices.len()])
    }

    pub fn count_matches(&mut self, locator: &str, timeout_ms: u64) -> PageResult<usize> {
        self.send_command(json!({ "do": "count", "locator": locator, "timeout": timeout_ms }))
    }

    /// While enabled, blocks each GET that may be an action on a record. `open` disables it.
    pub fn block_record_actions(&mut self, is_enabled: bool) -> PageResult<()> {
        self.send_command(json!({ "do": "blockRecordActions", "isEnabled": is_enabled }))
    }

    /// Masks the credentials that this tab has seen in fields.
    pub fn redact(&self, text: &str) -> String {
        Redactor::default().with_secrets(self.secrets.iter().cloned()).redact_text(text)
    }

    /// An ARIA snapshot with every text field's value masked.
    pub fn capture_aria_snapshot(&mut self) -> PageResult<String> {
        self.send_command(json!({ "do": "captureAriaSnapshot" }))
    }

    /// The status of a GET of `url`, without following redirects.
    pub fn fetch_status(&mut self, url: &str) -> PageResult<u16> {
        self.send_command(json!({ "do": "fetchStatus", "url": url }))
    }

    /// The `readRequests` entries of the POST requests that any tab has recognized as reads.
    pub fn list_detected_reads(&mut self) -> Vec<String> {
        self.send_command(json!({ "do": "listDetectedReads" })).unwrap_or_default()
    }

    /// Starts each later session from this one, and returns its storage state.
    pub fn save_session(&mut self) -> PageResult<Value> {
        self.send_command(json!({ "do": "saveSession" }))
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub fn unique(&self) -> &str {
        self.variables.get(UNIQUE).map_or("", String::as_str)
    }

    /// Replaces this test's `unique` value in `text` with its placeholder.
    pub fn insert_placeholder(&self, text: &str) -> String {
        text.replace(self.unique(), &format!("${{{UNIQUE}}}"))
    }

    pub fn record_app_error(&mut self, kind: AppErrorKind, detail: String, view: &PageSnapshot) {
        self.app_errors.insert(AppError { kind, detail, page: address::to_relative(&view.url) });
    }
}

pub fn render_statements(operation: &Operation) -> String {
    // A page's own text must not be able to name a secret.
    let names: &[&str] =
        if operation.is_typing() { &[UNIQUE, THROWAWAY, USERNAME, PASSWORD] } else { &[UNIQUE] };
    SourceRenderer { secrets: &Vec::from_iter(names.iter().map(|name| name.to_string())) }
        .render_operation(operation)
}

/// The username and password to sign in with, if the user set them.
pub fn load_credentials(project: &Project) -> Result<BTreeMap<String, String>> {
    let saved = e2e_project::secrets::load(&project.root)?;
    let value =
        |name: &str| Some((name.to_owned(), project.env.get(name).or(saved.get(name).cloned())?));
    Ok([USERNAME, PASSWORD].into_iter().filter_map(value).collect())
}

/// A copy of `project` whose base URL is `origin`, overriding the config.
pub fn with_base_url(project: &Project, origin: &str) -> Project {
    let mut project = project.clone();
    project.config.base_url = Some(origin.to_owned());
    project
}

/// Calls `work` with tabs that start read-only. It must write nothing, since a disconnect discards its result.
pub fn with_tabs<T>(
    project: &Project,
    job: &Job,
    site: &Site,
    work: impl FnOnce(&mut [Tab]) -> Result<T>,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    serve_connections(
        |connection| drop(sender.send(Some(connection))),
        |address| run_driver(project, job, site, address, (&sender, &receiver), work),
    )?
}

/// `None` in the channel means that Playwright has exited.
#[expect(clippy::disallowed_methods, reason = "a session is a secret, which no key may contain")]
fn run_driver<T>(
    project: &Project,
    job: &Job,
    site: &Site,
    address: &Address,
    (sender, receiver): (&mpsc::Sender<Option<Connection>>, &mpsc::Receiver<Option<Connection>>),
    work: impl FnOnce(&mut [Tab]) -> Result<T>,
) -> Result<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count =
        project.config.explore.tabs.unwrap_or((cores + 2).min(MAX_TABS)).clamp(1, 4 * MAX_TABS);
    let saved =
        site.storage_state.as_ref().map(|path| project.read_text(path)).transpose()?.flatten();
    let setup = json!({
        "address": address,
        "tabCount": count,
        "storageState": saved.and_then(|text| serde_json::from_str::<Value>(&text).ok()),
        "policy": Policy::read_only(site),
        "vocabulary": safety::export_vocabulary(),
    });
    let directory = job.create_temp_directory()?;
    let driver = directory.join("explore.spec.ts");
    fs::write(&driver, format!("{}runDriver({setup});\n", bundle_entry(DRIVER)))?;
    let invocation = Invocation {
        files: vec![fs::get_relative_path(&project.root, &driver)],
        purpose: Purpose::Internal,
        output_directory: directory.join("output"),
        external_tests: Some(ExternalTests {
            config: json!({ "globalTimeout": 0 }),
            ..ExternalTests::default()
        }),
        ..Invocation::default()
    };
    let (variables, project) =
        (load_credentials(project)?, with_base_url(project, &site.origins[0]));
    let runner = Runner::new(&project)?;
    std::thread::scope(|scope| {
        let playwright = scope.spawn(|| {
            let report = runner.run(&invocation, &|_| ());
            let _ = sender.send(None);
            report
        });
        let connections = receiver.iter().map_while(|connection| connection).take(count);
        let mut tabs = Vec::from_iter(connections.map(|it| Tab::new(it, variables.clone())));
        let result = (tabs.len() == count).then(|| work(&mut tabs));
        let result = result.filter(|_| !tabs.iter().any(Tab::is_disconnected));
        drop(tabs);
        let report = playwright.join().expect("the runner does not panic")?;
        result.unwrap_or_else(|| {
            let run = FileRun { tests: report.tests, error: report.errors.into_iter().next() };
            let reason = run.check_environment()?.main_error().map(|error| error.format_brief());
            Err(Error::environment(format!(
                "the browser exited early: {}",
                reason.unwrap_or("it gave no reason".into())
            ))
            .hint("Check the set-up with `e2e-ai doctor`."))
        })
    })
}

/// Distributes `items` across `tabs`. The results are in the order of `items`.
pub fn map_in_parallel<I: Sync, O: Send>(
    tabs: &mut [Tab],
    items: &[I],
    work: impl Fn(&mut Tab, &I) -> O + Sync,
) -> Vec<O> {
    let (next, work) = (&AtomicUsize::new(0), &work);
    let mut results: Vec<(usize, O)> = std::thread::scope(|scope| {
        let spawn = |tab| {
            let tab: &mut Tab = tab;
            let process_next = move || {
                let index = next.fetch_add(1, Ordering::Relaxed);
                Some((index, work(tab, items.get(index)?)))
            };
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread
                .spawn_scoped(scope, || Vec::from_iter(std::iter::from_fn(process_next)))
                .expect("a thread starts")
        };
        let threads: Vec<_> = tabs.iter_mut().map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("no tab panics")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
