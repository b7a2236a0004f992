//! The shared browser code in `npm/src/driver`, and its bundling with an entry script.

use std::collections::{BTreeMap, BTreeSet};

macro_rules! embed_modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../npm/src/driver/", $name, ".ts")))),*]
    };
}

const MODULES: &[(&str, &str)] = embed_modules![
    "action-observer",
    "aria-snapshot",
    "channel-interceptor",
    "input-observer",
    "observe",
    "playwright-internals",
    "read-detector",
    "read-requests",
    "recording-capture",
    "request-classifier",
    "request-filter",
    "request-policy",
    "request-tracker",
    "response-filter",
    "rpc",
    "session-state",
    "stability",
    "step-screenshots",
    "write-guard",
];

#[derive(Default)]
struct Bundle<'s> {
    /// The imported names of each package.
    named_imports: BTreeMap<&'s str, BTreeSet<String>>,
    other_imports: BTreeSet<&'s str>,
    module_names: BTreeSet<&'s str>,
    code: String,
}

impl<'s> Bundle<'s> {
    fn add_module(&mut self, source: &'s str) {
        let (imports, code): (Vec<_>, Vec<_>) =
            source.split_inclusive('\n').partition(|line| line.starts_with("import "));
        for line in imports {
            let specifier = line.split('\'').nth(1).unwrap_or_default();
            if specifier.starts_with('.') {
                let name = specifier.rsplit('/').next().unwrap_or_default();
                let module = MODULES.iter().find(|module| module.0 == name);
                if self.module_names.insert(name) {
                    self.add_module(module.expect("MODULES lists each imported module").1);
                }
            } else if let Some(names) = line.split(['{', '}']).nth(1) {
                let prefix = if line.starts_with("import type ") { "type " } else { "" };
                let names = names.split(',').map(|name| format!("{prefix}{}", name.trim()));
                self.named_imports.entry(specifier).or_default().extend(names);
            } else {
                self.other_imports.insert(line);
            }
        }
        self.code.extend(code.into_iter().chain(["\n"]));
    }
}

/// One TypeScript module with `entry` and the driver modules that it imports. They share one scope, so top-level
/// names must be unique, and each import must be on one line.
pub fn bundle_entry(entry: &str) -> String {
    let mut bundle = Bundle::default();
    bundle.add_module(entry);
    let named_imports = bundle.named_imports.into_iter().map(|(specifier, names)| {
        format!("import {{ {} }} from '{specifier}';\n", Vec::from_iter(names).join(", "))
    });
    named_imports.chain(bundle.other_imports.into_iter().map(String::from)).collect::<String>()
        + "\n"
        + &bundle.code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_modules_bundle_with_unique_top_level_names() {
        let imports = MODULES.iter().map(|(name, _)| format!("import {{}} from './{name}';\n"));
        let bundle = bundle_entry(&imports.collect::<String>());
        assert_eq!(bundle.matches("from '@playwright/test'").count(), 1);
        assert!(!bundle.contains("from '."));
        let declaration = r"(?m)^(?:export )?(?:async )?(?:const|let|function|class) (\w+)";
        let mut names = BTreeSet::new();
        for captures in regex::Regex::new(declaration).unwrap().captures_iter(&bundle) {
            assert!(names.insert(captures[1].to_owned()), "{} is declared twice", &captures[1]);
        }
    }
}
