//! The temporary test that replays a recording.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use e2e_core::{Error, Result, fs};
use e2e_playwright::{Runner, TestFile};
use e2e_scenario::Operation;
use e2e_scenario::generate::{self, SourceRenderer};

use super::locators::format_including_hidden;
use super::{Replay, find_last_required_index};
use crate::narration;
use crate::recording::Recording;

const HELPER: &str = include_str!("../../../../npm/src/entries/replay.ts");
/// How long the page must be idle before it is observed.
const IDLE_MS: u32 = 30;
/// A longer idle time, for an observation that will become an assertion.
const IDLE_BEFORE_CHECKS_MS: u32 = 200;

pub(super) struct Script {
    pub file: TestFile,
    pub name: String,
    /// The log of the observed pages.
    pub log: PathBuf,
    /// The log of each field's type.
    pub event_log: PathBuf,
    /// Written only if accepting a dialog made the failed statement pass.
    pub probe_result: PathBuf,
    /// The lines of each operation.
    pub lines: Vec<RangeInclusive<u32>>,
}

pub(super) fn prepare_directory(directory: &Path, runner: &Runner) -> Result<()> {
    fs::write(&directory.join("replay.ts"), e2e_playwright::driver::bundle_entry(HELPER))?;
    // Playwright may be installed in a separate directory, which module resolution from the cache does not reach.
    let modules = runner.installation.working_directory.join("node_modules");
    #[cfg(unix)]
    if runner.installation.working_directory != runner.project.root && modules.is_dir() {
        std::os::unix::fs::symlink(&modules, directory.join("node_modules"))
            .map_err(|error| Error::io("link", &modules, error))?;
    }
    Ok(())
}

impl Script {
    /// The index of the operation on `line`.
    pub fn find_operation(&self, line: u32) -> Option<usize> {
        self.lines.iter().position(|lines| lines.contains(&line))
    }

    pub fn write(path: &Path, recording: &Recording, replay: &Replay) -> Result<Self> {
        let relative = fs::get_relative_path(&replay.project.root, path);
        let [log, event_log, probe_result] =
            ["log", "events", "probe"].map(|it| path.with_extension(it));
        let fixture = replay.fixture.find_fixture().map(|fixture| {
            e2e_project::conventions::build_relative_specifier(&relative, &fixture.path)
        });
        let mut fixtures = vec!["page", "context"];
        fixtures.extend(
            recording.setup.fixtures.iter().map(String::as_str).filter(|name| *name != "context"),
        );
        let mut source = format!(
            "import {{ Replay }} from './replay';\n{}test('replay', async ({{ {} }}) => {{\nconst $replay = new Replay(context, {});\nawait $replay.run(async () => {{\n",
            generate::render_header(&recording.setup, true, fixture.as_deref()),
            fixtures.join(", "),
            serde_json::json!({ "log": log, "eventLog": event_log, "probeResult": probe_result }),
        );

        let last_required_index = find_last_required_index(recording).unwrap_or_default();
        let is_unchecked = last_required_index == recording.operations.len();
        let spoken_checks: Vec<usize> = narration::list_checked_operations(recording).collect();
        let mut lines = Vec::new();
        let mut next_line = source.lines().count() as u32 + 1;
        let mut is_after_dialog = false;
        for (index, operation) in recording.operations.iter().enumerate() {
            let is_unanswered = recording.has_unanswered_dialog(operation);
            if is_unanswered || is_after_dialog {
                let registration =
                    format_registration(index, operation, is_unanswered, is_after_dialog);
                next_line += registration.matches('\n').count() as u32;
                source += &registration;
                is_after_dialog = true;
            }
            let guard =
                if index == last_required_index { "await $replay.forbidWrites(); " } else { "" };
            let is_loading = operation.has_verb(&["goto", "reload"]);
            let phase = if operation.is_check() {
                String::new()
            } else {
                format!("$replay.isLoading = {is_loading}; ")
            };
            let code = SourceRenderer { secrets: &[] }.render_operation(operation);
            let page = if operation.has_verb(&["newPage"]) {
                operation.text()
            } else {
                operation.opens.as_deref().unwrap_or(operation.page())
            };
            let is_last = index + 1 == recording.operations.len();
            // A search may run without a submit.
            let ends_typing = is_unchecked
                && recording.operations.get(index + 1).is_none_or(|next| !next.is_typing());
            let idle_ms = match () {
                _ if spoken_checks.contains(&index) => IDLE_BEFORE_CHECKS_MS,
                _ if operation.is_check()
                    || (operation.is_typing() && !is_last && !ends_typing) =>
                {
                    0
                }
                _ if is_unchecked => IDLE_BEFORE_CHECKS_MS,
                _ => IDLE_MS,
            };
            // Code may be waiting for something that the very next statement triggers.
            let observe = if operation.has_verb(&["code"]) && !is_last {
                String::new()
            } else {
                format!("await $replay.observe({index}, {page}, {idle_ms});")
            };
            let preparation = format_preparation(recording, index).unwrap_or_default();
            let code = format!("{guard}{phase}{preparation}{code}");
            source += &format!("{code}\n{observe}\n");
            let line_count = code.matches('\n').count() as u32 + 1;
            lines.push(next_line..=next_line + line_count - 1);
            next_line += line_count + 1;
        }
        let ends_on_first_tab =
            recording.operations.last().is_some_and(|it| it.page.is_none() && it.opens.is_none());
        if is_unchecked && ends_on_first_tab {
            source += &format!(
                "await $replay.observeReload({last_required_index}, page, {IDLE_BEFORE_CHECKS_MS});\n"
            );
        }
        fs::write(path, source + "});\n});\n")?;
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            file: TestFile {
                imports: [relative.clone()].into(),
                path: relative,
                fallback_url: recording.setup.recorded_on.clone(),
            },
            log,
            event_log,
            probe_result,
            lines,
        })
    }
}

/// Code that registers the operation with the dialog probe, as a dialog's trigger or as the statement to retry.
fn format_registration(
    index: usize,
    operation: &Operation,
    is_trigger: bool,
    is_after_dialog: bool,
) -> String {
    let code = SourceRenderer { secrets: &[] }
        .render_operation(&Operation { dialog: None, ..operation.clone() });
    let arguments = format!("{index}, async () => {{\n{code}\n}}");
    let page = operation.page();
    let slow = if is_after_dialog { "" } else { "test.slow(); " };
    match is_trigger {
        true => format!("{slow}$replay.addTrigger({arguments}, {page});\n"),
        false => format!("$replay.setStatement({arguments});\n"),
    }
}

/// Code that performs the hover or click that operation `index` may need. The trace attributes it to this line.
fn format_preparation(recording: &Recording, index: usize) -> Option<String> {
    let operation = &recording.operations[index];
    let (page, locator) = (operation.page(), operation.locator.as_ref()?);
    let target = format!("{page}.{}", locator.source());
    let is_clicked =
        recording.operations[..index].last().is_some_and(|it| it.has_same_element(operation));
    match operation.verb.name {
        "click" => {
            let hidden = format_including_hidden(locator)?;
            Some(format!(
                "await $replay.revealTarget({target}, {page}.{hidden}, (it) => it.hover()); "
            ))
        }
        "fill" if !is_clicked => {
            Some(format!("if (await $replay.needsActivation({target})) await {target}.click(); "))
        }
        _ => None,
    }
}
