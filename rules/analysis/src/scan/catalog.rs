//! English translation catalogs, which resolve `t("fields.email")` to the displayed text.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::scan::Disk;
use crate::scan::layout::Layout;
use crate::scan::paths::{self, get_parent, without_extension};

const ENGLISH_LOCALES: [&str; 5] = ["en", "en-US", "en_US", "en-us", "en-GB"];

/// The English files of one directory of translations.
struct Catalog<'a> {
    directory: &'a str,
    files: Vec<&'a str>,
    texts: OnceLock<FxHashMap<String, String>>,
}

pub struct Catalogs<'a> {
    catalogs: Vec<Catalog<'a>>,
    layout: &'a Layout<'a>,
    disk: &'a dyn Disk,
}

impl<'a> Catalogs<'a> {
    pub fn new(companion_files: &[&'a str], layout: &'a Layout<'a>, disk: &'a dyn Disk) -> Self {
        let is_english = |path| ENGLISH_LOCALES.contains(&paths::file_name(path));
        let files = companion_files.iter().copied().filter(|path| path.ends_with(".json"));
        let files: Vec<_> = files
            .filter(|path| is_english(without_extension(path)) || is_english(get_parent(path)))
            .collect();
        let directories = files.chunk_by(|a, b| get_parent(a) == get_parent(b));
        let catalogs = directories.map(|files| Catalog {
            directory: get_parent(files[0]),
            files: files.to_vec(),
            texts: OnceLock::new(),
        });
        Self { catalogs: catalogs.collect(), layout, disk }
    }

    /// The text for `key` from the catalog nearest to `path` that has it, or else the key.
    pub fn translate_key<'t>(&'t self, path: &str, key: &'t str) -> &'t str {
        let unqualified_key = key
            .split_once(':')
            .filter(|(namespace, _)| !namespace.contains(' '))
            .map_or(key, |(_, key)| key);
        let candidates = self.catalogs.iter().filter_map(|catalog| {
            let texts = catalog.texts.get_or_init(|| self.read(catalog));
            Some((
                paths::count_common_segments(catalog.directory, path),
                texts.get(key).or_else(|| texts.get(unqualified_key))?,
            ))
        });
        candidates.max_by_key(|(depth, _)| *depth).map_or(key, |(_, text)| text)
    }

    fn read(&self, catalog: &Catalog) -> FxHashMap<String, String> {
        let mut texts = FxHashMap::default();
        for path in &catalog.files {
            if let Some(messages) = self.layout.read_json(path, self.disk) {
                flatten_messages(messages, &mut String::new(), &mut texts);
            }
        }
        texts
    }
}

fn flatten_messages(messages: Value, key: &mut String, texts: &mut FxHashMap<String, String>) {
    match messages {
        Value::String(text) => {
            let text =
                if text.contains("{{") { text.replace("{{", "{").replace("}}", "}") } else { text };
            texts.entry(key.trim_end_matches("_one").to_owned()).or_insert(text);
        }
        Value::Object(entries) => {
            let length = key.len();
            for (name, inner) in entries {
                key.extend([if length == 0 { "" } else { "." }, &name]);
                flatten_messages(inner, key, texts);
                key.truncate(length);
            }
        }
        _ => {}
    }
}
