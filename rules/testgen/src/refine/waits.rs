//! Removes a `waitForTimeout` when the statements after it wait for a change by themselves.
//!
//! Any other sleep is part of the test's meaning, as in "the draft is still there after 3 s". The source cannot tell
//! the two apart, so a run evaluates those statements' conditions at the start of each sleep.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use e2e_javascript::{Chain, Edits, Link, quote_string};
use e2e_page::Locator;
use e2e_scenario::Verb;
use e2e_scenario::statements::{StatementReader, TestCall};
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use super::{Changes, RefineTarget};

const DEFAULT_EXPECT_TIMEOUT_MS: u64 = 5_000;
/// An assertion's own timeout covers a sleep up to this long.
const SHORT_SLEEP_MS: u64 = 2_000;
/// Options that do not negate a matcher, as `{ visible: false }` does.
const NEUTRAL_OPTIONS: [&str; 3] = ["timeout", "ignoreCase", "useInnerText"];

pub(super) struct Sleep {
    span: Span,
    milliseconds: u64,
    /// `None` when the next statements do not auto-wait, and so cannot replace the sleep.
    successor: Option<Successor>,
}

/// The statements that follow a sleep, up to the next action.
struct Successor {
    /// A JavaScript expression that is true while each of them would have to wait.
    is_pending: String,
    /// The offset and separator for the first assertion's options, if it has none.
    options_slot: Option<(u32, &'static str)>,
}

pub(super) fn find_sleeps(program: &Program, reader: &StatementReader) -> Vec<Sleep> {
    let mut finder =
        SleepFinder { reader, sleeps: Vec::new(), visited: HashSet::new(), test_body: None };
    finder.visit_program(program);
    finder.sleeps
}

/// The source with a probe before each candidate sleep, on the same line. Each probe appends its result to `log`.
pub(super) fn insert_probes(source: &str, sleeps: &[Sleep], log: &Path) -> Option<String> {
    let (mut edits, log) = (Edits::default(), quote_string(&log.to_string_lossy()));
    for sleep in sleeps {
        let Some(Successor { is_pending, .. }) = &sleep.successor else { continue };
        let offset = sleep.span.start;
        let probe = format!(
            "await (async () => {is_pending})().catch(() => false).then((isPending) => \
             process.getBuiltinModule('node:fs').appendFileSync({log}, `{offset} ${{isPending}}\\n`)); "
        );
        edits.insert(offset, probe);
    }
    (!edits.is_empty()).then(|| edits.apply(source))
}

/// The lines on which every traced call is a probe's or a sleep's.
pub(super) fn list_probe_lines(sleeps: &[Sleep], reader: &StatementReader) -> BTreeSet<u32> {
    let is_only_statement_on_line = |sleep: &&Sleep| {
        let before = &reader.source[..sleep.span.start as usize];
        let after = reader.source[sleep.span.end as usize..].trim_start_matches([' ', '\t', '\r']);
        before.trim_end_matches([' ', '\t']).ends_with('\n')
            && (after.starts_with('\n') || after.starts_with("//"))
    };
    sleeps
        .iter()
        .filter(is_only_statement_on_line)
        .map(|sleep| reader.get_line_number(sleep.span.start))
        .collect()
}

/// The offsets of the sleeps whose successor was pending each time that they ran.
pub(super) fn parse_probe_log(log: &str) -> BTreeSet<u32> {
    let mut results = BTreeMap::new();
    for (offset, is_pending) in log.lines().filter_map(|line| line.split_once(' ')) {
        *results.entry(offset).or_insert(true) &= is_pending == "true";
    }
    let redundant = results.into_iter().filter(|(_, is_pending)| *is_pending);
    redundant.filter_map(|(offset, _)| offset.parse().ok()).collect()
}

pub(super) fn remove_sleeps(program: &Program, subject: &RefineTarget, changes: &mut Changes) {
    for sleep in find_sleeps(program, &subject.reader) {
        changes.needs_trace |= sleep.successor.is_some();
        let reason = match (&sleep.successor, subject.redundant_sleeps) {
            (Some(successor), Some(redundant)) if redundant.contains(&sleep.span.start) => {
                let slot = successor.options_slot.filter(|_| sleep.milliseconds > SHORT_SLEEP_MS);
                if let Some((offset, separator)) = slot {
                    let timeout = sleep.milliseconds.saturating_add(DEFAULT_EXPECT_TIMEOUT_MS);
                    changes.edits.insert(offset, format!("{separator}{{ timeout: {timeout} }}"));
                }
                changes.edits.remove_statement(subject.reader.source, sleep.span);
                changes.removed_sleep_count += 1;
                continue;
            }
            (Some(_), Some(_)) => {
                "the following statements did not need to wait when the sleep began"
            }
            (Some(_), None) => "only a passing run of `e2e-ai refine` shows what it waits for",
            (None, _) => "the following statements do not wait for a change",
        };
        let (path, line) = (subject.path, subject.reader.get_line_number(sleep.span.start));
        changes
            .warnings
            .push(format!("{path}:{line}: this sleep was not removed, because {reason}"));
    }
}

struct SleepFinder<'f> {
    reader: &'f StatementReader<'f>,
    sleeps: Vec<Sleep>,
    /// The offsets of the sleeps found so far. One inside a step is found with the test around it.
    visited: HashSet<u32>,
    /// The first statement of the innermost test.
    test_body: Option<Span>,
}

impl<'a> Visit<'a> for SleepFinder<'_> {
    fn visit_statement(&mut self, statement: &Statement<'a>) {
        if let Some(call) = TestCall::from_statement(statement).filter(TestCall::is_test) {
            self.test_body = call.callback.statements.first().map(GetSpan::span);
        }
        walk::walk_statement(self, statement);
    }

    fn visit_statements(&mut self, statements: &oxc_allocator::Vec<'a, Statement<'a>>) {
        let is_test_body = statements.first().map(GetSpan::span) == self.test_body;
        let mut flat = Vec::new();
        flatten_steps(statements, &mut flat);
        for (index, statement) in flat.iter().enumerate() {
            if let Some(milliseconds) = parse_sleep(statement)
                && self.visited.insert(statement.span().start)
            {
                let successor = self.parse_successor(&flat[index + 1..], is_test_body);
                self.sleeps.push(Sleep { span: statement.span(), milliseconds, successor });
            }
        }
        walk::walk_statements(self, statements);
    }
}

impl SleepFinder<'_> {
    /// Every check before the next action runs earlier without the sleep, so each one must wait for a change.
    fn parse_successor(&self, statements: &[&Statement], is_test_body: bool) -> Option<Successor> {
        let (mut conditions, mut options_slot) = (Vec::new(), None);
        // After a helper, a hook or a loop body, unknown checks follow.
        let mut is_complete = is_test_body;
        for statement in statements {
            let chain = parse_awaited_chain(statement)?;
            let (method, receivers) = chain.links.split_last()?;
            if chain.root.name == "expect" {
                let (condition, slot) = self.parse_assertion(&chain)?;
                options_slot = if conditions.is_empty() { slot } else { options_slot };
                conditions.push(condition);
            } else if ["waitFor", "waitForSelector"].contains(&method.name) {
                let option_index = usize::from(method.name == "waitForSelector");
                has_neutral_options(method, option_index).then_some(())?;
                conditions.push(self.format_invisibility(&chain)?);
            } else {
                let verb = Verb::from_name(method.name)?;
                if conditions.is_empty() {
                    let is_device =
                        receivers.last().is_some_and(|it| ["keyboard", "mouse"].contains(&it.name));
                    (verb.needs_element && verb.name != "setInputFiles" && !is_device)
                        .then_some(())?;
                    conditions.push(self.format_invisibility(&chain)?);
                }
                is_complete = true;
                break;
            }
        }
        (is_complete && !conditions.is_empty())
            .then(|| Successor { is_pending: conditions.join(" && "), options_slot })
    }

    /// For a positive assertion that retries: an expression that is true while it fails, and its free options slot.
    fn parse_assertion(&self, chain: &Chain) -> Option<(String, Option<(u32, &'static str)>)> {
        let [matcher] = &chain.links[..] else { return None };
        let value_count = get_value_count(matcher.name)?;
        let values = (0..value_count).map(|index| matcher.get_argument(index));
        let values: Vec<&Expression> = values.collect::<Option<_>>()?;
        // An empty text, or a list of texts, also asserts that nothing more arrives.
        let is_upper_bound = |value: &&Expression| {
            matches!(value, Expression::ArrayExpression(_))
                || e2e_javascript::evaluate_literal(value).is_some_and(|value| value == "")
        };
        if values.iter().any(is_upper_bound) || !has_neutral_options(matcher, value_count) {
            return None;
        }
        let subject = self.copy_expression(chain.root.get_argument(0)?)?;
        let mut arguments: Vec<String> =
            values.iter().map(|value| self.copy_expression(value)).collect::<Option<_>>()?;
        let options = matcher.get_argument(value_count);
        let inherited = options.map_or(Some("{}".into()), |it| self.copy_expression(it))?;
        arguments.push(format!("{{ ...{inherited}, timeout: 1 }}"));
        // The negation must pass, so that a probe which times out keeps the sleep.
        let condition = format!(
            "(await {subject}.count?.() === 0 || await expect({subject}).not.{}({}).then(() => true))",
            matcher.name,
            arguments.join(", ")
        );
        let slot = values.last().map_or((matcher.span.end - 1, ""), |last| (last.span().end, ", "));
        Some((condition, options.is_none().then_some(slot)))
    }

    /// An expression that is true while the element of the chain's last call is not visible.
    fn format_invisibility(&self, chain: &Chain) -> Option<String> {
        let (method, receivers) = chain.links.split_last()?;
        let links = || std::iter::once(&chain.root).chain(receivers);
        for link in links() {
            (link.arguments.is_none() || Locator::is_method(link.name)).then_some(())?;
            for argument in link.arguments.unwrap_or_default() {
                self.copy_expression(argument.as_expression()?)?;
            }
        }
        let last = links().last()?;
        let mut locator = self.join_lines(Span::new(chain.root.span.start, last.span.end))?;
        if last.name.to_lowercase().ends_with("page") {
            locator += &format!(".locator({})", self.copy_expression(method.get_argument(0)?)?);
        }
        Some(format!("!(await {locator}.isVisible())"))
    }

    /// The expression on one line, if evaluating it once more has no side effect.
    fn copy_expression(&self, expression: &Expression) -> Option<String> {
        let mut effects = SideEffects(false);
        effects.visit_expression(expression);
        self.join_lines(expression.span()).filter(|_| !effects.0)
    }

    fn join_lines(&self, span: Span) -> Option<String> {
        let code = self.reader.get_text(span);
        let needs_line_breaks = code.contains('\n') && (code.contains("//") || code.contains('`'));
        (!needs_line_breaks).then(|| code.replace(['\r', '\n'], " "))
    }
}

struct SideEffects(bool);

impl<'a> Visit<'a> for SideEffects {
    fn visit_expression(&mut self, expression: &Expression<'a>) {
        self.0 |= match expression {
            Expression::CallExpression(_) => Chain::from_expression(expression)
                .is_none_or(|chain| !Locator::is_method(chain.last().name)),
            Expression::AwaitExpression(_)
            | Expression::AssignmentExpression(_)
            | Expression::ChainExpression(_)
            | Expression::UpdateExpression(_) => true,
            _ => false,
        };
        walk::walk_expression(self, expression);
    }
}

/// How many arguments precede the options of a matcher that retries until something is present.
/// `toHaveCount` is not one: it also asserts that no further element arrives.
fn get_value_count(matcher: &str) -> Option<usize> {
    match matcher {
        "toBeVisible" | "toBeAttached" | "toBeChecked" | "toBeEnabled" | "toBeDisabled"
        | "toBeEditable" | "toBeFocused" | "toBeInViewport" => Some(0),
        "toHaveText"
        | "toContainText"
        | "toHaveValue"
        | "toHaveURL"
        | "toHaveTitle"
        | "toHaveClass"
        | "toContainClass"
        | "toHaveId"
        | "toMatchAriaSnapshot" => Some(1),
        "toHaveAttribute" | "toHaveCSS" => Some(2),
        _ => None,
    }
}

fn has_neutral_options(call: &Link, index: usize) -> bool {
    let is_neutral = |(name, value): (&String, &serde_json::Value)| {
        NEUTRAL_OPTIONS.contains(&name.as_str()) || (name == "state" && value == "visible")
    };
    call.get_argument(index).is_none_or(|options| {
        e2e_javascript::evaluate_literal(options)
            .is_some_and(|it| it.as_object().is_some_and(|fields| fields.iter().all(is_neutral)))
    })
}

/// The statements in the order in which they run, looking into each `test.step`.
fn flatten_steps<'t, 'a>(statements: &'t [Statement<'a>], flat: &mut Vec<&'t Statement<'a>>) {
    for statement in statements {
        match TestCall::from_step(statement) {
            Some(step) => flatten_steps(step.callback.statements, flat),
            None => flat.push(statement),
        }
    }
}

fn parse_awaited_chain<'t, 'a>(statement: &'t Statement<'a>) -> Option<Chain<'t, 'a>> {
    let Statement::ExpressionStatement(line) = statement else { return None };
    Chain::from_expression(&line.expression).filter(|chain| chain.is_awaited)
}

/// The duration in milliseconds, when the statement is a sleep.
fn parse_sleep(statement: &Statement) -> Option<u64> {
    let chain = parse_awaited_chain(statement).filter(|it| it.last().name == "waitForTimeout")?;
    let milliseconds = chain.last().literal_arguments().and_then(|values| values.first()?.as_u64());
    Some(milliseconds.unwrap_or(DEFAULT_EXPECT_TIMEOUT_MS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sleep_before_statements_that_retry_is_probed() {
        for (successor, is_probed) in [
            ("await expect(row).toBeVisible();", true),
            ("await expect(page).toHaveURL('/a', { timeout: 9 }); await page.reload(); f();", true),
            ("await page.getByText('a').click(); await expect(row).toBeHidden();", true),
            ("await page.click('#a');", true),
            ("await row.waitFor();", true),
            ("", false),
            ("await page.reload(); await expect(row).toBeVisible();", false),
            ("await page.keyboard.press('a');", false),
            ("await expect(row).not.toBeVisible();", false),
            ("await expect(row).toBeVisible({ visible: false });", false),
            ("await expect(row).toHaveCount(1);", false),
            ("await expect(row).toHaveText('');", false),
            ("await row.waitFor({ state: 'hidden' });", false),
            ("expect(await row.isVisible()).toBe(true);", false),
            ("await expect(row).toBeVisible(); await expect(error).toBeHidden();", false),
            ("await expect(row).toBeVisible(); await checkDraft();", false),
            ("await expect(await createRow()).toBeVisible();", false),
        ] {
            let source =
                format!("test('a', async () => {{ await page.waitForTimeout(9); {successor} }});");
            let find = |program: &Program| find_sleeps(program, &StatementReader::new(&source));
            let sleeps = e2e_javascript::parse("a.ts", &source, find).unwrap();
            assert_eq!(sleeps[0].successor.is_some(), is_probed, "{successor}");
        }
    }

    #[test]
    fn a_sleep_is_redundant_only_if_every_probe_was_pending() {
        assert_eq!(parse_probe_log("7 true\n9 true\n9 false\n7 true\n"), [7].into());
    }
}
