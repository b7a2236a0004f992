//! The allowlist for model-written code: awaited calls on the page, on `expect` and on the
//! project's helpers. Everything else is rejected, so the code cannot access the shell, the
//! file system or another host, and cannot skip a step or suppress a failure.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::text::is_listed;
use e2e_page::Locator;
use oxc_ast::ast::*;
use oxc_span::GetSpan;
use url::Url;

const NAVIGATIONS: &str = "goto goBack goForward reload bringToFront";
const ACTIONS: &str = "click dblclick tap hover focus blur fill clear \
    press pressSequentially check uncheck setChecked selectOption selectText dragTo \
    scrollIntoViewIfNeeded";
const WAITS: &str = "waitFor waitForURL waitForLoadState waitForEvent";
const MATCHERS: &str = "toBeAttached toBeChecked toBeDisabled toBeEditable toBeEmpty toBeEnabled \
    toBeFocused toBeHidden toBeInViewport toBeVisible toContainClass toContainText \
    toHaveAccessibleDescription toHaveAccessibleErrorMessage toHaveAccessibleName toHaveAttribute \
    toHaveClass toHaveCount toHaveCSS toHaveId toHaveRole toHaveText toHaveTitle toHaveURL \
    toHaveValue toHaveValues toMatchAriaSnapshot";
/// Rejected even if a helper has a member of that name, since the object may be Playwright's.
const FORBIDDEN_MEMBERS: &str = "constructor prototype __proto__ call apply bind then catch finally context \
    request browser evaluate evaluateAll evaluateHandle $eval $$eval waitForFunction route \
    routeFromHAR addScriptTag addStyleTag addInitScript setContent screenshot pdf saveAs video \
    setInputFiles setFiles fetch";
const WEAKENING_OPTIONS: &str = "force trial noWaitAfter path __proto__";
const FETCHING_SCHEMES: &str = "http https file ftp ws wss data javascript view-source chrome";

pub fn is_action(method: &str) -> bool {
    is_listed(ACTIONS, method) || is_navigation(method)
}

pub fn is_navigation(method: &str) -> bool {
    is_listed(NAVIGATIONS, method)
}

pub fn is_locator(method: &str) -> bool {
    // `or` would let a check pass on another element.
    (Locator::is_method(method) && method != "or") || is_listed("page keyboard", method)
}

/// The inferred type of an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExpressionKind {
    Data,
    /// A page or a locator.
    Playwright,
    /// A function or class of the project, which may be called.
    Import,
    /// A fixture, or a value that a helper returns.
    Helper,
    Action,
    Expectation,
    Assertion,
}

#[derive(Debug, Clone)]
pub struct ValidatedStatement {
    pub source: String,
    /// `Data` for a declaration.
    pub kind: ExpressionKind,
    pub declares: Option<String>,
    /// Each string, number and pattern in it.
    pub values: Vec<String>,
}

pub struct CodeValidator<'g> {
    /// The names in scope. Each valid declaration adds its name.
    pub names: BTreeMap<String, ExpressionKind>,
    /// The methods and properties of the project's helpers.
    pub members: &'g BTreeSet<String>,
    pub base_url: Option<&'g str>,
    /// Text that the user wrote. Only the external URLs and environment variables that it names may be used.
    pub trusted_text: &'g str,
}

type Validated<T> = Result<T, String>;

impl CodeValidator<'_> {
    /// Returns the validated statements, without the comments between them.
    pub fn validate_code(&mut self, code: &[String]) -> Validated<Vec<ValidatedStatement>> {
        let source = code.join("\n");
        let lines = e2e_javascript::parse("answer.ts", &source, |program| {
            let check = |statement: &Statement| {
                let (span, mut values) = (statement.span(), Vec::new());
                let text = span.source_text(&source);
                let kind = match program
                    .comments
                    .iter()
                    .any(|comment| span.contains_inclusive(comment.span))
                {
                    true => Err("it has a comment inside".to_owned()),
                    false => self.validate_statement(statement, &mut values),
                };
                let kind = kind.map_err(|reason| format!("`{text}` is not allowed: {reason}"))?;
                let declares = match statement {
                    Statement::VariableDeclaration(declared) => {
                        declared.declarations[0].id.get_identifier_name()
                    }
                    _ => None,
                };
                let source = format!("{};", text.trim_end_matches(';'));
                Ok(ValidatedStatement {
                    source,
                    kind,
                    declares: declares.map(|name| name.to_string()),
                    values,
                })
            };
            program.body.iter().map(check).collect()
        });
        lines.map_err(|error| format!("the code does not parse: {error}"))?
    }

    fn validate_statement(
        &mut self,
        statement: &Statement,
        values: &mut Vec<String>,
    ) -> Validated<ExpressionKind> {
        match statement {
            Statement::ExpressionStatement(statement) => {
                let kind = self.validate_expression(&statement.expression, values)?;
                match &statement.expression {
                    Expression::AwaitExpression(awaited)
                        if matches!(awaited.argument, Expression::CallExpression(_))
                            && kind != ExpressionKind::Expectation =>
                    {
                        Ok(kind)
                    }
                    _ => Err("a statement must be an awaited call".into()),
                }
            }
            Statement::VariableDeclaration(declared)
                if declared.kind.is_const() && declared.declarations.len() == 1 =>
            {
                let variable = &declared.declarations[0];
                let (name, init) = variable
                    .id
                    .get_identifier_name()
                    .zip(variable.init.as_ref())
                    .ok_or("declare one plain name")?;
                match self.validate_expression(init, values)? {
                    _ if self.names.contains_key(name.as_str())
                        || is_listed("test expect process", &name) =>
                    {
                        Err(format!("`{name}` is already declared"))
                    }
                    kind @ (ExpressionKind::Playwright | ExpressionKind::Helper) => {
                        self.names.insert(name.to_string(), kind);
                        Ok(ExpressionKind::Data)
                    }
                    _ => Err("a constant must be a page, a locator or a page object".into()),
                }
            }
            _ => Err("write only awaited calls and `const` declarations".into()),
        }
    }

    fn validate_expression(
        &self,
        expression: &Expression,
        values: &mut Vec<String>,
    ) -> Validated<ExpressionKind> {
        match expression.get_inner_expression() {
            Expression::AwaitExpression(awaited) => {
                self.validate_expression(&awaited.argument, values)
            }
            Expression::Identifier(name) => {
                let kind = self.names.get(name.name.as_str()).copied();
                kind.ok_or_else(|| {
                    format!("`{}` is not a page, a listed fixture or a listed import", name.name)
                })
            }
            Expression::StaticMemberExpression(member)
                if member.object.is_specific_member_access("process", "env") =>
            {
                let name = member.property.name.as_str();
                let mut words = self
                    .trusted_text
                    .split(|character: char| !character.is_alphanumeric() && character != '_');
                match words.any(|word| word == name) {
                    true => Ok(ExpressionKind::Data),
                    false => Err(format!("nothing names the environment variable {name}")),
                }
            }
            Expression::StaticMemberExpression(member) if !member.optional => self.validate_member(
                self.validate_expression(&member.object, values)?,
                &member.property.name,
            ),
            Expression::CallExpression(call) if !call.optional => {
                self.validate_call(&call.callee, &call.arguments, values)
            }
            Expression::NewExpression(new) => {
                self.validate_call(&new.callee, &new.arguments, values)
            }
            Expression::LogicalExpression(fallback)
                if fallback.right.is_specific_string_literal("") =>
            {
                self.validate_expression(&fallback.left, values).map(|_| ExpressionKind::Data)
            }
            Expression::ArrayExpression(array) => {
                for element in &array.elements {
                    self.validate_expression(
                        element.as_expression().ok_or("an array must contain only plain values")?,
                        values,
                    )?;
                }
                Ok(ExpressionKind::Data)
            }
            Expression::ObjectExpression(object) => {
                for property in &object.properties {
                    let named = property.as_property().and_then(|property| {
                        Some((property.key.static_name()?.into_cow_str()?, &property.value))
                    });
                    let (name, value) = named.ok_or("an object must contain only plain fields")?;
                    if is_listed(WEAKENING_OPTIONS, &name) {
                        return Err(format!("the option `{name}` is forbidden"));
                    }
                    let ignored_values = &mut Vec::new();
                    self.validate_expression(
                        value,
                        if name == "timeout" { ignored_values } else { values },
                    )?;
                }
                Ok(ExpressionKind::Data)
            }
            other => {
                let value = e2e_javascript::evaluate_literal(other)
                    .ok_or("an argument must be a literal, a locator or process.env.NAME")?;
                let text = value.as_str().or(value["regex"].as_str());
                if value["regex"].as_str().is_some_and(is_overly_broad_pattern) {
                    return Err("its pattern has alternatives, or matches any text".into());
                }
                values.push(text.map_or_else(|| value.to_string(), str::to_owned));
                Ok(ExpressionKind::Data)
            }
        }
    }

    fn validate_member(&self, object: ExpressionKind, name: &str) -> Validated<ExpressionKind> {
        match object {
            _ if is_listed(FORBIDDEN_MEMBERS, name) => Err(format!("`{name}` is forbidden")),
            ExpressionKind::Expectation if name == "not" => Ok(ExpressionKind::Expectation),
            ExpressionKind::Expectation if is_listed(MATCHERS, name) => {
                Ok(ExpressionKind::Assertion)
            }
            ExpressionKind::Helper | ExpressionKind::Import
                if name != "page" && self.members.contains(name) =>
            {
                Ok(ExpressionKind::Helper)
            }
            ExpressionKind::Helper | ExpressionKind::Playwright
                if is_locator(name) || is_listed(WAITS, name) =>
            {
                Ok(ExpressionKind::Playwright)
            }
            ExpressionKind::Helper | ExpressionKind::Playwright if is_action(name) => {
                Ok(ExpressionKind::Action)
            }
            _ => Err(format!(
                "`{name}` is not a locator, an action, a web-first matcher or a member of a helper"
            )),
        }
    }

    fn validate_call(
        &self,
        callee: &Expression,
        arguments: &[Argument],
        values: &mut Vec<String>,
    ) -> Validated<ExpressionKind> {
        let is_expect = callee.is_specific_id("expect");
        let kind = if is_expect {
            ExpressionKind::Expectation
        } else {
            self.validate_expression(callee, values)?
        };
        let method = callee.get_member_expr().and_then(MemberExpression::static_property_name);
        let first_value = values.len();
        let argument = |argument: &Argument| {
            self.validate_expression(
                argument.as_expression().ok_or("no spread is allowed")?,
                values,
            )
        };
        let kinds = arguments.iter().map(argument).collect::<Validated<Vec<_>>>()?;
        let is_goto = method.is_some_and(|method| method == "goto");
        if is_goto
            && kind == ExpressionKind::Action
            && !matches!(arguments.first(), Some(Argument::StringLiteral(_)))
        {
            return Err("`goto` takes a plain string".into());
        }
        if is_goto || matches!(kind, ExpressionKind::Import | ExpressionKind::Helper) {
            values[first_value..]
                .iter()
                .try_for_each(|text| self.ensure_same_origin(text, is_goto))?;
        }
        match kind {
            _ if is_expect
                && !matches!(kinds[..], [ExpressionKind::Playwright | ExpressionKind::Helper]) =>
            {
                Err("`expect` takes a page or a locator".into())
            }
            ExpressionKind::Import => Ok(ExpressionKind::Helper),
            _ if is_expect || method.is_some() => Ok(kind),
            _ => Err("only a listed import can be called".into()),
        }
    }

    /// A helper may navigate to any string argument, so `text` is checked whenever it parses as a URL.
    fn ensure_same_origin(&self, text: &str, is_url: bool) -> Validated<()> {
        let base = Url::parse(self.base_url.unwrap_or("http://app.invalid"))
            .map_err(|error| error.to_string())?;
        let is_external = base.join(text).map_or(is_url, |url| {
            url.origin() != base.origin() && (is_url || is_listed(FETCHING_SCHEMES, url.scheme()))
        });
        let mut trusted = self
            .trusted_text
            .split(|character: char| character.is_whitespace() || "\"'`<>()".contains(character));
        match is_external
            && !trusted
                .any(|word| word.trim_end_matches(['.', ',', '/']) == text.trim_end_matches('/'))
        {
            true => Err(format!("{text} is outside the app")),
            false => Ok(()),
        }
    }
}

fn is_overly_broad_pattern(pattern: &str) -> bool {
    let matches_arbitrary_text =
        |pattern: regex::Regex| ["Zq 7", "qZ/8"].iter().all(|text| pattern.is_match(text));
    pattern.contains('|') || regex::Regex::new(pattern).ok().is_none_or(matches_arbitrary_text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn validate_snippet(code: &str) -> Validated<Vec<ValidatedStatement>> {
        let names = [
            ("page", ExpressionKind::Playwright),
            ("cart", ExpressionKind::Helper),
            ("Cart", ExpressionKind::Import),
        ];
        let mut validator = CodeValidator {
            names: names.map(|(name, kind)| (name.to_owned(), kind)).into(),
            members: &["add", "total", "page", "screenshot", "open", "goto"]
                .map(String::from)
                .into(),
            base_url: Some("http://shop.test/"),
            trusted_text: "Type ${SHOP_PASSWORD}, then open https://pay.test/start.",
        };
        validator.validate_code(&[code.to_owned()])
    }

    #[test]
    fn playwright_and_helper_calls_are_accepted() {
        for code in [
            "await page.goto('/a?next=b')",
            "await page.goto('https://pay.test/start')",
            "await page.getByLabel('Password').fill(process.env.SHOP_PASSWORD ?? '')",
            "await page.getByLabel('Site').fill('https://example.test')",
            "const own = new Cart(page); await own.add('note: two', 2); await own.goto()",
            "await expect(cart.total.filter({ has: page.getByText(/a/i) })).not.toHaveText(['1'])",
            "const opened = page.waitForEvent('popup'); const popup = await opened; await popup.reload()",
        ] {
            assert!(validate_snippet(code).is_ok(), "{code}: {:?}", validate_snippet(code));
        }
    }

    #[test]
    fn forbidden_apis_and_weakened_assertions_are_rejected() {
        for code in [
            "await require('node:child_process').exec('id')",
            "await import('node:fs')",
            "await fetch('/a')",
            "await page.request.get('/a')",
            "await page['evaluate']('1')",
            "await page.goto.constructor('1')()",
            "await cart.total.screenshot()",
            "await page.getByLabel('a').setInputFiles('notes.txt')",
            "await page.goto('https://other.test')",
            "await page.goto('https://pay.test')",
            "await page.goto('/\\\\other.test')",
            "await page.goto('file:///a')",
            "await page.goto(process.env.SHOP_PASSWORD)",
            "await cart.open({ url: ' //other.test' })",
            "await cart.page.goto(`https://other.test`)",
            "const go = page.goto; await go('/')",
            "await page.getByLabel('a').fill(process.env.OPENAI_API_KEY)",
            "await page.getByLabel('a').fill(`${1}`)",
            "await page.getByLabel('a').click({ force: true })",
            "await page.waitForTimeout(5)",
            "test.skip()",
            "return",
            "if (false) await page.reload()",
            "try { await page.reload() } catch {}",
            "await page.reload().catch(() => {})",
            "expect(page).toHaveURL('/')",
            "const later = expect(page).toHaveURL('/')",
            "await expect(page).toHaveURL",
            "await expect(page)",
            "await expect(true).toBeVisible()",
            "await expect.soft(page).toHaveURL('/')",
            "await expect(page).toHaveURL(/.+/)",
            "await expect(page).toHaveTitle(/Saved|Error/)",
            "const expect = page",
            "await page./* a */reload()",
            "}); test.skip('a', async () => {",
        ] {
            assert!(validate_snippet(code).is_err(), "{code}");
        }
    }
}
