//! Each `test.step` is a function, so a variable that a later step uses has to be returned from it.

use std::collections::{BTreeSet, HashSet};

use e2e_core::Result;
use oxc_ast::ast::{IdentifierReference, Statement};
use oxc_ast_visit::Visit;

use crate::Scenario;

/// The code of one step.
#[derive(Default)]
pub(super) struct Block {
    pub statements: Vec<String>,
    pub references: BTreeSet<String>,
    /// Each name, and whether it may be assigned again.
    declarations: Vec<(String, bool)>,
}

impl<'a> Visit<'a> for Block {
    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        self.references.insert(identifier.name.to_string());
    }
}

impl Block {
    pub fn read(statements: Vec<String>) -> Result<Self> {
        let mut block = Self::default();
        e2e_javascript::parse("its code", &statements.join("\n"), |program| {
            block.visit_program(program);
            for statement in &program.body {
                let (names, is_mutable) = match statement {
                    Statement::VariableDeclaration(variables) => (
                        variables
                            .declarations
                            .iter()
                            .flat_map(|variable| variable.id.get_binding_identifiers())
                            .collect(),
                        !variables.kind.is_const(),
                    ),
                    other => (
                        Vec::from_iter(
                            other.as_declaration().and_then(|declaration| declaration.id()),
                        ),
                        false,
                    ),
                };
                block
                    .declarations
                    .extend(names.into_iter().map(|name| (name.name.to_string(), is_mutable)));
            }
        })?;
        let mut names = BTreeSet::new();
        match block.declarations.iter().find(|(name, _)| !names.insert(name)) {
            Some((name, _)) => Err(e2e_core::Error::input(format!("it declares `{name}` twice"))),
            None => Ok(Self { statements, ..block }),
        }
    }

    pub fn has_declaration(&self, name: &str) -> bool {
        self.declarations.iter().any(|(declared, _)| declared == name)
    }

    /// What goes before the step and at its end, when it declares some of the `live` variables.
    fn format_exports(&self, live: &HashSet<&str>) -> Option<(String, String)> {
        let is_used = |name: &str| live.contains(name);
        let used: Vec<_> = self.declarations.iter().filter(|(name, _)| is_used(name)).collect();
        let names = match used[..] {
            [] => return None,
            [(name, _)] => name.clone(),
            _ => format!(
                "{{ {} }}",
                used.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
            ),
        };
        let keyword = if used.iter().any(|(_, is_mutable)| *is_mutable) { "let" } else { "const" };
        Some((format!("{keyword} {names} = "), format!("return {names};")))
    }
}

/// For each block, the code that returns its variables to the later blocks that use them.
pub(super) fn list_exports(blocks: &[Block]) -> Vec<Option<(String, String)>> {
    let (mut live, mut exports) = (HashSet::new(), Vec::new());
    for block in blocks.iter().rev() {
        exports.push(block.format_exports(&live));
        live.extend(block.references.iter().map(String::as_str));
        for (name, _) in &block.declarations {
            live.remove(name.as_str());
        }
    }
    exports.reverse();
    exports
}

/// The first step that acts on a tab which no step up to it opens, and that tab.
pub(super) fn find_unopened_page<'s>(
    scenario: &'s Scenario,
    blocks: &[Block],
) -> Option<(usize, &'s str)> {
    let mut open: HashSet<&str> = scenario.fixtures.iter().map(String::as_str).collect();
    scenario.steps.iter().zip(blocks).enumerate().find_map(|(index, (step, block))| {
        open.extend(block.declarations.iter().map(|(name, _)| name.as_str()));
        let mut pages = step.operations().filter_map(|operation| operation.page.as_deref());
        Some((index, pages.find(|page| !open.contains(page))?))
    })
}
