//! `site.json`: what a crawl found. It has no timestamp, so the same site gives the same bytes.

use std::collections::BTreeSet;

use e2e_core::{Error, Result, version};
use e2e_engine::Job;
use e2e_project::Project;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const FILE: &str = "site.json";
pub const USERNAME: &str = "E2E_AI_USERNAME";
pub const PASSWORD: &str = "E2E_AI_PASSWORD";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Site {
    pub version: u32,
    /// The start URL as requested, before redirects.
    pub url: String,
    /// The site's origin, then those that its sign-in redirects through.
    pub origins: Vec<String>,
    pub allows_writes: bool,
    /// The config's entries, then those that the crawl detected.
    pub read_requests: Vec<String>,
    /// A digest of the request filter. A crawl with a newer filter makes `fixtures.ts` stale through it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request_filter: String,
    /// The saved sign-in that was used, relative to the root.
    pub storage_state: Option<String>,
    /// The statements that sign in with the environment's name and password.
    pub sign_in: Vec<String>,
    /// The environment's name and password answer an HTTP authentication challenge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uses_http_authentication: bool,
    pub banners: Vec<Banner>,
    /// Only the sign-in pages were reachable.
    #[serde(rename = "isWalled")]
    pub requires_sign_in: bool,
    /// A message for each limit that the crawl reached.
    pub limits: BTreeSet<String>,
    pub pages: Vec<Page>,

    #[serde(rename = "faults")]
    pub app_errors: BTreeSet<AppError>,
    /// Links that may sign out, delete or change something.
    pub not_followed: BTreeSet<String>,
}

/// Two locators: whenever `trigger` is visible, `button` is clicked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Banner {
    #[serde(rename = "sign")]
    pub trigger: String,
    pub button: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Page {
    /// The stem of its files.
    pub name: String,
    /// Such as `/items/:id`.
    pub route: String,
    pub url: String,
    pub title: String,
    pub depth: usize,
    pub has_list: bool,
    pub forms: Vec<FormSummary>,
    pub tests: Vec<TestSummary>,
    /// The page's features that no test covers, each with the reason.
    #[serde(rename = "gaps")]
    pub untested: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FormSummary {
    pub purpose: Purpose,
    pub button: String,
    pub fields: Vec<String>,
    pub required: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    SignIn,
    Search,
    Create,
    Edit,
    /// A button with nothing to fill in.
    Action,
    /// Changes a password.
    Password,
    /// Deletes something, or acts on many records.
    Risky,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TestSummary {
    pub name: String,
    pub tags: Vec<String>,
    /// What the page lets a user do, as a sentence.
    pub requirement: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AppError {
    pub kind: AppErrorKind,
    pub detail: String,
    /// The address of the page that it occurred on.
    pub page: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AppErrorKind {
    PageError,
    FailedRequest,
    DeadLink,
    BrokenPage,

    #[serde(rename = "never-settles")]
    UnstablePage,
    UnlabelledControl,
}

impl AppErrorKind {
    pub fn name(self) -> &'static str {
        match self {
            AppErrorKind::PageError => "page error",
            AppErrorKind::FailedRequest => "failed request",
            AppErrorKind::DeadLink => "dead link",
            AppErrorKind::BrokenPage => "broken page",
            AppErrorKind::UnstablePage => "unstable page",
            AppErrorKind::UnlabelledControl => "unlabelled control",
        }
    }
}

impl Site {
    pub(crate) fn from_job(job: &Job) -> Result<Self> {
        let (path, bytes) = job.read_required_file("crawl")?;
        Self::parse(path, &e2e_core::fs::decode_text(bytes, path)?)
    }

    /// The last crawl, if there was one.
    #[expect(
        clippy::disallowed_methods,
        reason = "for the command, and the crawl whose output it is"
    )]
    pub fn load_file(project: &Project) -> Result<Option<Self>> {
        let path = project.config.explore.paths.resolve_path(FILE);
        project.read_text(&path)?.map(|text| Self::parse(&path, &text)).transpose()
    }

    fn parse(path: &str, text: &str) -> Result<Self> {
        let hint = "Delete it, and run `e2e-ai explore` again.";
        match version::read_json::<Self>(text.as_bytes(), path, VERSION)? {
            Ok(site) if site.origins.is_empty() => {
                Err(Error::input(format!("{path} has no origins")).hint(hint))
            }
            Ok(site) => Ok(site),
            Err(error) => Err(Error::input(format!("{path} is corrupt: {error}")).hint(hint)),
        }
    }

    /// The path and query of `url`.
    pub(crate) fn get_start_address(&self) -> String {
        let url = url::Url::parse(&self.url).ok();
        url.map(|url| url[url::Position::BeforePath..url::Position::AfterQuery].to_owned())
            .unwrap_or_default()
    }

    pub fn test_count(&self) -> usize {
        self.pages.iter().map(|page| page.tests.len()).sum()
    }

    /// Each distinct app error, with the pages that have it.
    pub fn group_app_errors(&self) -> Vec<(&AppError, Vec<&str>)> {
        let app_errors: Vec<&AppError> = self.app_errors.iter().collect();
        let groups = app_errors.chunk_by(|a, b| (a.kind, &a.detail) == (b.kind, &b.detail));
        groups.map(|group| (group[0], group.iter().map(|it| it.page.as_str()).collect())).collect()
    }

    /// The limitations of the suite's coverage of the site.
    pub fn list_limitations(&self) -> Vec<String> {
        let sign_in_notice = format!(
            "The site asks for a sign-in, so only its sign-in pages were explored. Set {USERNAME} and {PASSWORD}, \
             or give a saved sign-in with --storage-state FILE."
        );
        self.requires_sign_in
            .then_some(sign_in_notice)
            .into_iter()
            .chain(self.limits.iter().cloned())
            .collect()
    }
}
