//! Parses literal goals, such as `fill "Email" with {email}, click "Save"`, which need no model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Dialog;

/// Nouns for an element, each with its ARIA role.
const NOUNS: [(&str, &str); 13] = [
    ("button", "button"),
    ("link", "link"),
    ("tab", "tab"),
    ("menu item", "menuitem"),
    ("checkbox", "checkbox"),
    ("switch", "switch"),
    ("radio button", "radio"),
    ("radio", "radio"),
    ("option", ""),
    ("field", ""),
    ("box", ""),
    ("list", ""),
    ("text", ""),
];
const MODIFIERS: [&str; 5] = ["Control", "Shift", "Alt", "Meta", "ControlOrMeta"];
const KEYS: &str = "Enter Tab Escape Space Backspace Delete Home End PageUp PageDown ArrowUp ArrowDown ArrowLeft ArrowRight \
F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    Click,
    Dblclick,
    Hover,
    Check,
    Uncheck,
    Fill,
    Select,
    Press,
    Goto,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    pub name: String,
    pub role: Option<&'static str>,
    /// The text of the row, dialog or section that contains the element.
    pub within: Option<String>,
}

/// `{name}` placeholders in `target` and `value` are not expanded.
#[derive(Debug, Clone, PartialEq)]
pub struct Instruction {
    pub kind: ActionKind,
    pub target: Option<Target>,
    pub value: Option<String>,
    pub dialog: Option<Dialog>,
}

/// An assertion that `text` is visible, or that it is not.
#[derive(Debug, Clone, PartialEq)]
pub struct TextObservation {
    pub text: String,
    pub is_negated: bool,
    /// `text` may be whole words inside a longer text. Otherwise it must be the whole of an element, line or text node.
    /// Always set with `is_negated`, since the wider search is the stricter one for an absence.
    pub is_partial: bool,
}

/// `None` unless the whole of the goal is literal.
pub fn parse_instructions(goal: &str) -> Option<Vec<Instruction>> {
    let mut found: Vec<Instruction> = Vec::new();
    Parser(goal).parse_list(|parser| {
        match parser.try_parse(Parser::parse_dialog) {
            Some(answer) => found.last_mut()?.dialog = Some(answer),
            None => found.push(parser.parse_instruction()?),
        }
        Some(())
    })?;
    Some(found)
}

/// `None` unless the whole of the statement is literal.
pub fn parse_observations(statement: &str) -> Option<Vec<TextObservation>> {
    let mut found = Vec::new();
    Parser(statement).parse_list(|parser| {
        parser.parse_observation().map(|observation| found.push(observation))
    })?;
    Some(found)
}

/// Converts a key or a chord, in any letter case, to Playwright's name for it.
pub fn normalize_key(input: &str) -> Option<String> {
    let find_name = |part: &str, names: &[&str]| {
        let part = match part.to_lowercase().as_str() {
            "ctrl" => "Control",
            "cmd" => "Meta",
            "esc" => "Escape",
            "return" => "Enter",
            _ => part,
        };
        names.iter().find(|name| name.eq_ignore_ascii_case(part)).map(|name| name.to_string())
    };
    let mut parts: Vec<&str> = input.split('+').collect();
    let last = parts.pop()?;
    let character = (last.len() == 1 && last != " ").then(|| last.to_owned());
    let last = character.or_else(|| find_name(last, &Vec::from_iter(KEYS.split(' '))));
    let chord = parts.into_iter().map(|part| find_name(part, &MODIFIERS)).chain([last]);
    Some(chord.collect::<Option<Vec<_>>>()?.join("+"))
}

#[derive(Clone, Copy)]
struct Parser<'t>(&'t str);

impl Parser<'_> {
    /// Consumes no input unless `read` succeeds.
    fn try_parse<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut lookahead = Parser(self.0.trim_start());
        read(&mut lookahead).inspect(|_| *self = lookahead)
    }

    /// Consumes the first of the `|`-separated `phrases` that matches, and returns whether any did.
    fn consume_phrase(&mut self, phrases: &str) -> bool {
        let word = |parser: &mut Self, word: &str| {
            parser.try_parse(|parser| {
                let (start, rest) = parser.0.split_at_checked(word.len())?;
                let is_word_prefix = word.ends_with(char::is_alphabetic)
                    && rest.starts_with(|next: char| next.is_alphanumeric() || next == '-');
                parser.0 = rest;
                (start.eq_ignore_ascii_case(word) && !is_word_prefix).then_some(())
            })
        };
        phrases.split('|').any(|phrase| {
            self.try_parse(|parser| phrase.split(' ').try_for_each(|it| word(parser, it))).is_some()
        })
    }

    fn expect_phrase(&mut self, phrases: &str) -> Option<()> {
        self.consume_phrase(phrases).then_some(())
    }

    fn parse_list(mut self, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        loop {
            item(&mut self)?;
            let is_joined = self.consume_phrase(",|;|.")
                | self.consume_phrase("and")
                | self.consume_phrase("then");
            match self.0.trim().is_empty() {
                true => return Some(()),
                false => is_joined.then_some(())?,
            }
        }
    }

    /// Quoted text, `{name}` or `${NAME}`.
    fn parse_text(&mut self) -> Option<String> {
        self.try_parse(|parser| {
            let mut characters = parser.0.char_indices();
            let close = match characters.next()?.1 {
                '{' | '$' => {
                    let (text, rest) = parser.0.split_at(parser.0.find('}')? + 1);
                    let name = text.trim_start_matches('$').strip_prefix('{')?.strip_suffix('}')?;
                    parser.0 = rest;
                    return e2e_javascript::is_identifier(name).then(|| text.to_owned());
                }
                '“' => '”',
                '‘' => '’',
                quote @ ('"' | '\'') => quote,
                _ => return None,
            };
            let mut text = String::new();
            loop {
                let (offset, character) = characters.next()?;
                let rest = &parser.0[offset + character.len_utf8()..];
                match character {
                    '\\' if rest.starts_with([close, '\\']) => text.push(characters.next()?.1),
                    // An apostrophe inside a word is not a closing quote.
                    _ if character == close && !rest.starts_with(char::is_alphanumeric) => {
                        parser.0 = rest;
                        return Some(text);
                    }
                    _ => text.push(character),
                }
            }
        })
    }

    /// Up to the next space or comma, without a full stop.
    fn parse_unquoted(&mut self) -> Option<String> {
        self.try_parse(|parser| {
            let word = parser.0.split([' ', '\n', ',', ';']).next()?.trim_end_matches('.');
            parser.0 = &parser.0[word.len()..];
            (!word.is_empty()).then(|| word.to_owned())
        })
    }

    fn parse_value(&mut self) -> Option<String> {
        let number = |parser: &mut Self| {
            parser
                .parse_unquoted()
                .filter(|word| word.chars().all(|it| it.is_ascii_digit() || it == '.'))
        };
        self.parse_text().or_else(|| self.try_parse(number))
    }

    fn parse_target(&mut self) -> Option<Target> {
        self.consume_phrase("the");
        let name = self.parse_text().filter(|name| !name.trim().is_empty())?;
        let role = NOUNS.iter().find(|(noun, _)| self.consume_phrase(noun)).map(|(_, role)| *role);
        let within = self.try_parse(|parser| {
            parser.expect_phrase("in")?;
            parser.consume_phrase("the");
            let container_text = parser.parse_text()?;
            parser.consume_phrase("row|card|dialog|form|section|menu");
            Some(container_text)
        });
        Some(Target { name, role: role.filter(|role| !role.is_empty()), within })
    }

    fn parse_dialog(&mut self) -> Option<Dialog> {
        let answer = match self.consume_phrase("accept") {
            true => Dialog::Accept,
            false => self.expect_phrase("dismiss").map(|()| Dialog::Dismiss)?,
        };
        self.consume_phrase("the");
        self.expect_phrase("dialog").map(|()| answer)
    }

    fn parse_instruction(&mut self) -> Option<Instruction> {
        let valueless_actions = [
            ("click on|click|tap", ActionKind::Click),
            ("double-click|double click", ActionKind::Dblclick),
            ("hover over|hover", ActionKind::Hover),
            ("check|tick", ActionKind::Check),
            ("uncheck|untick", ActionKind::Uncheck),
        ];
        let (kind, target, value) = if let Some((_, kind)) =
            valueless_actions.into_iter().find(|(phrases, _)| self.consume_phrase(phrases))
        {
            (kind, Some(self.parse_target()?), None)
        } else if self.consume_phrase("fill in|fill") {
            let target = self.parse_target()?;
            self.expect_phrase("with")?;
            (ActionKind::Fill, Some(target), Some(self.parse_value()?))
        } else if self.consume_phrase("clear") {
            (ActionKind::Fill, Some(self.parse_target()?), Some(String::new()))
        } else if self.consume_phrase("type|enter") {
            let value = self.parse_value()?;
            self.expect_phrase("into|in")?;
            (ActionKind::Fill, Some(self.parse_target()?), Some(value))
        } else if self.consume_phrase("select|choose") {
            let value = self.parse_value()?;
            self.expect_phrase("in|from")?;
            (ActionKind::Select, Some(self.parse_target()?), Some(value))
        } else if self.consume_phrase("press") {
            let key = normalize_key(&self.parse_text().or_else(|| self.parse_unquoted())?)?;
            let target = if self.consume_phrase("in") { Some(self.parse_target()?) } else { None };
            (ActionKind::Press, target, Some(key))
        } else {
            self.expect_phrase("go to|open|visit")?;
            let is_url = |url: &String| url.starts_with('/') || url.contains("://");
            (
                ActionKind::Goto,
                None,
                Some(self.parse_text().or_else(|| self.parse_unquoted()).filter(is_url)?),
            )
        };
        Some(Instruction { kind, target, value, dialog: None })
    }

    fn parse_observation(&mut self) -> Option<TextObservation> {
        let (is_negated, is_partial, text) = if self.consume_phrase("see|the page shows") {
            (false, false, self.parse_text()?)
        } else if self.consume_phrase("the page contains") {
            (false, true, self.parse_text()?)
        } else if self.consume_phrase("do not see|the page does not show|the page does not contain")
        {
            (true, true, self.parse_text()?)
        } else {
            let text = self.parse_text()?;
            let is_visible = self.consume_phrase("is visible|is shown|is displayed|appears");
            if !is_visible {
                self.expect_phrase("is not visible|is not shown|is hidden|is gone|disappears")?;
            }
            (!is_visible, !is_visible, text)
        };
        (!text.trim().is_empty()).then_some(TextObservation { text, is_negated, is_partial })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn summarize_instructions(goal: &str) -> Option<String> {
        let line = |it: Instruction| {
            let Target { name, role, within } = it.target.unwrap_or_default();
            let dialog = it.dialog.map(|answer| answer.name().to_owned());
            let parts = [Some(name), role.map(String::from), within, it.value, dialog];
            format!("{:?} {}", it.kind, Vec::from_iter(parts.into_iter().flatten()).join("/"))
        };
        Some(Vec::from_iter(parse_instructions(goal)?.into_iter().map(line)).join("; "))
    }

    #[test]
    fn literal_instructions_are_parsed() {
        for (goal, expected) in [
            (
                r#"fill "Email" with {email}, check "Terms", select "Pro" in "Plan", press Enter"#,
                "Fill Email/{email}; Check Terms; Select Plan/Pro; Press /Enter",
            ),
            (
                "Click the “Add” button in the 'Ann's mug' row and accept the dialog.",
                "Click Add/button/Ann's mug/accept",
            ),
            (
                "OPEN /cart,\r\n then type 2 into \"A, b\"; press ctrl+a",
                "Goto //cart; Fill A, b/2; Press /Control+a",
            ),
        ] {
            assert_eq!(summarize_instructions(goal).as_deref(), Some(expected));
        }
    }

    #[test]
    fn unrecognized_words_make_a_goal_prose() {
        for goal in [
            "",
            "click Save",
            r#"click "Save" twice"#,
            r#"click "Save", then pay"#,
            r#"check "Total" is right"#,
            r#"open "Settings""#,
            "press on",
            "accept the dialog",
        ] {
            assert_eq!(summarize_instructions(goal), None, "{goal}");
        }
        assert_eq!(parse_observations(r#""Saved" is visible in red"#), None);
        let both = parse_observations(r#"see {plan} and "Free" is gone"#).unwrap();
        assert_eq!(Vec::from_iter(both.iter().map(|it| it.is_negated)), [false, true]);
    }

    #[test]
    fn only_contains_and_negations_match_part_of_a_text() {
        for (statement, expected) in [
            (r#""Paid" is visible"#, (false, false)),
            (r#"the page shows "Paid""#, (false, false)),
            (r#"The page contains "Paid""#, (false, true)),
            (r#"the page does not contain "Paid""#, (true, true)),
            (r#""Paid" is gone"#, (true, true)),
        ] {
            let parsed = &parse_observations(statement).unwrap()[0];
            assert_eq!((parsed.is_negated, parsed.is_partial), expected, "{statement}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn quoted_text_stays_text(value in r#"(é|"|\\|, click |\{|'|a| ){0,8}"#) {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            let parsed = parse_instructions(&format!("fill \"A\" with \"{quoted}\"")).unwrap();
            prop_assert_eq!(Vec::from_iter(parsed.into_iter().map(|it| it.value)), [Some(value.clone())]);
            prop_assert!(parse_observations(&value).is_none());
        }
    }
}
