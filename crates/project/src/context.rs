//! `context.md`: the project's test conventions, in prose that people and models both read.

use std::fmt::Write;

use e2e_javascript::quote_string;
use serde_json::Value;

use crate::Project;
use crate::conventions::{self, Conventions, Helper};

pub const SECTIONS: [&str; 7] = [
    "Application",
    "Test Infrastructure",
    "Feature Methods",
    "Import Conventions",
    "Selector Conventions",
    "Test Structure Template",
    "Utility Patterns",
];
const MAX_LISTED_HELPERS: usize = 60;
const FRAMEWORKS: [&str; 10] = [
    "next",
    "nuxt",
    "@remix-run/react",
    "react-router",
    "react",
    "vue",
    "svelte",
    "@angular/core",
    "astro",
    "express",
];

/// The required second-level headings that are missing from `text`.
pub fn find_missing_sections(text: &str) -> Vec<&'static str> {
    SECTIONS.into_iter().filter(|name| find_section(text, name).is_none()).collect()
}

fn find_section<'t>(text: &'t str, name: &str) -> Option<impl Iterator<Item = &'t str> + use<'t>> {
    let mut lines = text.lines();
    lines.find(|line| {
        line.strip_prefix("## ").is_some_and(|heading| heading.trim().eq_ignore_ascii_case(name))
    })?;
    Some(lines.take_while(|line| !line.starts_with("## ")))
}

/// The module from which the "Import Conventions" section imports `test`.
pub fn find_test_import(text: &str) -> Option<String> {
    find_section(text, "Import Conventions")?.find_map(|line| {
        let (names, rest) = line.split_once("import")?.1.split_once("from")?;
        let specifier = rest.split(['\'', '"']).nth(1)?;
        names.split([' ', ',', '{', '}']).any(|name| name == "test").then(|| specifier.to_owned())
    })
}

pub fn render_draft(project: &Project, conventions: &Conventions) -> String {
    let example = format!("{}/KEY/KEY.test.ts", project.config.paths.tests);
    let imports = match conventions.fixtures.first() {
        Some(fixture) if fixture.exports_expect => {
            format!(
                "import {{ test, expect }} from {};",
                quote_string(&fixture.get_specifier(&example))
            )
        }
        Some(fixture) => format!(
            "import {{ expect }} from '@playwright/test';\nimport {{ test }} from {};",
            quote_string(&fixture.get_specifier(&example))
        ),
        None => "import { test, expect } from '@playwright/test';".into(),
    };
    let (page_objects, functions): (Vec<&Helper>, Vec<&Helper>) =
        conventions.helpers.iter().partition(|helper| helper.name.starts_with(char::is_uppercase));
    let bodies = [
        render_application(project),
        render_infrastructure(project, conventions),
        render_helpers(&page_objects, "No page objects were found."),
        format!("In `{example}`:\n\n```ts\n{imports}\n```\n{}", render_aliases(project)),
        render_selectors(conventions),
        format!("```ts\n{imports}\n{TEMPLATE}```\n"),
        render_helpers(&functions, "No helper functions were found."),
    ];
    let mut text = "# Project context\n\nDrawn from this project's code by `e2e-ai init`. Edit it freely, and keep the headings.\n".to_owned();
    for (name, body) in SECTIONS.iter().zip(bodies) {
        let _ = write!(text, "\n## {name}\n\n{body}");
    }
    text
}

const TEMPLATE: &str = "
test('KEY: what the user achieves', async ({ page }) => {
  await test.step('What the user does', async () => {
    // Expected: what the user then sees
  });
});
";

fn read_json(project: &Project, path: &str) -> Value {
    // A tsconfig has comments and trailing commas, which a JavaScript parser accepts.
    let text = project.read_text(path).ok().flatten().unwrap_or_default();
    e2e_javascript::parse_expression(&format!("({text}\n)"), e2e_javascript::evaluate_literal)
        .flatten()
        .unwrap_or_default()
}

fn render_application(project: &Project) -> String {
    let package = read_json(project, "package.json");
    let depends_on = |name: &&str| {
        ["dependencies", "devDependencies"].iter().any(|group| package[group].get(name).is_some())
    };
    let frameworks: Vec<&str> = FRAMEWORKS.into_iter().filter(depends_on).collect();
    let directory = project.root.file_name().unwrap_or_default().to_string_lossy();
    let properties = [
        ("Name", Some(package["name"].as_str().unwrap_or(&directory).to_owned())),
        ("Description", package["description"].as_str().map(e2e_core::text::collapse_to_line)),
        ("Built with", (!frameworks.is_empty()).then(|| frameworks.join(", "))),
    ];
    properties
        .into_iter()
        .filter_map(|(label, value)| Some(format!("- {label}: {}\n", value?)))
        .collect()
}

fn render_infrastructure(project: &Project, conventions: &Conventions) -> String {
    let config = conventions::playwright_config(project)
        .map_or("none, so e2e-ai's defaults apply".into(), |path| format!("`{path}`"));
    let mut text = format!(
        "- Playwright config: {config}\n- Generated tests: `{}`\n",
        project.config.paths.tests
    );
    if let Some(example) = conventions.tests.first() {
        let _ = writeln!(
            text,
            "- Existing test files: {}, such as `{example}`",
            conventions.tests.len()
        );
    }
    for fixture in &conventions.fixtures {
        let names: Vec<String> = fixture.names.iter().map(|name| format!("`{name}`")).collect();
        let suffix = if names.is_empty() {
            String::new()
        } else {
            format!(", with the fixtures {}", names.join(", "))
        };
        let _ = writeln!(text, "- `{}` exports `test`{suffix}", fixture.path);
    }
    text
}

fn render_helpers(helpers: &[&Helper], fallback: &str) -> String {
    let line = |helper: &&Helper| {
        format!("- `{}` in `{}`: `{}`\n", helper.name, helper.path, helper.signatures.join("`, `"))
    };
    if helpers.is_empty() {
        format!("{fallback}\n")
    } else {
        helpers.iter().take(MAX_LISTED_HELPERS).map(line).collect()
    }
}

/// The `paths` of the tsconfig that is nearest to the tests.
pub fn read_path_aliases(project: &Project) -> serde_json::Map<String, Value> {
    let directories = std::path::Path::new(&project.config.paths.tests).ancestors();
    let configs = directories.flat_map(|directory| {
        ["tsconfig.json", "tsconfig.base.json", "jsconfig.json"].map(|name| directory.join(name))
    });
    let paths = configs
        .map(|path| read_json(project, &path.to_string_lossy())["compilerOptions"]["paths"].take())
        .find(Value::is_object);
    paths.and_then(|paths| serde_json::from_value(paths).ok()).unwrap_or_default()
}

fn render_aliases(project: &Project) -> String {
    let paths = read_path_aliases(project);
    if paths.is_empty() {
        return String::new();
    }
    let lines = paths.iter().map(|(alias, targets)| {
        format!("- `{alias}` is `{}`\n", targets[0].as_str().unwrap_or_default())
    });
    format!("\nPath aliases:\n\n{}", lines.collect::<String>())
}

fn render_selectors(conventions: &Conventions) -> String {
    let mut counts: Vec<_> = conventions.locator_counts.iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let used: Vec<String> =
        counts.iter().map(|(method, count)| format!("`{method}` ({count})")).collect();
    let usage = if used.is_empty() {
        String::new()
    } else {
        format!("The existing tests use {}.\n", used.join(", "))
    };
    format!(
        "{usage}Prefer a role and its name, then a label, then a test id. Use CSS only when none of those is unique.\n"
    )
}
