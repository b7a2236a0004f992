//! Selects the variables of `.env` that child processes receive.
//!
//! Loaders of `.env.test` and `.env.local` keep a variable that is already set. Exporting all of
//! `.env` would therefore point tests and `reset` at the development database.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::{Result, fs};
use e2e_javascript::Chain;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;

use crate::{Project, conventions, secrets};

const E2E_AI_PREFIX: &str = "E2E_AI_";
/// e2e-ai reads these to predict what Playwright will do, so both must see the same values.
const SHARED_NAMES: [&str; 5] = [
    "PLAYWRIGHT_BROWSERS_PATH",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "PWTEST_CLI_HEADLESS",
    // The config that `explore` generates reads it.
    "BROWSERS",
];

impl Project {
    /// What every child process gets on top of the real environment: the saved secrets and e2e-ai's own variables.
    pub fn build_child_env(&self) -> Result<BTreeMap<String, String>> {
        let mut variables = secrets::load(&self.root)?;
        for (name, value) in self.env.file_variables() {
            if variables.contains_key(name)
                || name.starts_with(E2E_AI_PREFIX)
                || SHARED_NAMES.contains(&name.as_str())
                || (name == "BASE_URL" && self.config.base_url.is_some() && !value.starts_with('/'))
            {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables.retain(|name, _| std::env::var_os(name).is_none_or(|value| value.is_empty()));
        Ok(variables)
    }

    /// The variables of `.env` that generated tests, goal steps or `specs` read. They are defaults, to be
    /// applied after the Playwright config has loaded the project's own files.
    pub fn find_test_env_defaults(&self, specs: &[String]) -> BTreeMap<String, String> {
        let mut variables = self.env.file_variables().clone();
        if variables.is_empty() {
            return variables;
        }
        let generated: BTreeSet<String> =
            self.list_generated_scripts().into_iter().chain(specs.iter().cloned()).collect();
        let mut names = BTreeSet::from(["PLAYWRIGHT_TEST_BASE_URL".to_owned()]);
        for path in generated.iter().cloned().chain(conventions::list_candidate_files(self)) {
            let Ok(Some(source)) = self.read_text(&path) else { continue };
            let is_generated = generated.contains(&path);
            if source.contains("process.env") && (is_generated || source.contains("agent")) {
                let reads = EnvReads::parse(&path, &source);
                names.extend(if is_generated { reads.all } else { reads.resolve_goal_inputs() });
            }
        }
        variables.retain(|name, _| names.contains(name));
        variables
    }

    /// The scripts in each directory of `paths.tests` that contains a scenario.
    fn list_generated_scripts(&self) -> Vec<String> {
        let tests = &self.config.paths.tests;
        let list_scripts = |key: String| {
            let mut names = fs::list_entry_names(&self.root.join(tests).join(&key));
            let has_scenario = names.contains(&format!("{key}.yaml"));
            names.retain(|name| has_scenario && e2e_javascript::is_script(name));
            names.into_iter().map(move |name| format!("{tests}/{key}/{name}"))
        };
        fs::list_entry_names(&self.root.join(tests)).into_iter().flat_map(list_scripts).collect()
    }
}

/// A value that an expression depends on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Dependency {
    EnvVariable(String),
    Binding(String),
}

/// The reads of `process.env` in one file.
#[derive(Default)]
struct EnvReads<'s> {
    source: &'s str,
    all: BTreeSet<String>,
    /// In source order, so that a range of it belongs to one expression.
    visited: Vec<Dependency>,
    initializers: BTreeMap<String, Vec<Dependency>>,
    goal_arguments: Vec<Dependency>,
}

impl<'s> EnvReads<'s> {
    fn parse(path: &str, source: &'s str) -> Self {
        let mut reads = Self { source, ..Self::default() };
        // Playwright reports a file that does not parse.
        let _ = e2e_javascript::parse(path, source, |program| reads.visit_program(program));
        reads
    }

    /// The variables that reach an argument of `agent.act` and its siblings, directly or through bindings.
    fn resolve_goal_inputs(mut self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        while let Some(dependency) = self.goal_arguments.pop() {
            match dependency {
                Dependency::EnvVariable(name) => names.extend([name]),
                Dependency::Binding(name) => {
                    self.goal_arguments.extend(self.initializers.remove(&name).unwrap_or_default());
                }
            }
        }
        names
    }

    fn is_process_env(&self, expression: &Expression) -> bool {
        expression.get_inner_expression().span().source_text(self.source) == "process.env"
    }

    fn add_read(&mut self, name: &str) {
        self.all.insert(name.to_owned());
        self.visited.push(Dependency::EnvVariable(name.to_owned()));
    }
}

impl<'a> Visit<'a> for EnvReads<'_> {
    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        self.visited.push(Dependency::Binding(identifier.name.to_string()));
    }

    fn visit_member_expression(&mut self, member: &MemberExpression<'a>) {
        if self.is_process_env(member.object()) {
            let property = member.span().source_text(self.source).rsplit_once("process.env");
            let is_name_char = |c: char| c.is_alphanumeric() || c == '_';
            self.add_read(property.unwrap_or_default().1.trim_matches(|c| !is_name_char(c)));
        }
        walk::walk_member_expression(self, member);
    }

    fn visit_variable_declarator(&mut self, declarator: &VariableDeclarator<'a>) {
        if let BindingPattern::ObjectPattern(pattern) = &declarator.id
            && declarator.init.as_ref().is_some_and(|init| self.is_process_env(init))
        {
            for property in &pattern.properties {
                let key = property.key.span().source_text(self.source).trim_matches(['"', '\'']);
                self.add_read(key);
                for binding in property.value.get_binding_identifiers() {
                    let dependencies = self.initializers.entry(binding.name.to_string());
                    dependencies.or_default().push(Dependency::EnvVariable(key.to_owned()));
                }
            }
            return;
        }
        let start = self.visited.len();
        walk::walk_variable_declarator(self, declarator);
        for binding in declarator.id.get_binding_identifiers() {
            let dependencies = self.initializers.entry(binding.name.to_string()).or_default();
            dependencies.extend_from_slice(&self.visited[start..]);
        }
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        let start = self.visited.len();
        walk::walk_expression(self, expression);
        if matches!(expression, Expression::CallExpression(_))
            && Chain::from_expression(expression).is_some_and(|chain| chain.root.name == "agent")
        {
            self.goal_arguments.extend_from_slice(&self.visited[start..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::EnvReads;

    #[test]
    fn finds_all_reads_and_those_of_goal_steps() {
        let source = "
            const { USER: user = '', UNUSED } = process.env;
            const password = process.env['PW'] ?? '', secrets = { password };
            const database = connect(process.env.DATABASE_URL!);
            // process.env.IN_COMMENT
            await agent.act(`sign in as ${user}`, { secrets, params: { team: process.env.TEAM } });";
        let reads = EnvReads::parse("a.spec.ts", source);
        assert_eq!(Vec::from_iter(&reads.all), ["DATABASE_URL", "PW", "TEAM", "UNUSED", "USER"]);
        assert_eq!(Vec::from_iter(reads.resolve_goal_inputs()), ["PW", "TEAM", "USER"]);
    }
}
