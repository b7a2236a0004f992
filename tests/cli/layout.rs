//! The rules of the workspace's layout, checked against `cargo metadata`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::get_checkout_path;

/// The directory of each workspace crate, with those of its workspace dependencies of any kind.
type Dependencies = BTreeMap<String, Vec<String>>;

fn load_dependencies() -> Dependencies {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]);
    let output = cargo.current_dir(get_checkout_path("")).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let root = metadata["workspace_root"].as_str().unwrap();
    let to_directory = |path: &Value| {
        let relative = path.as_str()?.strip_prefix(root)?.trim_end_matches("Cargo.toml");
        Some(relative.trim_matches('/').to_owned())
    };
    let packages = metadata["packages"].as_array().unwrap().iter().map(|package| {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let directories = dependencies.filter_map(|dependency| to_directory(&dependency["path"]));
        (to_directory(&package["manifest_path"]).unwrap(), directories.collect())
    });
    packages.collect()
}

fn measure_longest_chain(dependencies: &Dependencies, directory: &str) -> usize {
    let lengths = dependencies[directory].iter().map(|it| measure_longest_chain(dependencies, it));
    1 + lengths.max().unwrap_or(0)
}

#[test]
fn rules_are_independent_and_libraries_do_not_use_the_engine() {
    let dependencies = load_dependencies();
    assert!(dependencies["rules/heal"].contains(&"engine".to_owned()));
    for (directory, dependency_directories) in &dependencies {
        let is_allowed = |dependency: &str| match directory.split('/').next() {
            Some("rules") => dependency == "engine" || dependency.starts_with("crates/"),
            Some("crates") => dependency.starts_with("crates/"),
            Some("engine") => dependency == "crates/core",
            _ => true,
        };
        for dependency in dependency_directories {
            assert!(is_allowed(dependency), "{directory} must not depend on {dependency}");
        }
    }
}

#[test]
fn no_dependency_chain_is_longer_than_seven_crates() {
    assert!(measure_longest_chain(&load_dependencies(), "") <= 7);
}
