//! The assertion on a value that a test reads without waiting, as in `expect(await rows.count()).toBe(3)`.

use serde_json::Value;

use super::{Call, SourceFile};

pub struct Expectation<'f> {
    pub matcher: &'f Call,
    /// The matcher's argument, if it is a literal.
    pub value: Option<&'f Value>,
}

impl Expectation<'_> {
    pub fn is_equality(&self) -> bool {
        ["toBe", "toEqual", "toStrictEqual"].contains(&self.matcher.method.as_str())
    }

    /// The boolean that the matcher expects, if any.
    pub fn expected_boolean(&self) -> Option<bool> {
        match self.matcher.method.as_str() {
            "toBeTruthy" => Some(true),
            "toBeFalsy" => Some(false),
            _ => self.value?.as_bool().filter(|_| self.is_equality()),
        }
    }

    /// Text that the value must contain.
    pub fn text(&self) -> Option<&str> {
        self.value?.as_str().filter(|_| self.is_equality() || self.matcher.method == "toContain")
    }
}

impl SourceFile {
    /// The unnegated assertion on the result of `read`: in the same statement, or on the constant that stores it.
    pub fn find_expectation(&self, read: &Call) -> Option<Expectation<'_>> {
        let call_text = self.get_text(read.receiver.merge(read.span));
        let is_read_call = |text: &str| text.trim_start_matches("await").trim_start() == call_text;
        let statement = self.find_statement(read.span)?;
        let constant = self.get_text(statement).strip_prefix("const ").and_then(|rest| {
            let (name, value) = rest.split_once('=')?;
            is_read_call(value.trim().trim_end_matches(';')).then(|| name.split(':').next())?
        });
        let asserts_on_read = |matcher: &&Call| {
            matcher.subject.is_some_and(|subject| match constant {
                Some(name) => {
                    subject.start > statement.end && self.get_text(subject) == name.trim()
                }
                None => {
                    subject.contains_inclusive(read.span) && is_read_call(self.get_text(subject))
                }
            })
        };
        let matcher =
            self.calls.iter().filter(asserts_on_read).min_by_key(|call| call.span.start)?;
        let is_plain = self.get_text(matcher.receiver).ends_with(')');
        is_plain.then_some(Expectation { matcher, value: matcher.first_literal.as_ref() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_expected_boolean(code: &str) -> Option<Option<bool>> {
        let file = SourceFile::parse("a.ts", &format!("async function a() {{ {code} }}")).unwrap();
        let read = file.calls.iter().find(|call| call.method == "isVisible").unwrap();
        file.find_expectation(read).map(|expectation| expectation.expected_boolean())
    }

    #[test]
    fn only_a_direct_assertion_on_the_value_is_an_expectation() {
        assert_eq!(
            parse_expected_boolean("expect(await a.isVisible()).toBe(true);"),
            Some(Some(true))
        );
        assert_eq!(
            parse_expected_boolean(
                "const shown: boolean = await a.isVisible(); expect(shown).toBeFalsy();"
            ),
            Some(Some(false))
        );
        assert_eq!(parse_expected_boolean("expect(await a.isVisible()).not.toBe(true);"), None);
        assert_eq!(parse_expected_boolean("expect(!(await a.isVisible())).toBe(true);"), None);
        assert_eq!(parse_expected_boolean("if (await a.isVisible()) expect(b).toBe(true);"), None);
    }
}
