//! Embeds each file of `vocabulary/`, and declares one `Category` for each list of the English file.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=vocabulary");
    let mut sources = Vec::new();
    for entry in fs::read_dir("vocabulary")? {
        if let Some(code) = entry?.file_name().to_string_lossy().strip_suffix(".toml") {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/vocabulary/{code}.toml")"#);
            sources.push(format!("({code:?}, include_str!({path})),"));
        }
    }
    sources.sort();
    let english = fs::read_to_string("vocabulary/en.toml")?;
    let (_, lists) = english.split_once("[terms]").expect("en.toml has a [terms] table");
    let to_variant = |line: &str| match line.strip_prefix("# ") {
        Some(comment) => Some(format!("/// {comment}\n")),
        None => line.split_once(" = [").map(|(name, _)| {
            format!("#[serde(rename = {name:?})] {}{},\n", name[..1].to_uppercase(), &name[1..])
        }),
    };
    let code = format!(
        "const SOURCES: &[(&str, &str)] = &[{}];
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Category {{ {} }}",
        sources.concat(),
        String::from_iter(lists.lines().filter_map(to_variant)),
    );
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("vocabulary.rs"), code)
}
