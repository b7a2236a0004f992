//! Test activity that no trace records: global setup, worker-scoped fixtures and requests sent from Node.js.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use e2e_javascript::Resolver;
use e2e_project::{Project, conventions};
use e2e_runs::collect_imports;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use regex::Regex;

use crate::scan::paths::{file_name, get_parent, join_path, without_extension};
use crate::test_impact::graph::AppGraph;
use crate::test_impact::walk::extract_url_path;

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static OPENS_BROWSER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"\.(?:newPage|newContext|launchPersistentContext)\("));
static WORKER_SCOPE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"scope:\s*["'`]worker"#));
static SENDS_FROM_NODE: LazyLock<Regex> = LazyLock::new(|| {
    let clients = "axios|got|ky|undici|ofetch|superagent|supertest|node-fetch|cross-fetch|openapi-fetch|graphql-request|@trpc/client|@apollo/client|(?:node:)?https?";
    compile_regex(&format!(
        r#"(?:^|[^.\w]|global(?:This)?\.)fetch\(|(?:from\s*|(?:require|import)\()["'](?:{clients})["'/]"#
    ))
});

/// The runner's configs, and the scripts that they start.
pub struct Harness {
    /// The scripts that a config references without importing, such as its global setup or web server.
    pub started_scripts: BTreeSet<String>,
    /// The configs and those scripts, with all that they import.
    pub files: BTreeSet<String>,
    /// The subset of `files` that runs before and after the tests.
    pub setup_files: BTreeSet<String>,
}

impl Harness {
    pub fn from_project(
        project: &Project,
        resolver: &Resolver,
        files: &BTreeSet<String>,
        tests: &BTreeSet<&str>,
    ) -> Self {
        let closure = |paths: &BTreeSet<String>| {
            collect_imports(
                &project.root,
                resolver,
                &Vec::from_iter(paths.iter().map(String::as_str)),
            )
        };
        let is_config = |path: &&String| {
            file_name(path).starts_with("playwright") && file_name(path).contains("config.")
        };
        let suite_configs = project.config.suites.values().filter_map(|suite| suite.config.clone());
        let configs = files.iter().filter(is_config).cloned().chain(suite_configs);
        let configs = closure(&configs.chain(conventions::playwright_config(project)).collect());
        let (mut started, mut setup_files) = (BTreeSet::new(), BTreeSet::new());
        for config in &configs {
            let strings = StringLiterals::from_source(
                &crate::test_impact::read_text(&project.root, config).unwrap_or_default(),
                config,
            );
            let find_referenced_scripts = |strings: &[String]| -> BTreeSet<String> {
                let tokens = strings.iter().flat_map(|text| text.split_whitespace());
                let references =
                    Vec::from_iter(tokens.map(|token| PathReference::from_token(token, config)));
                let is_referenced = |file: &&String| {
                    let module = without_extension(file);
                    references.iter().any(|reference| reference.matches_file(file, module))
                };
                let scripts = files.iter().filter(|path| {
                    crate::test_impact::is_script(path) && !tests.contains(path.as_str())
                });
                scripts.filter(is_referenced).cloned().collect()
            };
            let all = find_referenced_scripts(&strings.all);
            // If the path is computed, any referenced script may be the setup script.
            let setup_scripts =
                strings.setup_strings.map(|strings| find_referenced_scripts(&strings));
            setup_files.extend(setup_scripts.into_iter().flat_map(|setup_scripts| {
                if setup_scripts.is_empty() { all.clone() } else { setup_scripts }
            }));
            started.extend(all);
        }
        Self {
            files: &configs | &closure(&started),
            setup_files: closure(&setup_files),
            started_scripts: started,
        }
    }
}

/// A token in a config that may be a file path, or a path suffix such as an argument of `path.join`.
struct PathReference<'w> {
    resolved_path: String,
    may_be_directory: bool,
    suffix: Option<&'w str>,
}

impl<'w> PathReference<'w> {
    fn from_token(token: &'w str, config: &str) -> Self {
        let suffix = token.rsplit('}').next().unwrap_or(token).trim_start_matches(['.', '/']);
        Self {
            resolved_path: join_path(get_parent(config), token),
            may_be_directory: token.contains('/'),
            suffix: crate::test_impact::is_script(suffix).then_some(suffix),
        }
    }

    /// `module` is the file without its extension.
    fn matches_file(&self, file: &str, module: &str) -> bool {
        let directory = module.strip_suffix("/index").filter(|_| self.may_be_directory);
        let start = self.suffix.and_then(|suffix| file.strip_suffix(suffix));
        [file, module, directory.unwrap_or(file)].contains(&self.resolved_path.as_str())
            || start.is_some_and(|start| start.is_empty() || start.ends_with('/'))
    }
}

/// The routes that the code in `path` may reach untraced. `is_visited` is true for routes that are in a trace.
pub fn find_reachable_routes(
    app: &AppGraph,
    path: &str,
    is_setup: bool,
    is_visited: &dyn Fn(usize) -> bool,
) -> BTreeSet<usize> {
    let text = crate::test_impact::read_text(app.root, path).unwrap_or_default();
    let all = 0..app.routes.all.len();
    let is_handler = |route: &usize| app.routes.all[*route].method.is_some();
    let mut routes = BTreeSet::new();
    if SENDS_FROM_NODE.is_match(&text) {
        routes.extend(all.clone().filter(is_handler));
    }
    if OPENS_BROWSER.is_match(&text) && (is_setup || WORKER_SCOPE.is_match(&text)) {
        // It may navigate through pages that it does not name. A page in a trace is covered by that trace's test.
        routes.extend(all.filter(|&route| !is_visited(route)));
    } else if !is_setup {
        return routes;
    }
    let strings = StringLiterals::from_source(&text, path).all;
    let urls = strings
        .iter()
        .filter(|text| ["/", "{}/", "http"].iter().any(|prefix| text.starts_with(prefix)));
    for url in urls.filter_map(|url| extract_url_path(url)) {
        routes.extend(
            ["GET", "POST", "PUT", "PATCH", "DELETE"]
                .iter()
                .flat_map(|method| app.routes.find_matching_routes(method, url)),
        );
    }
    routes
}

/// A script's string literals, excluding import specifiers. A template has `{}` for each computed part.
#[derive(Default)]
struct StringLiterals {
    all: Vec<String>,
    /// The strings in `globalSetup` and `globalTeardown`, if the script has either field.
    setup_strings: Option<Vec<String>>,
}

impl StringLiterals {
    fn from_source(text: &str, path: &str) -> Self {
        let mut strings = Self::default();
        crate::test_impact::parse_script(path, text, |program| strings.visit_program(program));
        strings
    }
}

impl<'a> Visit<'a> for StringLiterals {
    fn visit_import_declaration(&mut self, _: &ImportDeclaration<'a>) {}

    fn visit_string_literal(&mut self, node: &StringLiteral<'a>) {
        self.all.push(node.value.display().to_string());
    }

    fn visit_template_literal(&mut self, node: &TemplateLiteral<'a>) {
        self.all.push(
            Vec::from_iter(node.quasis.iter().map(|quasi| quasi.value.raw.as_str())).join("{}"),
        );
        walk::walk_template_literal(self, node);
    }

    fn visit_object_property(&mut self, node: &ObjectProperty<'a>) {
        let start = self.all.len();
        walk::walk_object_property(self, node);
        if node
            .key
            .static_name()
            .is_some_and(|name| name == "globalSetup" || name == "globalTeardown")
        {
            self.setup_strings.get_or_insert_default().extend_from_slice(&self.all[start..]);
        }
    }
}
