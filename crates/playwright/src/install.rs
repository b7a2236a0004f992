//! Locates the project's Playwright installation.

#![expect(clippy::disallowed_methods, reason = "installed tools are not inputs")]

use std::path::{Path, PathBuf};

use e2e_core::{Error, Result, fs};
use e2e_project::{Project, node, playwright_config};
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Installation {
    pub node: PathBuf,
    /// Run by `node` directly, which is a quarter faster than through `npx`.
    pub cli: PathBuf,
    pub version: String,
    /// The directory of `playwright-core`.
    pub(crate) core: PathBuf,
    /// The project's Playwright config, relative to the root.
    pub config: Option<String>,
    /// The directory of `config`, else the root. Playwright resolves the config's paths from it.
    pub(crate) config_directory: PathBuf,
    /// Playwright's working directory, from which tests resolve their paths.
    pub working_directory: PathBuf,
}

impl Installation {
    pub fn from_project(project: &Project) -> Result<Self> {
        let node = node::find_executable()?;
        let config = playwright_config::find_config(project);
        if let (Some(path), None) = (&project.config.playwright.config, &config) {
            return Err(Error::input(format!(
                "`playwright.config` names {path}, which does not exist"
            ))
            .hint("Correct it in the config."));
        }
        let config_directory = (config.as_ref())
            .and_then(|path| {
                Some(fs::normalize_path(&project.root.join(path)).parent()?.to_owned())
            })
            .unwrap_or_else(|| project.root.clone());
        let directory = playwright_config::find_working_directory(project);
        if !directory.is_dir() {
            let message =
                format!("`playwright.cwd` names {}, which is not a directory", directory.display());
            return Err(Error::input(message).hint("Correct it in the config."));
        }
        let not_installed_error = || {
            Error::environment(format!(
                "@playwright/test is not installed in {}",
                directory.display()
            ))
            .hint("Run `npm install --save-dev @playwright/test` there.")
        };
        let test =
            find_package("@playwright/test", &config_directory).ok_or_else(not_installed_error)?;
        let core = find_package("playwright", &test)
            .and_then(|runner| find_package("playwright-core", &runner))
            .ok_or_else(not_installed_error)?;
        let version = read_json(&test.join("package.json"))["version"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let cli = test.join("cli.js");
        let installation = Self {
            node,
            cli,
            version,
            core,
            config,
            config_directory,
            working_directory: directory,
        };
        if installation.version.starts_with("1.52.") && installation.is_esm_project() {
            return Err(Error::environment(format!(
                "Playwright {} hangs at startup in an ESM project on Node.js 26",
                installation.version
            ))
            .hint("Upgrade it with `npm install --save-dev @playwright/test@latest`."));
        }
        Ok(installation)
    }

    pub(crate) fn has_esm_extension(&self) -> bool {
        self.config.as_ref().is_some_and(|path| path.ends_with(".mts") || path.ends_with(".mjs"))
    }

    fn is_esm_project(&self) -> bool {
        let mut manifests = self.config_directory.ancestors().map(|it| it.join("package.json"));
        let manifest = manifests.find(|path| path.is_file());
        self.has_esm_extension()
            || manifest.is_some_and(|path| read_json(&path)["type"] == "module")
    }
}

/// Follows symlinks, since pnpm keeps a package's dependencies beside its real directory.
fn find_package(name: &str, from: &Path) -> Option<PathBuf> {
    from.ancestors()
        .find_map(|directory| fs::canonicalize(directory.join("node_modules").join(name)).ok())
}

pub(crate) fn read_json(path: &Path) -> Value {
    fs::read(path)
        .ok()
        .flatten()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}
