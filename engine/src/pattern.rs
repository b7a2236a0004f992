//! Path patterns: `{name}` placeholders, and a `*` in the file name of a captured file.

use crate::directory_cache::DirectoryCache;

pub(crate) const KEY: &str = "{key}";

/// Replaces each `{name}` that `lookup` resolves, in one pass, so that values are never expanded.
pub(crate) fn substitute_placeholders<V: AsRef<str>>(
    template: &str,
    mut lookup: impl FnMut(&str) -> Option<V>,
) -> String {
    let mut output = String::with_capacity(template.len() + 16);
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        output.push_str(before);
        match after.split_once('}').and_then(|(name, tail)| Some((lookup(name)?, tail))) {
            Some((value, tail)) => {
                output.push_str(value.as_ref());
                rest = tail;
            }
            None => {
                output.push('{');
                rest = after;
            }
        }
    }
    output + rest
}

/// Resolves the placeholder `name` from a node's `key`, or from the path of its `foreach` item.
pub(crate) fn resolve_key_placeholder<'a>(name: &str, key: &'a str) -> Option<&'a str> {
    let (dir, file) = key.rsplit_once('/').unwrap_or((".", key));
    match name {
        "key" | "path" => Some(key),
        "dir" => Some(dir),
        "name" => Some(file),
        "stem" => Some(file.rsplit_once('.').map_or(file, |(stem, _)| stem)),
        _ => None,
    }
}

pub(crate) fn substitute_key(pattern: &str, key: &str) -> String {
    let path = substitute_placeholders(pattern, |name| resolve_key_placeholder(name, key));
    if path.contains("./") { normalize_path(&path) } else { path }
}

/// Drops `.` segments and doubled or trailing slashes.
pub(crate) fn normalize_path(path: &str) -> String {
    let segments: Vec<&str> =
        path.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | ".")).collect();
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, segments.join("/"))
}

/// The key for which `pattern` matches `path`, case-insensitively. Empty when `pattern` has no key.
pub(crate) fn extract_key(pattern: &str, path: &str) -> Option<String> {
    let source = regex::escape(pattern).replace(r"\{key\}", "([^/]+)").replace(r"\*", "[^/]*");
    let captures = regex::Regex::new(&format!("(?i)^{source}$")).ok()?.captures(path)?;
    let mut keys = captures.iter().skip(1).flatten().map(|key| key.as_str());
    let first = keys.next().unwrap_or_default();
    keys.all(|key| key.to_lowercase() == first.to_lowercase()).then(|| first.to_owned())
}

/// Whether `path` may match `pattern`, or may name one of its keys, for some values of its placeholders.
pub(crate) fn may_match(pattern: &str, path: &str) -> bool {
    let (pattern, path) = (pattern.to_lowercase(), path.to_lowercase());
    let prefix = pattern.split(['{', '*']).next().unwrap_or_default();
    let has_suffix =
        |pattern: &str| path.ends_with(pattern.rsplit(['}', '*']).next().unwrap_or_default());
    let key_segment = pattern[prefix.len()..].split('/').next().unwrap_or_default();
    path.strip_prefix(prefix)
        .is_some_and(|rest| has_suffix(&pattern) || !rest.contains('/') && has_suffix(key_segment))
}

/// The directory in which `pattern` first has a key, and the prefix and suffix around the key in that segment.
pub(crate) fn split_key_directory(pattern: &str) -> Option<(&str, &str, &str)> {
    let (head, tail) = pattern.split_once(KEY)?;
    let (directory, prefix) = head.rsplit_once('/').unwrap_or((".", head));
    Some((directory, prefix, tail.split('/').next().unwrap_or_default()))
}

/// The match whose file name sorts last, over patterns that may have a `*` in their file name.
pub(crate) fn find_newest(directories: &DirectoryCache, patterns: &[String]) -> Option<String> {
    let matches = patterns.iter().flat_map(|pattern| {
        let (directory, name) = pattern.rsplit_once('/').unwrap_or((".", pattern));
        let Some((prefix, suffix)) = name.split_once('*') else {
            return Vec::from_iter(directories.exists(pattern).then(|| pattern.clone()));
        };
        let names = directories.find_names(directory, prefix, suffix);
        names.iter().map(|name| normalize_path(&format!("{directory}/{name}"))).collect()
    });
    matches.max_by_key(|path| get_recency_key(path))
}

/// Captured files have a timestamp in their name, so names order them identically on every machine.
pub(crate) fn get_recency_key(path: &str) -> String {
    resolve_key_placeholder("stem", path).unwrap_or(path).to_lowercase()
}
