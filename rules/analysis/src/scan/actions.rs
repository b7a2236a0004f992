//! The `facts` and `scan` rules.

use std::io::Read;

use e2e_core::Result;
use e2e_engine::{Action, ActionResult, Content, Item, Job};

use crate::scan::{Dialect, Disk, LinkOutput, Source, extract_facts, link_facts};

pub struct Facts;

impl Action for Facts {
    fn run_item(&self, _: &Job, item: Item) -> Result<ActionResult> {
        Ok(ActionResult::from_bytes(extract_facts(item.bytes, Dialect::from_path(item.name))))
    }

    fn shares_items(&self) -> bool {
        true
    }

    fn get_item_key<'a>(&self, path: &'a str) -> &'a str {
        match Dialect::from_path(path) {
            Dialect::TypeScript => "ts",
            Dialect::Tsx => "tsx",
            Dialect::JavaScript => "js",
        }
    }
}

pub struct Scan;

impl Action for Scan {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let results = job.get_packed_results()?.list_results();
        let sources: Vec<Source> =
            results.into_iter().map(|(path, facts)| Source { path, facts }).collect();
        let LinkOutput { mut body, route_count: routes, component_count: components, mut warnings } =
            link_facts(&sources, &job.list_glob_files("companions"), job);
        if sources.is_empty() {
            warnings.push("no file in the scan directory matches `scanner.include`".into());
        }
        let content_id = job.hash_inputs().to_string();
        let now = || jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.3fZ").to_string();
        body.insert(
            0,
            LinkOutput::format_header(
                &read_previous_timestamp(job, &content_id).unwrap_or_else(now),
                &content_id,
            )
            .into_bytes(),
        );
        let (summary, details) = crate::scan::summarize_counts(&[
            ("files", sources.len()),
            ("routes", routes),
            ("components", components),
        ]);
        Ok(ActionResult {
            outputs: vec![("out".into(), Content::Parts(body))],
            summary,
            details,
            warnings,
            has_persistent_summary: true,
            ..ActionResult::default()
        })
    }
}

/// The timestamp of the existing scan output, if it has the same `content_id`.
#[expect(clippy::disallowed_methods, reason = "only the header of its own large output")]
fn read_previous_timestamp(job: &Job, content_id: &str) -> Option<String> {
    let mut header = [0; 160];
    std::fs::File::open(job.root.join(job.get_output_path("out")?))
        .ok()?
        .read_exact(&mut header)
        .ok()?;
    let header = String::from_utf8_lossy(&header);
    let date = header.split_once(r#""scannedAt":""#)?.1.split('"').next()?;
    (header.starts_with(&LinkOutput::format_header(date, content_id))
        && date.parse::<jiff::Timestamp>().is_ok())
    .then(|| date.to_owned())
}

impl Disk for Job {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        Job::read(self, path).ok().flatten()
    }

    fn is_file(&self, path: &str) -> bool {
        Job::is_file(self, path)
    }
}
