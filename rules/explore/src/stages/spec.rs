//! A spec's tests, as far as a review needs them.

use e2e_core::Result;
use e2e_javascript::Chain;
use e2e_page::Locator;
use e2e_scenario::statements::{StatementReader, TestCall};
use oxc_ast::ast::{Expression, Statement as Syntax};
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;

use crate::flow::{SIGNED_OUT, WRITES};
use crate::pattern;

pub struct Test {
    pub file: String,
    pub line: u32,
    pub title: String,
    pub writes: bool,
    pub is_signed_out: bool,
    is_skipped: bool,
    /// Preceded by those of its `beforeEach`, with each `test.step` inlined.
    pub statements: Vec<Statement>,
}

#[derive(Clone)]
pub struct Statement {
    pub line: u32,
    pub code: String,
    pub locators: Vec<String>,
    pub asserts: bool,
    /// Its locators may match zero or several elements.
    pub is_plural: bool,
}

pub fn is_spec(path: &str) -> bool {
    path.ends_with(".spec.ts") || path.ends_with(".test.ts")
}

pub fn read_tests(file: String, source: &str) -> Result<Vec<Test>> {
    e2e_javascript::parse(&file, source, |program| {
        let mut finder = TestFinder {
            file: &file,
            reader: StatementReader::new(source),
            before_each: Vec::new(),
            tests: Vec::new(),
        };
        finder.visit_program(program);
        finder.tests
    })
}

struct TestFinder<'f> {
    file: &'f str,
    reader: StatementReader<'f>,
    before_each: Vec<Statement>,
    tests: Vec<Test>,
}

impl<'a> Visit<'a> for TestFinder<'_> {
    fn visit_statement(&mut self, statement: &Syntax<'a>) {
        match TestCall::from_statement(statement) {
            Some(call) if call.is_test() => {
                let head = &self.reader.source
                    [statement.span().start as usize..call.callback.span.start as usize];
                self.tests.push(Test {
                    file: self.file.to_owned(),
                    line: self.reader.get_line_number(statement.span().start),
                    title: call.title.clone().unwrap_or_default(),
                    writes: head.contains(WRITES),
                    is_signed_out: head.contains(SIGNED_OUT),
                    is_skipped: matches!(call.path[..], ["skip" | "fixme"]),
                    statements: [
                        self.before_each.clone(),
                        self.flatten_steps(call.callback.statements),
                    ]
                    .concat(),
                });
            }
            Some(call) if call.path == ["beforeEach"] => {
                self.before_each.extend(self.flatten_steps(call.callback.statements))
            }
            _ => {
                let outer = self.before_each.len();
                walk::walk_statement(self, statement);
                self.before_each.truncate(outer);
            }
        }
    }
}

impl TestFinder<'_> {
    fn flatten_steps(&self, statements: &[Syntax]) -> Vec<Statement> {
        let convert = |statement: &Syntax| {
            if let Some(step) = TestCall::from_step(statement) {
                return self.flatten_steps(step.callback.statements);
            }
            let mut locators = LocatorFinder { source: self.reader.source, found: Vec::new() };
            locators.visit_statement(statement);
            let code = self.reader.get_text(statement.span()).to_owned();
            vec![Statement {
                line: self.reader.get_line_number(statement.span().start),
                asserts: pattern!(r"\bexpect(\.soft|\.poll)?\(").is_match(&code),
                is_plural: pattern!(r"\.(toBeHidden|toHaveCount|count|all|allTextContents|not\.toBe(Visible|Attached))\(|Text\(\[|^(const|let|for|if)\b").is_match(&code),
                locators: locators.found,
                code,
            }]
        };
        statements.iter().flat_map(convert).collect()
    }
}

struct LocatorFinder<'l> {
    source: &'l str,
    found: Vec<String>,
}

impl<'a> Visit<'a> for LocatorFinder<'_> {
    fn visit_expression(&mut self, expression: &Expression<'a>) {
        let locator = Chain::from_expression(expression)
            .filter(|chain| chain.root.name == "page")
            .and_then(|chain| {
                let call_count =
                    chain.links.iter().take_while(|link| Locator::is_method(link.name)).count();
                Locator::from_links(&chain.links[..call_count], self.source)
            });
        match locator {
            Some(locator) => self.found.push(locator.source()),
            None => walk::walk_expression(self, expression),
        }
    }
}

impl Test {
    pub fn has_same_statements(&self, other: &Self) -> bool {
        self.statements.iter().map(|it| &it.code).eq(other.statements.iter().map(|it| &it.code))
    }

    /// The reasons that the test would pass whatever the site does, each with its line.
    pub fn find_weak_assertions(&self) -> Vec<(u32, String)> {
        let is_vacuous = pattern!(concat!(
            r#"expect\((true|false|null|[0-9.]+|'[^']*'|"[^"]*")\)|expect\(page\)\.toBe(Truthy|Defined)\("#,
            r#"|expect\(page\.(getBy|locator).*\)\.toBe(Truthy|Defined)\(|toContainText\((''|"")\)|\(/\.[*+]?/\)"#,
            r#"|locator\(['"](body|html)['"]\)\)\.toBe(Visible|Attached)\(|toBeGreaterThanOrEqual\(0\)|\.catch\(|^try\b"#,
        ));
        let is_unawaited = pattern!(
            r"^expect\(page\b[^;]*\.to(Have|ContainText|Be(Visible|Hidden|Enabled|Disabled|Checked|Focused))"
        );
        let checks = || self.statements.iter().filter(|statement| statement.asserts);
        let unawaited = checks().filter(|check| is_unawaited.is_match(&check.code));
        let mut found = Vec::from_iter(
            unawaited.map(|check| (check.line, "this check is not awaited".to_owned())),
        );
        if !self.is_skipped && checks().all(|check| is_vacuous.is_match(&check.code)) {
            found.push((self.line, "the test asserts nothing that could fail".into()));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_needs_a_check_that_can_fail() {
        for (body, is_weak) in [
            ("await page.goto('/');", true),
            ("expect(true).toBe(true);", true),
            ("expect(page.getByText('a')).toBeTruthy();", true),
            ("await expect(page.locator('body')).toBeVisible();", true),
            ("await expect(page).toHaveURL(/.*/);", true),
            ("expect(page.getByText('a')).toBeVisible();", true),
            (
                "await test.step('s', async () => { await expect(page.getByText('a')).toBeVisible(); });",
                false,
            ),
        ] {
            let tests = super::read_tests(
                "a.spec.ts".into(),
                &format!("test('t', async ({{ page }}) => {{ {body} }});"),
            )
            .unwrap();
            assert_eq!(!tests[0].find_weak_assertions().is_empty(), is_weak, "{body}");
        }
    }
}
