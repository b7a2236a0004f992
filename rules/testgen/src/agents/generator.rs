//! The generator agent: code for the steps of a scenario that are only prose.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use e2e_clients::agents::{Agents, Session};
use e2e_clients::llm::{Agent, Answer};
use e2e_clients::prose;
use e2e_core::redaction::MASK;
use e2e_core::vocabulary::Category;
use e2e_core::{Error, Result};
use e2e_engine::{Action, ActionResult, Job};
use e2e_javascript::quote_string;
use e2e_project::secrets;
use e2e_scenario::generate::{
    PLAYWRIGHT, SourceRenderer, build_literal_checks, expand_prose_steps,
};
use e2e_scenario::statements::StatementReader;
use e2e_scenario::{Scenario, Step};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::agents::code::allowlist::{CodeValidator, ExpressionKind, ValidatedStatement};
use crate::agents::code::helpers::Import;
use crate::agents::code::source::contains_identifier;
use crate::generate::Generate;
use crate::recording::passwords;
use crate::refine::ProjectFixture;

static CLAUSE_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(" and | then |[,;] ").expect("the pattern is valid"));

#[derive(Deserialize, JsonSchema)]
struct GeneratedCode {
    imports: Vec<Import>,
    fixtures: Vec<String>,
    steps: Vec<GeneratedStep>,
}

#[derive(Deserialize, JsonSchema)]
struct GeneratedStep {
    number: usize,
    code: Vec<String>,
}

pub struct GenerateTest {
    pub agents: Agents,
    pub shared: super::SharedState,
    pub fixture: Arc<ProjectFixture>,
}

impl Action for GenerateTest {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let mut scenario = Generate::load_scenario(job)?;
        secrets::save(&job.root, &redact_passwords(&mut scenario, job.key()))?;
        let session = self.agents.start_session(job).filter(|_| needs_model(&scenario));
        let Some(session) = session else { return Generate::build_result(job, scenario) };
        expand_prose_steps(&mut scenario, true);
        let mut result = self.generate_with_model(job, &session, &scenario)?;
        let count = scenario.steps.iter().filter(|step| step.is_prose()).count();
        let model = session.models.resolve_model(Agent::Generator);
        result.warnings.push(format!(
            "{model} wrote {count} of the test's {} steps from prose. Please review them.",
            scenario.steps.len()
        ));
        Ok(result)
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::Generator])
    }
}

/// Whether a prose step remains that can be neither parsed literally nor run as a goal.
pub(crate) fn needs_model(scenario: &Scenario) -> bool {
    let mut scenario = scenario.clone();
    expand_prose_steps(&mut scenario, true);
    scenario.steps.iter().any(Step::is_prose)
}

impl GenerateTest {
    fn generate_with_model(
        &self,
        job: &Job,
        session: &Session,
        scenario: &Scenario,
    ) -> Result<ActionResult> {
        let helpers = self.shared.get_helpers(session.project);
        let path = job.get_output_path("out").unwrap_or_default();
        let test_from = self
            .fixture
            .find_fixture()
            .map_or_else(|| PLAYWRIGHT.to_owned(), |fixture| fixture.get_specifier(path));
        let strings = SourceRenderer { secrets: &scenario.secrets };
        let steps = (1..).zip(&scenario.steps).map(|(number, step)| match step.is_prose() {
            true => json!({ "number": number, "action": step.action, "selector": step.selector, "expectedResult": step.expected_result }),
            false => json!({ "number": number, "code": Vec::from_iter(step.operations().map(|it| strings.render_operation(it))) }),
        });
        let steps = json!(Vec::from_iter(steps));
        let helper_descriptions =
            json!(helpers.describe_for_prompt(path, &test_from, &steps.to_string()));
        let helper_text = helper_descriptions.to_string();
        let input = json!({
            "conventions": session.read_conventions()?,
            "helpers": helper_descriptions,
            "precondition": scenario.precondition,
            "constants": scenario.secrets,
            "steps": steps,
        });
        let prose_texts = scenario
            .steps
            .iter()
            .filter(|step| step.is_prose())
            .flat_map(|step| [&step.action, &step.expected_result]);
        let trusted = prose_texts
            .chain(&scenario.secrets)
            .chain([&scenario.precondition])
            .cloned()
            .collect::<Vec<_>>()
            .join("\n");

        let answer = session.query_model(Agent::Generator, input, |answer: GeneratedCode| {
            let pages = scenario
                .operations()
                .filter_map(|operation| operation.opens.clone())
                .chain(["page".to_owned()]);
            let mut names: BTreeMap<_, _> =
                pages.map(|page| (page, ExpressionKind::Playwright)).collect();
            names.extend(scenario.secrets.iter().map(|name| (name.clone(), ExpressionKind::Data)));
            names.extend(helpers.resolve_names(
                path,
                &test_from,
                &answer.imports,
                &answer.fixtures,
            )?);
            let base_url =
                session.project.config.base_url.as_deref().or(scenario.recorded_on.as_deref());
            let validator = CodeValidator {
                names,
                members: &helpers.members,
                base_url,
                trusted_text: &trusted,
            };
            let completed =
                complete_scenario(scenario, &answer, validator, &test_from, &helper_text)?;
            Ok(Generate::build_result(job, completed).map_err(|error| error.message)?)
        })?;
        match answer {
            Answer::Accepted(result) => Ok(result),
            Answer::Rejected(reason) => Err(Error::failed(reason).hint(
                "The scenario has steps that are only prose, so there is no built-in test. Give them `do` lists (see docs/scenarios.md), record the flow, or try another model.",
            )),
        }
    }
}

/// The scenario with each prose step's code filled in.
fn complete_scenario(
    scenario: &Scenario,
    answer: &GeneratedCode,
    mut validator: CodeValidator,
    test_from: &str,
    helper_text: &str,
) -> Result<Scenario, String> {
    let (mut completed, mut all_code) = (scenario.clone(), String::new());
    for (number, step) in (1..).zip(&mut completed.steps).filter(|(_, step)| step.is_prose()) {
        let generated = answer.steps.iter().find(|generated| generated.number == number);
        let lines = validator.validate_code(generated.map_or(&[], |generated| &generated.code));
        let lines =
            lines.and_then(|lines| validate_step_code(step, &lines, helper_text).map(|()| lines));
        for line in lines.map_err(|reason| format!("step {number}: {reason}"))? {
            all_code += &line.source;
            // As operations, so that a locator which was healed stays healed when the test is generated again.
            let operations = e2e_javascript::parse("answer.ts", &line.source, |program| {
                StatementReader::new(&line.source).parse_operations(&program.body)
            });
            step.actions.extend(operations.map_err(|error| error.message)?);
        }
        // A literal expected result has one meaning, whatever the model asserted.
        step.checks.extend(build_literal_checks(&step.expected_result).into_iter().flatten());
    }
    let is_used = |name: &String| {
        matches!(validator.names.get(name), Some(ExpressionKind::Helper | ExpressionKind::Import))
            && contains_identifier(&all_code, name)
    };
    let fixtures: BTreeSet<&String> = answer.fixtures.iter().filter(|name| is_used(name)).collect();
    let imports = answer
        .imports
        .iter()
        .filter(|import| is_used(&import.name))
        .map(|import| (import.name.as_str(), import.from.as_str()));
    let imports: BTreeSet<_> =
        imports.chain((!fixtures.is_empty()).then_some(("test", test_from))).collect();
    let imports =
        imports.into_iter().filter(|(name, _)| !contains_identifier(&scenario.preamble, name));
    let imports: String = imports
        .map(|(name, from)| format!("import {{ {name} }} from {};\n", quote_string(from)))
        .collect();
    completed.preamble.insert_str(0, &imports);
    completed.fixtures.extend(fixtures.into_iter().cloned());
    Ok(completed)
}

/// Checks that `lines` perform the action and assert the values that the text of `step` names.
fn validate_step_code(
    step: &Step,
    lines: &[ValidatedStatement],
    helper_text: &str,
) -> Result<(), String> {
    let (assertions, others): (Vec<&ValidatedStatement>, Vec<&ValidatedStatement>) =
        lines.iter().partition(|line| line.kind == ExpressionKind::Assertion);
    let code = lines.iter().map(|line| line.source.as_str()).collect::<String>();
    let first_word = step.action.split(' ').next().unwrap_or_default();
    let has_action = others
        .iter()
        .any(|line| matches!(line.kind, ExpressionKind::Action | ExpressionKind::Helper));
    if lines.is_empty() || prose::has_unquoted_term(first_word, Category::StepVerb) && !has_action {
        return Err(format!("no statement does \"{}\"", step.action));
    }
    if code.contains(MASK) {
        return Err(format!("{MASK} is a masked secret, which must come from process.env"));
    }
    let referenced_code = if others.iter().any(|line| line.kind == ExpressionKind::Helper) {
        format!("{code}{helper_text}")
    } else {
        code
    };
    let strip_braces =
        |value: &'_ str| value.trim_start_matches("${").trim_end_matches('}').to_owned();
    let quoted = prose::extract_quotations(&step.action);
    let unused: Vec<_> = quoted
        .iter()
        .filter(|value| !prose::contains_value(&referenced_code, &strip_braces(value)))
        .collect();
    // A selector such as `#go` replaces the one quoted value that names its element.
    let is_by_selector = step.selector.as_deref().is_some_and(|selector| {
        !selector.is_empty()
            && prose::contains_value(&referenced_code, selector)
            && !quoted.iter().any(|value| prose::contains_value(selector, value))
    });
    let is_element_name = is_by_selector
        && (quoted.len() > 1 || !prose::has_unquoted_term(&step.action, Category::TypingWord));
    if let Some(value) = unused.get(usize::from(is_element_name)) {
        return Err(format!("the code does not use \"{value}\""));
    }
    if step.expected_result.trim().is_empty() {
        return Ok(());
    }
    // A negative assertion does not prove that anything is present.
    let is_negative = |line: &ValidatedStatement| {
        [".not.", ".toBeHidden(", ".toHaveCount(0"].iter().any(|call| line.source.contains(call))
    };
    let is_vacuous = |line: &ValidatedStatement| {
        let targets_whole_page = ["body", "html", "*"].iter().any(|all| line.values == [*all]);
        targets_whole_page
            || line.source.contains(".toContainText(")
                && line.values.last().is_some_and(|text| text.trim().is_empty())
    };
    let may_be_negative = prose::may_negate(&step.expected_result);
    let valid_assertions: Vec<&ValidatedStatement> = assertions
        .into_iter()
        .filter(|line| !is_vacuous(line) && (may_be_negative || !is_negative(line)))
        .collect();
    let asserted = valid_assertions
        .iter()
        .map(|line| format!("{} {} ", line.source, line.values.join(" ")))
        .collect::<String>();
    let missing = prose::extract_quotations(&step.expected_result)
        .into_iter()
        .find(|value| !prose::contains_value(&asserted, &strip_braces(value)));
    let missing = missing.or_else(|| {
        prose::extract_numbers(&step.expected_result)
            .into_iter()
            .find(|number| !prose::extract_numbers(&asserted).contains(number))
    });
    match (missing, valid_assertions.is_empty()) {
        (_, true) => Err(format!("no assertion checks \"{}\"", step.expected_result)),
        (Some(value), _) => Err(format!("no assertion checks the expected value \"{value}\"")),
        _ => Ok(()),
    }
}

/// Replaces each password that a prose step quotes with a variable. Returns the values by variable.
fn redact_passwords(scenario: &mut Scenario, key: &str) -> BTreeMap<String, String> {
    let mut values: Vec<String> = Vec::new();
    for step in scenario.steps.iter().filter(|step| step.is_prose()) {
        let blank = |text: String, quoted: &str| text.replace(quoted, &"_".repeat(quoted.len()));
        let unquoted =
            prose::extract_quotations(&step.action).into_iter().fold(step.action.clone(), blank);
        let ends: Vec<usize> = CLAUSE_END
            .find_iter(&unquoted)
            .map(|end| end.end())
            .chain([step.action.len()])
            .collect();
        let is_in_field = ends.len() == 1
            && step
                .selector
                .as_ref()
                .is_some_and(|selector| selector.to_lowercase().contains("password"));
        let clauses = std::iter::once(&0)
            .chain(&ends)
            .zip(&ends)
            .map(|(start, end)| &step.action[*start..*end]);
        for clause in clauses.filter(|clause| {
            prose::has_unquoted_term(&step.action, Category::TypingWord)
                && (is_in_field || clause.to_lowercase().contains("password"))
        }) {
            let is_label =
                |text: &str| text.to_lowercase().split([' ', ':']).any(|word| word == "password");
            let entered_values = prose::extract_quotations(clause)
                .into_iter()
                .filter(|text| !is_label(text) && !text.starts_with("${"));
            values.extend(
                entered_values
                    .filter(|text| !values.iter().any(|existing| existing == text))
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            );
        }
    }
    let names = (0..)
        .map(|index| passwords::format_password_variable(key, index))
        .filter(|name| !scenario.secrets.contains(name));
    let passwords: BTreeMap<String, String> = names.zip(values).collect();
    for (name, value) in &passwords {
        for text in
            scenario.steps.iter_mut().flat_map(|step| [&mut step.action, &mut step.expected_result])
        {
            for (open, close) in [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”')] {
                *text = text.replace(&format!("{open}{value}{close}"), &format!("\"${{{name}}}\""));
            }
        }
    }
    scenario.secrets.extend(passwords.keys().cloned());
    passwords
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_of_a_prose_step_is_redacted() {
        for (action, selector, expected) in [
            ("Enter 'ada' as the user and 'pw-1' as the password", "", &["pw-1"][..]),
            (
                "Sign in with email \"a@b\" and password \"password1\", then click \"Go\"",
                "",
                &["password1"],
            ),
            ("Type \"pw-1\" in the \"New password\" field", "", &["pw-1"]),
            ("Enter 'pw-1'", "getByLabel('Password')", &["pw-1"]),
            ("Click \"Reset\" on the password page", "", &[]),
        ] {
            let step =
                Step { action: action.into(), selector: Some(selector.into()), ..Step::default() };
            let mut scenario = Scenario { steps: vec![step], ..Scenario::default() };
            assert_eq!(
                Vec::from_iter(redact_passwords(&mut scenario, "A-1").into_values()),
                expected,
                "{action}"
            );
            assert!(expected.iter().all(|password| !scenario.steps[0].action.contains(password)));
        }
    }
}
