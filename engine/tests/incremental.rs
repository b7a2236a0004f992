//! After any history of edits, reverts, deletions and cuts, an incremental build equals a clean one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use e2e_core::{Result, fs};
use e2e_engine::{Action, ActionResult, Engine, Job, Report, Request, Spec, State, Target};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// One rule of every kind, wired as the real pipeline is, and one that reads all keys.
const GRAPH: &str = r#"
    [rule.record]
    kind = "captured"
    out = "recordings/{key}/record-*.txt"
    [rule.summary]
    in = ["record"]
    [rule.plan]
    kind = "authored"
    in = ["record", "summary?"]
    out = "work/{key}/plan.txt"
    [rule.code]
    kind = "authored"
    in = ["plan"]
    out = "work/{key}/code.txt"
    [rule.refine]
    revises = "code"
    [rule.verify]
    kind = "evidence"
    in = ["code"]
    out = { log = "logs/{key}.txt", verdict = [] }
    batch = true
    [rule.doc]
    kind = "authored"
    in = ["code", "verify.verdict?"]
    out = "docs/{key}.txt"
    [rule.index]
    in = ["doc", "./title.txt?"]
    out = "index.txt"
"#;
const KEYS: [&str; 2] = ["A", "B"];
const STEPS: [&str; 7] = ["summary", "plan", "code", "refine", "verify", "doc", "index"];
const OUTPUTS: [&str; 5] =
    ["work/{key}/plan.txt", "work/{key}/code.txt", "logs/{key}.txt", "docs/{key}.txt", "index.txt"];

/// Every step drops `#` lines, so that some edits cause an early cutoff. `verify` also reads an undeclared file.
struct Step;

impl Action for Step {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let mut text = String::new();
        for label in
            ["record", "summary", "plan", "code", "verify.verdict", "doc:A", "doc:B", "./title.txt"]
        {
            text.extend(
                job.read_text(label)?
                    .unwrap_or_default()
                    .lines()
                    .filter(|line| !line.starts_with('#')),
            );
        }
        if job.rule == "verify" {
            text += &String::from_utf8_lossy(&job.read("helper.txt")?.unwrap_or_default());
            return Ok(ActionResult::default()
                .with_output("log", text.clone())
                .with_output("verdict", text));
        }
        // The revision is idempotent.
        let is_done = job.rule == "refine" && text.starts_with("refine");
        Ok(if is_done {
            ActionResult::default()
        } else {
            ActionResult::from_bytes(format!("{}({text})\n", job.rule))
        })
    }
}

#[derive(Debug, Clone)]
enum Change {
    Record(&'static str, &'static str),
    Write(&'static str, &'static str),
    Delete(&'static str, &'static str),
    ClearCache,
    CorruptCache,
    Build(Request),
    ManualEdit(&'static str, &'static str),
}

fn generate_automated_change() -> impl Strategy<Value = Change> {
    // Few contents, so that reverts are common.
    let (key, content) = (|| select(&KEYS), || select(&["x", "y", "x\n# note"]));
    let step = || proptest::option::weighted(0.4, select(&STEPS).prop_map(String::from));
    let request = (step(), step(), step(), proptest::option::of(key()), any::<bool>()).prop_map(
        |(target, from, skip, key, frozen)| Request {
            targets: Vec::from_iter(target.map(Target::Rule)),
            keys: Vec::from_iter(key.map(String::from)),
            frozen: frozen && from.is_some(),
            skip: Vec::from_iter(skip),
            from,
            ..Request::default()
        },
    );
    prop_oneof![
        3 => (key(), content()).prop_map(|(key, content)| Change::Record(key, content)),
        2 => (select(&["helper.txt", "title.txt"]), content()).prop_map(|(path, content)| Change::Write(path, content)),
        2 => (select(&OUTPUTS), key()).prop_map(|(path, key)| Change::Delete(path, key)),
        1 => select(&["helper.txt", "title.txt"]).prop_map(|path| Change::Delete(path, "")),
        1 => Just(Change::ClearCache),
        1 => Just(Change::CorruptCache),
        3 => Just(Change::Build(Request::default())),
        4 => request.prop_map(Change::Build),
    ]
}

fn generate_any_change() -> impl Strategy<Value = Change> {
    let edit =
        (select(&["work/{key}/plan.txt", "work/{key}/code.txt", "docs/{key}.txt"]), select(&KEYS));
    prop_oneof![5 => generate_automated_change(), 1 => edit.prop_map(|(path, key)| Change::ManualEdit(path, key))]
}

fn build(root: &Path, request: &Request) -> Result<Report> {
    let spec = Spec::parse(&[("graph.toml", GRAPH)], &BTreeMap::new())?;
    Engine::new(root.to_owned(), "state", spec, |name| {
        (name != "record").then(|| Arc::new(Step) as _)
    })?
    .build(request)
}

/// Applies `history`, and returns the manual edits that must be preserved.
fn apply_history(root: &Path, history: &[Change], sources_only: bool) -> BTreeMap<String, String> {
    let mut edits = BTreeMap::new();
    let initial_recordings = KEYS.map(|key| Change::Record(key, "x"));
    for (time, change) in initial_recordings.iter().chain(history).enumerate() {
        match change {
            Change::Record(key, content) => {
                fs::write(&root.join(format!("recordings/{key}/record-{time:03}.txt")), content)
                    .unwrap()
            }
            Change::Write(path, content) => fs::write(&root.join(path), content).unwrap(),
            Change::Delete(path, key) => {
                edits.remove(&path.replace("{key}", key));
                fs::remove(&root.join(path.replace("{key}", key))).unwrap();
            }
            _ if sources_only => {}
            Change::ClearCache => drop(std::fs::remove_dir_all(root.join("state/cache"))),
            Change::CorruptCache => {
                let blobs = root.join("state/cache/blobs");
                fs::list_entry_names(&blobs)
                    .iter()
                    .for_each(|name| fs::write(&blobs.join(name), "rot").unwrap());
            }
            // A cut may leave a step with no input, which is an error and changes nothing.
            Change::Build(request) => drop(build(root, request)),
            Change::ManualEdit(path, key) => {
                edits.insert(path.replace("{key}", key), format!("mine {time}\n"));
                fs::write(&root.join(path.replace("{key}", key)), format!("mine {time}\n"))
                    .unwrap();
            }
        }
    }
    edits
}

fn read_outputs(root: &Path) -> BTreeMap<String, Option<String>> {
    // A log that a receipt covers is not rebuilt, so it is excluded.
    let paths = OUTPUTS
        .iter()
        .filter(|path| !path.starts_with("logs"))
        .flat_map(|path| KEYS.map(|key| path.replace("{key}", key)));
    paths.map(|path| (path.clone(), fs::read_text(root, &path).unwrap())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_incremental_build_equals_a_clean_one(history in proptest::collection::vec(generate_automated_change(), 0..16)) {
        let [incremental, clean] = [false, true].map(|sources_only| {
            let directory = tempfile::tempdir().unwrap();
            apply_history(directory.path(), &history, sources_only);
            assert_eq!(build(directory.path(), &Request::default()).unwrap().find_error_kind(true), None);
            directory
        });
        prop_assert_eq!(read_outputs(incremental.path()), read_outputs(clean.path()));
        let rebuild = build(incremental.path(), &Request::default()).unwrap();
        prop_assert!(rebuild.nodes.iter().all(|node| node.state == State::Fresh), "{:#?}", rebuild.nodes);
    }

    #[test]
    fn builds_preserve_manual_edits(history in proptest::collection::vec(generate_any_change(), 0..16)) {
        let directory = tempfile::tempdir().unwrap();
        let edits = apply_history(directory.path(), &history, false);
        build(directory.path(), &Request::default()).unwrap();
        for (path, edit) in edits {
            // A revision that was requested by name builds on the edit.
            prop_assert!(fs::read_text(directory.path(), &path).unwrap().unwrap().contains(edit.trim()), "{}", path);
        }
    }
}
