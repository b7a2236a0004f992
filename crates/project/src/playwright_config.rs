//! Finds the project's Playwright config, and the working directory from which its users start Playwright.

#![expect(clippy::disallowed_methods, reason = "`test` tracks each candidate config")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use e2e_core::fs;
use serde_json::Value;

use crate::Project;
use crate::config::TestRunner;
use crate::conventions::TEST_DIRECTORIES;

/// In Playwright's order of preference.
const EXTENSIONS: [&str; 6] = ["ts", "js", "mts", "mjs", "cts", "cjs"];

/// The paths at which the config may be, in order of preference. The first that exists is used.
pub fn list_candidates(project: &Project) -> Vec<String> {
    if let Some(path) = &project.config.playwright.config {
        return vec![join_paths(project, "", path)];
    }
    let mut candidates = list_standard_paths(project);
    if !candidates.iter().any(|path| project.root.join(path).is_file()) {
        candidates.extend(find_default_suite_config(project).or_else(|| choose_variant(project)));
    }
    candidates
}

/// The config's path, relative to the root.
pub fn find_config(project: &Project) -> Option<String> {
    list_candidates(project).into_iter().find(|path| project.root.join(path).is_file())
}

/// The config, if it has a name or a directory that Playwright's own lookup would miss.
pub(crate) fn find_nonstandard(project: &Project) -> Option<String> {
    find_config(project).filter(|path| !list_standard_paths(project).contains(path))
}

/// The configs that package scripts use, and files named like `e2e/playwright-local.config.js`.
pub fn list_variants(project: &Project) -> BTreeSet<String> {
    let is_config = |name: &String| {
        name.rsplit_once(".config.").is_some_and(|(stem, extension)| {
            stem.split(['-', '.', '_']).any(|word| word == "playwright")
                && EXTENSIONS.contains(&extension)
        })
    };
    let directories =
        list_directories(project).into_iter().chain(TEST_DIRECTORIES.map(String::from));
    let named = directories.flat_map(|directory| {
        let names =
            fs::list_entry_names(&project.root.join(&directory)).into_iter().filter(is_config);
        names.map(move |name| join_paths(project, &directory, &name))
    });
    // Component tests need a runner of their own.
    let is_end_to_end = |path: &String| {
        project.read_text(path).ok().flatten().is_some_and(|text| !text.contains("experimental-ct"))
    };
    named
        .chain(list_invocations(project).into_iter().map(|invocation| invocation.config))
        .filter(is_end_to_end)
        .collect()
}

/// The config that a shell command passes to `playwright test`, directly or through a package script.
pub fn find_in_command(project: &Project, command: &str) -> Option<String> {
    let manifest = read_manifest(&project.root);
    let scripts = command.split_whitespace().filter_map(|word| manifest["scripts"][word].as_str());
    let mut commands = [command].into_iter().chain(scripts);
    commands
        .find_map(|command| Invocation::parse(project, command))
        .map(|invocation| invocation.config)
}

/// `playwright.cwd`, else where a package script starts Playwright, else the config's package, else the root.
pub fn find_working_directory(project: &Project) -> PathBuf {
    if let Some(cwd) = &project.config.playwright.cwd {
        return fs::normalize_path(&project.root.join(cwd));
    }
    let Some(config) = find_config(project) else { return project.root.clone() };
    if let Some(invocation) =
        list_invocations(project).iter().find(|invocation| invocation.config == config)
    {
        return fs::normalize_path(&project.root.join(&invocation.directory));
    }
    let has_playwright = |directory: &&Path| {
        let manifest = read_manifest(directory);
        directory.join("node_modules/@playwright/test").exists()
            || manifest["scripts"].to_string().contains("playwright")
            || ["dependencies", "devDependencies"]
                .iter()
                .any(|field| !manifest[field]["@playwright/test"].is_null())
    };
    let config = fs::normalize_path(&project.root.join(config));
    let directories = config.ancestors().skip(1);
    let owner = directories
        .take_while(|directory| !project.root.starts_with(directory))
        .find(has_playwright);
    owner.unwrap_or(&project.root).to_owned()
}

fn find_default_suite_config(project: &Project) -> Option<String> {
    let name = project.config.default_suite.as_deref().unwrap_or("main");
    let suite = project.config.suites.get(name)?;
    let config =
        suite.config.as_ref().filter(|_| suite.resolve_runner(project) == TestRunner::Playwright);
    config.map(|path| join_paths(project, "", path))
}

/// A wrong choice could send a test's writes to a deployed site, so an ambiguous one is not made.
fn choose_variant(project: &Project) -> Option<String> {
    let mut variants = list_variants(project);
    variants.retain(|path| {
        project.read_text(path).ok().flatten().is_some_and(|source| !has_remote_base_url(&source))
    });
    if variants.len() > 1 {
        variants.retain(|path| path.split(['/', '-', '.', '_']).any(|word| word == "local"));
    }
    variants.pop_first().filter(|_| variants.is_empty())
}

fn has_remote_base_url(source: &str) -> bool {
    let lines =
        source.lines().filter(|line| line.to_lowercase().replace('_', "").contains("baseurl"));
    let mut literals = lines.flat_map(|line| line.split(['\'', '"', '`']));
    literals.any(|literal| match url::Url::parse(literal).ok().as_ref().and_then(url::Url::host) {
        Some(url::Host::Domain(name)) => name.rsplit('.').next() != Some("localhost"),
        Some(url::Host::Ipv4(address)) => !address.is_loopback(),
        Some(url::Host::Ipv6(address)) => !address.is_loopback(),
        None => false,
    })
}

/// The root, then each directory above `paths.tests`.
fn list_directories(project: &Project) -> Vec<String> {
    let ancestors = Path::new(&project.config.paths.tests).ancestors().skip(1);
    let mut directories: Vec<String> =
        ancestors.map(|directory| directory.to_string_lossy().into_owned()).collect();
    directories.reverse();
    directories
}

fn list_standard_paths(project: &Project) -> Vec<String> {
    list_directories(project)
        .iter()
        .flat_map(|directory| list_default_names(project, directory))
        .collect()
}

fn list_default_names(project: &Project, directory: &str) -> [String; 6] {
    EXTENSIONS
        .map(|extension| join_paths(project, directory, &format!("playwright.config.{extension}")))
}

/// `directory` and the result are relative to the root.
fn join_paths(project: &Project, directory: &str, path: &str) -> String {
    fs::get_relative_path(
        &project.root,
        &fs::normalize_path(&project.root.join(directory).join(path)),
    )
}

pub(crate) fn read_manifest(directory: &Path) -> Value {
    let text = fs::read_text(directory, "package.json").ok().flatten();
    serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default()
}

fn list_invocations(project: &Project) -> Vec<Invocation> {
    let manifest = read_manifest(&project.root);
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    scripts.filter_map(|(_, script)| Invocation::parse(project, script.as_str()?)).collect()
}

/// A `playwright test` in a shell command. Both paths are relative to the root.
struct Invocation {
    directory: String,
    config: String,
}

impl Invocation {
    fn parse(project: &Project, script: &str) -> Option<Self> {
        let mut directory = String::new();
        for command in script.split(['&', ';', '|', '(', ')']) {
            let words = command.split([' ', '\t', '=']).map(|word| word.trim_matches(['"', '\'']));
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            if let ["cd", target] = words[..] {
                directory = join_paths(project, &directory, target);
            }
            let Some(start) = words.windows(2).position(|pair| pair == ["playwright", "test"])
            else {
                continue;
            };
            let flag = words[start..].windows(2).find(|pair| matches!(pair[0], "-c" | "--config"));
            let target = join_paths(project, &directory, flag.map_or("", |pair| pair[1]));
            // `--config` also takes a directory.
            let mut paths =
                list_default_names(project, &target).into_iter().chain([target.clone()]);
            let config = paths.find(|path| project.root.join(path).is_file())?;
            return Some(Self { directory, config });
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Overrides;

    #[test]
    fn finds_the_config_and_its_working_directory() {
        const STANDARD: &str = "e2e/playwright.config.ts";
        const LOCAL: &str = "e2e/playwright-local.config.js";
        const STAGING: &str = "e2e/playwright.staging.config.ts";
        let cases: [(&[&str], &str, _); 9] = [
            (&[STANDARD, LOCAL], "", Some((STANDARD, ""))),
            (&[STANDARD], "cd e2e && npx playwright test", Some((STANDARD, "e2e"))),
            (&[STANDARD, "e2e/package.json"], "", Some((STANDARD, "e2e"))),
            (&[STANDARD, "e2e/package.json"], "playwright test -c e2e", Some((STANDARD, ""))),
            (&[LOCAL], "", Some((LOCAL, ""))),
            (&[LOCAL, STAGING], "", Some((LOCAL, ""))),
            (&[STAGING, "e2e/playwright.prod.config.ts"], "", None),
            (&["ci/pw.js"], "CI=1 playwright test --config=./ci/pw.js", Some(("ci/pw.js", ""))),
            (&["e2e/vite.config.ts"], "playwright test -c missing.ts", None),
        ];
        for (files, script, expected) in cases {
            let directory = tempfile::tempdir().unwrap();
            let manifest = serde_json::json!({ "scripts": { "e2e": script } });
            fs::write(&directory.path().join("package.json"), manifest.to_string()).unwrap();
            for file in files {
                let content = r#"{ "devDependencies": { "@playwright/test": "*" } }"#;
                fs::write(&directory.path().join(file), content).unwrap();
            }
            let project = Project::open(directory.path(), &Overrides::default()).unwrap();
            let actual =
                find_config(&project).map(|config| (find_working_directory(&project), config));
            let expected = expected.map(|(config, cwd)| (project.root.join(cwd), config.into()));
            assert_eq!(actual, expected, "{files:?} with script {script:?}");
        }
    }
}
