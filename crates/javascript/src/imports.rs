//! The project files that a test or a config imports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use e2e_core::Result;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_resolver::{ResolveOptions, TsconfigDiscovery};

pub const SCRIPT_EXTENSIONS: [&str; 8] =
    [".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"];

pub fn is_script(path: &str) -> bool {
    SCRIPT_EXTENSIONS.iter().any(|extension| path.ends_with(extension))
}

/// The specifiers that `program` loads at run time, as written. Type-only imports are excluded.
pub fn collect_specifiers(program: &Program) -> Vec<String> {
    #[derive(Default)]
    struct Collector(Vec<String>);

    impl<'a> Visit<'a> for Collector {
        fn visit_module_declaration(&mut self, declaration: &ModuleDeclaration<'a>) {
            let source = match declaration {
                ModuleDeclaration::ImportDeclaration(import) if import.import_kind.is_value() => {
                    &import.source
                }
                ModuleDeclaration::ExportAllDeclaration(export) => &export.source,
                ModuleDeclaration::ExportFromDeclaration(export) => &export.source,
                other => return walk::walk_module_declaration(self, other),
            };
            self.0.push(source.value.display().to_string());
        }

        fn visit_expression(&mut self, expression: &Expression<'a>) {
            let source = match expression {
                Expression::ImportExpression(import) => crate::evaluate_literal(&import.source),
                Expression::CallExpression(call) => call
                    .common_js_require()
                    .and_then(|source| source.value.as_str())
                    .map(Into::into),
                _ => None,
            };
            self.0.extend(source.and_then(|source| source.as_str().map(str::to_owned)));
            walk::walk_expression(self, expression);
        }
    }

    let mut collector = Collector::default();
    collector.visit_program(program);
    collector.0
}

/// Resolves specifiers as Playwright's loader does, with tsconfig paths.
pub struct Resolver {
    root: PathBuf,
    inner: oxc_resolver::Resolver,
}

impl Resolver {
    /// `root` is canonical.
    pub fn new(root: &Path) -> Self {
        let strings =
            |items: &[&str]| items.iter().map(|item| item.to_string()).collect::<Vec<_>>();
        let options = ResolveOptions {
            extensions: [strings(&SCRIPT_EXTENSIONS), strings(&[".json"])].concat(),
            extension_alias: vec![
                (".js".into(), strings(&[".js", ".ts", ".tsx"])),
                (".mjs".into(), strings(&[".mjs", ".mts"])),
                (".cjs".into(), strings(&[".cjs", ".cts"])),
            ],
            condition_names: strings(&["node", "import", "require"]),
            tsconfig: Some(TsconfigDiscovery::Auto),
            ..ResolveOptions::default()
        };
        Self { root: root.to_owned(), inner: oxc_resolver::Resolver::new(options) }
    }

    /// The file that `specifier` names in `importer`, installed packages included.
    pub fn resolve_absolute_path(&self, importer: &str, specifier: &str) -> Option<PathBuf> {
        let importer = self.root.join(importer);
        // A tsconfig that excludes the importer or is unreadable must not break the resolution of unaliased imports.
        let resolved = self
            .inner
            .resolve_file(&importer, specifier)
            .or_else(|_| self.inner.resolve(importer.parent().unwrap_or(&self.root), specifier));
        resolved.ok().map(|resolution| resolution.into_path_buf())
    }

    /// Like [`Self::resolve_absolute_path`], but excludes installed packages and is relative to the root.
    pub fn resolve_project_file(&self, importer: &str, specifier: &str) -> Option<String> {
        let path = self.resolve_absolute_path(importer, specifier)?;
        let is_installed = path.components().any(|part| part.as_os_str() == "node_modules");
        (!is_installed).then(|| e2e_core::fs::get_relative_path(&self.root, &path))
    }

    /// `entries` and every project file that they import transitively. `read` is called once per file.
    pub fn collect_import_closure(
        &self,
        entries: &[&str],
        mut read: impl FnMut(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<BTreeSet<String>> {
        let mut closure: BTreeSet<String> = entries.iter().map(|entry| entry.to_string()).collect();
        let mut pending: Vec<String> = closure.iter().cloned().collect();
        while let Some(path) = pending.pop() {
            let Some(bytes) = read(&path)?.filter(|_| is_script(&path)) else {
                continue;
            };
            // A file that does not parse has no imports; the process that executes it reports the error.
            for specifier in
                crate::parse(&path, &String::from_utf8_lossy(&bytes), collect_specifiers)
                    .unwrap_or_default()
            {
                pending.extend(
                    self.resolve_project_file(&path, &specifier)
                        .filter(|import| closure.insert(import.clone())),
                );
            }
        }
        Ok(closure)
    }
}
