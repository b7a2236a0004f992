//! The project that a command runs in.

#![expect(clippy::disallowed_methods, reason = "rules/clippy.toml forbids its readers in actions")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use e2e_core::{Error, Result, fs};

use crate::config::{self, Config, Provider, Suite, TestRunner};
use crate::{Env, key, playwright_config};

pub const STATE_DIRECTORY: &str = ".e2e-ai";
pub const GRAPH_FILE: &str = ".e2e-ai/graph.toml";

/// Command-line flags. They override the environment, which overrides the config.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub provider: Option<Provider>,
    pub model: Option<String>,
    pub max_calls: Option<u32>,
}

#[derive(Debug, Clone)]
pub struct Project {
    /// Canonical.
    pub root: PathBuf,
    /// Canonical. Path arguments are relative to it.
    pub cwd: PathBuf,
    /// With the environment and the flags applied.
    pub config: Config,
    pub env: Env,
    /// Set by the caller of `open`, from `config.shared_cache`.
    pub shared: Option<std::sync::Arc<dyn e2e_core::SharedCache>>,
    /// Set by [`Self::select_suite`].
    pub suite: Suite,
}

impl Project {
    pub fn open(cwd: &Path, overrides: &Overrides) -> Result<Self> {
        let cwd = fs::canonicalize(cwd).map_err(|error| Error::io("open", cwd, error))?;
        let root = Self::find_root(&cwd).to_owned();
        let env = Env::from_root(&root)?;
        let mut config = config::load_config(&root, &env)?;
        config.apply_overrides(&env, overrides)?;
        let mut project = Self { root, cwd, config, env, shared: None, suite: Suite::default() };
        let mut paths = project.config.paths.clone();
        for path in paths.all_mut() {
            *path = project.to_relative_path(&project.root.join(path.replace('\\', "/")));
        }
        project.config.paths = paths;
        let base = project.root.join(project.config.explore.paths.base.replace('\\', "/"));
        project.config.explore.paths.base = project.to_relative_path(&base);
        Ok(project)
    }

    pub fn get_cache_directory(&self) -> PathBuf {
        self.root.join(STATE_DIRECTORY).join("cache")
    }

    /// For files that all of the user's projects share. With no home directory, it is the project's own cache.
    pub fn get_user_cache_directory(&self) -> PathBuf {
        let configured = self.env.get("XDG_CACHE_HOME").or(self.env.get("LOCALAPPDATA"));
        let base =
            configured.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        base.map_or_else(|| self.get_cache_directory(), |base| self.root.join(base).join("e2e-ai"))
    }

    /// The nearest directory with `.e2e-ai`, else with a `package.json`, else `cwd`. Stops at the repository root.
    pub fn find_root(cwd: &Path) -> &Path {
        let depth = cwd
            .ancestors()
            .position(|directory| directory.join(".git").exists())
            .map_or(usize::MAX, |top| top + 1);
        let nearest = |marker: &str| {
            cwd.ancestors().take(depth).find(|directory| directory.join(marker).exists())
        };
        nearest(STATE_DIRECTORY).or_else(|| nearest("package.json")).unwrap_or(cwd)
    }

    /// Makes every later invocation of Playwright use the config, the project and the variables of `suite`.
    pub fn select_suite(&mut self, suite: Suite) {
        if suite.resolve_runner(self) != TestRunner::Playwright {
            return;
        }
        let from_command = || playwright_config::find_in_command(self, suite.command.as_ref()?);
        if let Some(config) = suite.config.clone().or_else(from_command) {
            self.config.playwright.config = Some(config);
        }
        self.suite = suite;
    }

    /// The settings that `graph.toml` can reference in paths, `params` and `values`.
    pub fn list_settings(&self) -> BTreeMap<String, String> {
        let (config, paths) = (&self.config, &self.config.paths);
        let settings = [
            ("work", paths.working_dir.clone()),
            ("tests", paths.tests.clone()),
            ("scenarios", paths.scenarios.clone()),
            ("recordings", paths.recordings.clone()),
            ("transcripts", paths.transcripts.clone()),
            ("traces", paths.traces.clone()),
            ("qa", paths.qa_output.clone()),
            ("contextFile", config.context_file.clone()),
            ("baseUrl", config.base_url.clone().unwrap_or_default()),
            ("browser", config.playwright.browser.name().to_owned()),
            (
                "scanDir",
                self.to_relative_path(&self.root.join(config.scanner.scan_dir.replace('\\', "/"))),
            ),
            ("scanInclude", config.scanner.include.join("\n")),
            ("scanExclude", config.scanner.exclude.join("\n")),
        ];
        let settings = settings.into_iter().chain(config.explore.list_settings());
        settings.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Converts the path `argument` to a root-relative path with forward slashes.
    pub fn resolve_argument_path(&self, argument: &str) -> String {
        let path = self.cwd.join(argument);
        // `argument` may reach the project through a symlink, as /tmp does on macOS.
        let symlink_root = path.ancestors().find(|directory| {
            !path.starts_with(&self.root)
                && fs::canonicalize(directory).is_ok_and(|real| real == self.root)
        });
        self.to_relative_path(
            &symlink_root
                .map_or(path.clone(), |alias| self.root.join(fs::get_relative_path(alias, &path))),
        )
    }

    fn to_relative_path(&self, absolute: &Path) -> String {
        Some(fs::get_relative_path(&self.root, &fs::normalize_path(absolute)))
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| ".".into())
    }

    /// Converts `argument`, a key in any case or a tracker's URL, to the key used in file names.
    pub fn resolve_key(&self, argument: &str) -> Result<String> {
        let paths = &self.config.paths;
        let directories =
            [&paths.tests, &paths.working_dir, &paths.recordings].map(|path| self.root.join(path));
        let existing = key::find_existing_form(argument.trim(), &directories);
        let name = existing.as_deref().unwrap_or(argument);
        let is_session = self.root.join(&paths.recordings).join(name).is_dir();
        let pattern = self.config.key_pattern.as_deref().filter(|_| !is_session);
        let key = key::normalize_key(argument, pattern)?;
        Ok(existing.unwrap_or(key))
    }

    pub fn read_text(&self, path: &str) -> Result<Option<String>> {
        fs::read_text(&self.root, path)
    }
}
