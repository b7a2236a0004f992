//! Packed `foreach` rules and glob listing, with language-independent actions.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use e2e_core::{Error, Result};
use e2e_engine::{
    Action, ActionResult, Engine, Item, Job, Report, Request, Spec, Target, encode_item_list,
};

const GRAPH: &str = r#"
[glob.notes]
base = "in [1]"
include = ["**/*.txt"]
exclude = ["**/old/**"]
hidden = [".listed"]

[rule.uppercase]
foreach = "notes"

[rule.items]
in = ["uppercase"]

[rule.uppercase-items]
foreach = "items"
action = "uppercase"

[rule.join]
in = ["uppercase-items"]
out = "all.out"
cache = false
"#;

struct UppercaseAction;

impl Action for UppercaseAction {
    fn run_item(&self, _: &Job, item: Item) -> Result<ActionResult> {
        if item.bytes == b"fail" {
            Err(Error::failed("refused"))
        } else {
            Ok(ActionResult::from_bytes(item.bytes.to_ascii_uppercase()))
        }
    }

    fn get_item_key<'a>(&self, _: &'a str) -> &'a str {
        ""
    }
}

struct AggregateAction;

impl Action for AggregateAction {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let results = job.get_packed_results()?.list_results();
        let items: Vec<_> = results
            .into_iter()
            .map(|(name, bytes)| (name.replace("in [1]/", ""), bytes.to_vec()))
            .collect();
        let line = |(name, bytes): &(String, Vec<u8>)| {
            format!("{name}={} ", String::from_utf8_lossy(bytes))
        };
        Ok(ActionResult::from_bytes(if job.rule == "items" {
            encode_item_list(&items)
        } else {
            items.iter().map(line).collect::<String>().into()
        }))
    }
}

struct Project(tempfile::TempDir);

impl Project {
    fn from_files(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    fn get_path(&self, path: &str) -> std::path::PathBuf {
        self.0.path().join("in [1]").join(path)
    }

    fn write(&self, path: &str, text: &str) {
        e2e_core::fs::write(&self.get_path(path), text).unwrap();
    }

    fn create_engine(&self) -> Engine {
        let spec = Spec::parse(&[("graph.toml", GRAPH)], &BTreeMap::new()).unwrap();
        let action = |name: &str| {
            Some(if name == "uppercase" {
                Arc::new(UppercaseAction) as Arc<dyn Action>
            } else {
                Arc::new(AggregateAction)
            })
        };
        Engine::new(self.0.path().to_owned(), ".state", spec, action).unwrap()
    }

    fn build(&self) -> Report {
        self.create_engine().build(&Request::default()).unwrap()
    }

    /// How many items each packed rule ran.
    fn build_and_count_items(&self) -> [u64; 2] {
        let report = self.build();
        assert_eq!(report.find_error_kind(true), None, "{report:?}");
        let details = |rule| {
            report.nodes.iter().find(|node| node.rule == rule)?.details.as_ref()?["ran"].as_u64()
        };
        ["uppercase", "uppercase-items"].map(|rule| details(rule).unwrap_or(0))
    }

    fn read_output(&self) -> String {
        fs::read_to_string(self.0.path().join("all.out")).unwrap()
    }
}

#[test]
fn only_uncached_items_run() {
    let project = Project::from_files(&[("a.txt", "one"), ("b.txt", "two")]);
    assert_eq!(
        (project.build_and_count_items(), project.build_and_count_items()),
        ([2, 2], [0, 0])
    );

    project.write("a.txt", "One");
    let status = project.create_engine().compute_status(&Request::default()).unwrap();
    assert_eq!(status.nodes[0].reason, "in [1]/a.txt changed");
    assert_eq!(project.build_and_count_items(), [1, 0], "an unchanged result stops the rebuild");

    project.write("a.txt", "new");
    assert_eq!(project.build_and_count_items(), [1, 1]);
    project.write("a.txt", "one");
    fs::rename(project.get_path("b.txt"), project.get_path("c.txt")).unwrap();
    assert_eq!(project.build_and_count_items(), [0, 0]);
    assert_eq!(project.read_output(), "a.txt=ONE c.txt=TWO ");
}

#[test]
fn missing_pack_or_output_is_rebuilt() {
    let project = Project::from_files(&[("a.txt", "one")]);
    project.build_and_count_items();
    fs::write(project.0.path().join("all.out"), "a.txt=OWN ").unwrap();
    assert_eq!(
        (project.build_and_count_items(), project.read_output().as_str()),
        ([0, 0], "a.txt=ONE ")
    );
    fs::remove_file(project.0.path().join("all.out")).unwrap();
    fs::write(project.create_engine().cache_directory().join("packs-v1/uppercase"), "rot").unwrap();
    assert_eq!(
        (project.build_and_count_items(), project.read_output().as_str()),
        ([0, 1], "a.txt=ONE ")
    );
}

#[test]
fn a_failed_item_is_named_and_finished_work_is_kept() {
    let project = Project::from_files(&[("a.txt", "one"), ("b.txt", "fail")]);
    assert_eq!(project.build().nodes[0].error.as_ref().unwrap().message, "in [1]/b.txt: refused");
    project.write("b.txt", "two");
    assert_eq!(project.build_and_count_items(), [1, 2]);
}

#[test]
fn a_missing_base_is_an_error_only_when_a_target_needs_it() {
    let project = Project::from_files(&[]);
    assert_eq!(project.build().find_error_kind(true), None);
    let request = Request { targets: vec![Target::Rule("join".into())], ..Request::default() };
    assert_eq!(
        project.create_engine().build(&request).unwrap_err().message,
        "there is no directory in [1]"
    );
}

#[cfg(unix)]
#[test]
fn listing_skips_hidden_and_ignored_paths_and_handles_symlink_cycles() {
    let skipped = [
        "old/a.txt",
        ".hidden/a.txt",
        "node_modules/a.txt",
        "a.md",
        "gen/a.txt",
        "d/x.txt",
        "../beside.txt",
    ];
    let project = Project::from_files(&skipped.map(|path| (path, "no")));
    for path in ["d.txt", "d/é b.txt", ".listed/a.txt", "../common/s.txt"] {
        project.write(path, "y");
    }
    project.write("../.gitignore", "gen/\n");
    project.write("d/.gitignore", "/x.txt\r\n");
    for (link, target) in [
        ("d/up", ".."),
        ("top", ".."),
        ("self", "self"),
        ("out", "../common"),
        ("../common/back", "../in [1]"),
    ] {
        std::os::unix::fs::symlink(target, project.get_path(link)).unwrap();
    }
    project.build_and_count_items();
    assert_eq!(project.read_output(), ".listed/a.txt=Y d.txt=Y d/é b.txt=Y out/s.txt=Y ");
}
