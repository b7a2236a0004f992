//! Paths relative to the project's root, with forward slashes. The root itself is the empty path.

/// Splits at the last ASCII `separator`. On paths this short, a plain loop is faster than a vectorised search.
fn split_last(path: &str, separator: u8) -> Option<(&str, &str)> {
    path.bytes()
        .rposition(|byte| byte == separator)
        .map(|index| (&path[..index], &path[index + 1..]))
}

pub fn get_parent(path: &str) -> &str {
    split_last(path, b'/').map_or("", |(parent, _)| parent)
}

pub fn file_name(path: &str) -> &str {
    split_last(path, b'/').map_or(path, |(_, name)| name)
}

pub fn without_extension(path: &str) -> &str {
    split_last(file_name(path), b'.')
        .map_or(path, |(_, extension)| &path[..path.len() - extension.len() - 1])
}

/// The directories that contain `path`, from its parent to the root.
pub fn iter_ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(get_parent(path)), |directory| {
        (!directory.is_empty()).then(|| get_parent(directory))
    })
}

/// The part of `path` after `directory/`.
pub fn strip_directory<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    if directory.is_empty() { Some(path) } else { path.strip_prefix(directory)?.strip_prefix('/') }
}

/// The depth of the nearest common ancestor of `a` and `b`.
pub fn count_common_segments(a: &str, b: &str) -> usize {
    a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count()
}

pub fn join_path(directory: &str, relative: &str) -> String {
    let mut path = String::with_capacity(directory.len() + relative.len() + 1);
    path.push_str(directory);
    for segment in relative.split(['/']) {
        match segment {
            "" | "." => {}
            ".." if !path.is_empty() && !path.ends_with("..") => {
                path.truncate(get_parent(&path).len())
            }
            _ => path.extend([if path.is_empty() { "" } else { "/" }, segment]),
        }
    }
    path
}
