//! The code before and after each repair.

use maud::{Html, html};
use similar::{ChangeTag, TextDiff};

use super::{render_badge, render_note};

pub struct Heal {
    pub file: String,
    pub line: usize,
    pub before: String,
    pub after: String,
    pub reason: String,
    /// Otherwise it waits for `accept`.
    pub is_applied: bool,
}

impl Heal {
    /// One for each range of lines that a proposal would change.
    pub fn from_proposal(file: &str, current: &str, proposed: &str) -> Vec<Self> {
        let diff = TextDiff::from_lines(current, proposed);
        let lines = |text: &str, range: std::ops::Range<usize>| {
            Vec::from_iter(text.lines().skip(range.start).take(range.len()).map(str::trim))
                .join("\n")
        };
        let changes = diff.ops().iter().filter(|change| change.tag() != similar::DiffTag::Equal);
        let heal = |change: &similar::DiffOp| Self {
            file: file.to_owned(),
            line: change.old_range().start + 1,
            before: lines(current, change.old_range()),
            after: lines(proposed, change.new_range()),
            reason: format!("If that is right, run `e2e-ai accept {file}`."),
            is_applied: false,
        };
        changes.map(heal).collect()
    }
}

fn split_tokens(code: &str) -> Vec<&str> {
    let pieces = code.split_inclusive(|c: char| !c.is_alphanumeric());
    pieces
        .flat_map(|piece| {
            <[&str; 2]>::from(
                piece.split_at(piece.trim_end_matches(|c: char| !c.is_alphanumeric()).len()),
            )
        })
        .filter(|token| !token.is_empty())
        .collect()
}

pub fn render_section(heals: &[Heal]) -> Html {
    if heals.is_empty() {
        return render_note("Nothing was healed here.");
    }
    html! { @for heal in heals { (render_heal(heal)) } }
}

fn render_heal(heal: &Heal) -> Html {
    let (before, after) = (split_tokens(&heal.before), split_tokens(&heal.after));
    let diff = TextDiff::from_slices(&before, &after);
    let render_side = |omitted_tag: ChangeTag| {
        html! {
            @for change in diff.iter_all_changes().filter(|change| change.tag() != omitted_tag) {
                @match change.tag() {
                    ChangeTag::Equal => { (change.value()) }
                    ChangeTag::Delete => { del { (change.value()) } }
                    ChangeTag::Insert => { ins { (change.value()) } }
                }
            }
        }
    };
    let (status_class, label) =
        if heal.is_applied { ("good", "healed") } else { ("warn", "proposed") };
    html! {
        article.card {
            h3 {
                (render_badge(status_class, label)) " " (heal.file) ":" (heal.line) " "
                small { (heal.reason) }
            }
            dl.heal {
                dt { "Before" } dd { code { (render_side(ChangeTag::Insert)) } }
                dt { "After" } dd { code { (render_side(ChangeTag::Delete)) } }
            }
        }
    }
}
