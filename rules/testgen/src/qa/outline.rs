//! The steps of a Playwright test, whether or not it has `test.step`s.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use e2e_core::Result;
use e2e_scenario::generate::{is_guard, remove_unique_suffix};
use e2e_scenario::statements::{StatementReader, TestCall};
use e2e_scenario::wording::{self, capitalize_first};
use e2e_scenario::{Operation, Scenario};
use oxc_ast::ast::{Program, Statement};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use super::coverage::AssertionCoverage;
use crate::compose::groups;
use crate::recording::{Recording, passwords};

/// The placeholder for a title that is computed at run time.
pub(super) const COMPUTED_TITLE: &str = "The test on line";
/// The expected result of a step that has no assertion.
const NO_EXPECTATION: &str = "The action completes";

#[derive(Debug, Clone)]
pub struct Case {
    /// With its `describe` titles in front, as in a report.
    pub title: String,
    pub steps: Vec<CaseStep>,
}

#[derive(Debug, Clone)]
pub struct CaseStep {
    pub action: String,
    /// The individual actions, when `action` does not list them all.
    pub details: Vec<String>,
    pub expected: String,
    /// What the step's assertions check, in words. `None` when it has none.
    pub checked: Option<String>,
    /// The parts of `expected` that no assertion checks.
    pub unchecked: Vec<String>,
    pub assertion_count: usize,
    pub locators: Vec<String>,
    pub line: u32,
    /// 0 if the step has no action.
    pub last_action_line: u32,
    /// The path of its screenshot, if that exists.
    pub screenshot: Option<String>,
    /// Whether it is a `test.step`, whose result a report gives by title.
    pub is_titled: bool,
    pub is_skipped: bool,
}

pub(super) struct Outline {
    pub cases: Vec<Case>,
    pub preconditions: Vec<String>,
    /// The coverage of all assertions in the file.
    pub coverage: AssertionCoverage,
}

/// The matcher, negation and value of each of a step's checks.
type CheckValues = Vec<(&'static str, bool, String)>;

/// The checks and expected results of the scenario steps that share a title.
#[derive(Default)]
struct PlannedSteps {
    checks: HashSet<CheckValues>,
    expected_results: HashSet<String>,
}

fn list_check_values<'o>(operations: impl Iterator<Item = &'o Operation>) -> CheckValues {
    let checks = operations.filter(|operation| operation.is_check());
    checks
        .map(|it| {
            (
                it.verb.name,
                it.is_negated,
                remove_unique_suffix(it.text()).split_whitespace().collect(),
            )
        })
        .collect()
}

fn index_by_title(scenario: &Scenario) -> HashMap<String, PlannedSteps> {
    let mut index: HashMap<String, PlannedSteps> = HashMap::new();
    for step in &scenario.steps {
        let planned = index.entry(e2e_core::text::collapse_to_line(&step.action)).or_default();
        planned.checks.insert(list_check_values(step.operations()));
        planned.expected_results.insert(e2e_core::text::collapse_to_line(&step.expected_result));
    }
    index
}

pub(super) fn read(path: &str, source: &str, scenario: &Scenario) -> Result<Outline> {
    // A person enters the recorded values.
    let source = &remove_unique_suffix(source);
    e2e_javascript::parse(path, source, |program| {
        let mut variables: Vec<&str> = source
            .split("process.env.")
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next())
            .collect();
        variables.sort_unstable();
        variables.dedup();
        let secrets = variables.iter().filter(|name| {
            name.contains("PASS") || scenario.secrets.iter().any(|secret| secret == *name)
        });
        let preconditions = secrets
            .map(|name| {
                format!("The tester has the password, which the automated test reads from {name}.")
            })
            .collect();
        let mut outliner = Outliner {
            reader: StatementReader::new(source),
            program,
            scenario,
            variables,
            planned: index_by_title(scenario),
            titles: Vec::new(),
            cases: Vec::new(),
            preconditions,
            checks: RefCell::default(),
        };
        outliner.visit_program(program);
        let coverage = AssertionCoverage::from_checks(outliner.checks.take().iter());
        Outline { cases: outliner.cases, preconditions: outliner.preconditions, coverage }
    })
}

struct Outliner<'o, 'a> {
    reader: StatementReader<'o>,
    program: &'o Program<'a>,
    scenario: &'o Scenario,
    /// The environment variables that the file reads.
    variables: Vec<&'o str>,
    planned: HashMap<String, PlannedSteps>,
    titles: Vec<String>,
    cases: Vec<Case>,
    preconditions: Vec<String>,
    /// Every check that has been read.
    checks: RefCell<Vec<Operation>>,
}

impl<'a> Visit<'a> for Outliner<'_, '_> {
    fn visit_statement(&mut self, statement: &Statement<'a>) {
        let Some(call) = TestCall::from_statement(statement) else {
            return walk::walk_statement(self, statement);
        };
        self.titles.push(call.title.clone().unwrap_or_else(|| {
            format!("{COMPUTED_TITLE} {}", self.reader.get_line_number(statement.span().start))
        }));
        if call.is_test() {
            self.cases.push(Case {
                title: self.titles.join(" › "),
                steps: self.read_steps(call.callback.statements),
            });
        } else if call.is_describe() {
            call.callback.statements.iter().for_each(|inner| self.visit_statement(inner));
        } else if call.path.first().is_some_and(|hook| hook.starts_with("before")) {
            let steps = self.read_steps(call.callback.statements).into_iter();
            self.preconditions.extend(steps.map(|step| format!("Beforehand: {}.", step.action)));
        }
        self.titles.pop();
    }
}

impl Outliner<'_, '_> {
    fn read_steps(&self, statements: &[Statement]) -> Vec<CaseStep> {
        let mut steps = Vec::new();
        for run in statements.chunk_by(|a, b| {
            TestCall::from_step_or_skipped(a).is_none()
                && TestCall::from_step_or_skipped(b).is_none()
        }) {
            match TestCall::from_step_or_skipped(&run[0]) {
                Some(call) => steps.push(self.read_titled_step(&call, run[0].span())),
                None => {
                    let operations = self.read_operations(run);
                    let ranges = groups::split_operations(&operations)
                        .into_iter()
                        .map(|range| &operations[range]);
                    let has_content = |group: &&[Operation]| {
                        group.iter().any(|operation| {
                            operation.is_check() || !groups::is_setup_code(operation)
                        })
                    };
                    steps.extend(
                        ranges
                            .filter(has_content)
                            .map(|group| describe_step(groups::build_step(group).action, group)),
                    );
                }
            }
        }
        steps
    }

    /// Each password becomes a reference, whether the test reads it from the environment or has it as a literal.
    fn read_operations(&self, statements: &[Statement]) -> Vec<Operation> {
        let operations = self
            .reader
            .parse_operations(statements)
            .into_iter()
            .filter(|operation| !is_guard(operation))
            .map(|operation| self.quote_secret_argument(&operation).unwrap_or(operation));
        let mut recording = Recording { operations: operations.collect(), ..Recording::default() };
        let is_reference: Vec<bool> = recording
            .operations
            .iter()
            .map(|operation| wording::get_secret_name(operation).is_some())
            .collect();
        passwords::redact_passwords(&mut recording, "TEST", |index| {
            (is_reference[index] || self.scenario.version.is_some()).then_some(false)
        });
        let checks = recording.operations.iter().filter(|operation| operation.is_check());
        self.checks.borrow_mut().extend(checks.cloned());
        recording.operations
    }

    /// `fill(SECRET)` is not a literal, so the reader leaves it as code. Quoted, it is an ordinary fill.
    fn quote_secret_argument(&self, operation: &Operation) -> Option<Operation> {
        let code = operation.has_verb(&["code"]).then(|| operation.text())?;
        let mut identifiers = code.split(|c: char| !(c.is_alphanumeric() || c == '_'));
        let name = identifiers.find(|name| self.variables.binary_search(name).is_ok())?;
        let start = code[..code.find(name)?].rfind('(')?;
        let quoted = format!("{}('${{{name}}}');", &code[..start]);
        let parsed = e2e_javascript::parse("code.ts", &quoted, |program| {
            StatementReader::new(&quoted).parse_operations(&program.body)
        })
        .ok()?
        .pop()?;
        (parsed.is_typing() || parsed.has_verb(&["toHaveValue"]))
            .then_some(Operation { line: operation.line, ..parsed })
    }

    fn read_titled_step(&self, call: &TestCall, span: Span) -> CaseStep {
        let operations = self.read_operations(call.callback.statements);
        let mut step = describe_step(
            call.title.clone().unwrap_or_else(|| groups::build_step(&operations).action),
            &operations,
        );
        let comments = &self.program.comments;
        let first = comments.partition_point(|comment| comment.span.start < span.start);
        let find_comments = |label: &str| -> Vec<&str> {
            let inside = comments[first..].iter().take_while(|it| it.span.end <= span.end);
            let texts = inside.map(|comment| self.reader.get_text(comment.content_span()).trim());
            texts.filter_map(|text| Some(text.strip_prefix(label)?.trim())).collect()
        };
        // Prefer the comment's wording, unless the assertions were edited and the comment was not.
        let is_current = |comment: &&&str| {
            self.planned.get(&step.action).is_none_or(|planned| {
                planned.checks.contains(&list_check_values(operations.iter()))
                    || !planned.expected_results.contains(**comment)
            })
        };
        if let Some(&comment) = find_comments("Expected:").first().filter(is_current)
            && !comment.is_empty()
            && comment != step.expected
        {
            let coverage =
                AssertionCoverage::from_checks(operations.iter().filter(|it| it.is_check()));
            step.unchecked = coverage.find_unchecked(comment, &find_comments("Manual:"));
            step.expected = comment.to_owned();
        }
        let is_skipped = call.path.len() > 1;
        let checked = step.checked.take().filter(|_| !is_skipped);
        CaseStep {
            line: self.reader.get_line_number(span.start),
            is_titled: true,
            is_skipped,
            checked,
            ..step
        }
    }
}

fn describe_step(action: String, operations: &[Operation]) -> CaseStep {
    let checks = || operations.iter().filter(|operation| operation.is_check());
    let actions = operations
        .iter()
        .filter(|operation| !operation.is_check() && !groups::is_setup_code(operation));
    let last_action_line = actions.clone().next_back().map_or(0, |operation| operation.line);
    let mut details: Vec<String> =
        actions.map(|operation| capitalize_first(&wording::describe_action(operation))).collect();
    let title = action.to_lowercase();
    // A title lists its details in order, so each search starts at the previous match.
    let mut offset = 0;
    let is_in_title = |detail: &String| {
        let detail = detail.to_lowercase();
        title[offset..].find(&detail).map(|index| offset += index).is_some()
            || title.contains(&detail)
    };
    if details.iter().all(is_in_title) {
        details.clear();
    }
    let mut locators: Vec<String> = operations
        .iter()
        .filter_map(|operation| Some(operation.locator.as_ref()?.source()))
        .collect();
    locators.dedup();
    let checked = wording::describe_checks(checks());
    CaseStep {
        action,
        details,
        expected: checked.clone().unwrap_or_else(|| NO_EXPECTATION.into()),
        checked,
        unchecked: Vec::new(),
        assertion_count: checks().count(),
        locators,
        line: operations.first().map_or(0, |operation| operation.line),
        last_action_line,
        screenshot: None,
        is_titled: false,
        is_skipped: false,
    }
}
