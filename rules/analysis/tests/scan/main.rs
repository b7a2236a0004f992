//! Small projects in memory, scanned and read back from the JSON.

mod modules;
mod routes;
mod surface;

use std::collections::BTreeMap;

use e2e_analysis::scan::{Dialect, Disk, LinkOutput, Source, extract_facts, link_facts};
use serde_json::Value;

struct MemoryDisk(BTreeMap<String, String>);

impl Disk for MemoryDisk {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.0.get(path).map(|text| text.clone().into_bytes())
    }

    fn is_file(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }
}

/// Each file of `project` starts with a line `--- path`.
fn link_project(project: &str) -> LinkOutput {
    let files = project.split("--- ").skip(1).map(|file| file.split_once('\n').unwrap());
    let files = MemoryDisk(files.map(|(path, text)| (path.to_owned(), text.to_owned())).collect());
    let is_source = |path: &&str| {
        [".ts", ".tsx", ".js", ".jsx"].iter().any(|extension| path.ends_with(extension))
            && !path.ends_with(".d.ts")
    };
    let (sources, companion_files): (Vec<&str>, Vec<&str>) =
        files.0.keys().map(String::as_str).partition(is_source);
    let facts: Vec<Vec<u8>> = sources
        .iter()
        .map(|path| extract_facts(files.0[*path].as_bytes(), Dialect::from_path(path)))
        .collect();
    let sources: Vec<Source> =
        sources.iter().zip(&facts).map(|(path, facts)| Source { path, facts }).collect();
    link_facts(&sources, &companion_files, &files)
}

fn scan_project(project: &str) -> Value {
    let header = LinkOutput::format_header("now", "id").into_bytes();
    serde_json::from_slice(&[header, link_project(project).body.concat()].concat()).unwrap()
}

/// One line per entry, with the entry's non-null values for `fields`.
fn format_entries(entries: &Value, fields: &[&str]) -> Vec<String> {
    let format_value = |value: &Value| {
        value.as_str().map_or_else(|| value.to_string().replace('"', ""), str::to_owned)
    };
    let line = |entry: &Value| {
        let values = fields.iter().map(|field| &entry[field]).filter(|value| !value.is_null());
        values.map(format_value).collect::<Vec<_>>().join(" ")
    };
    entries.as_array().into_iter().flatten().map(line).collect()
}
