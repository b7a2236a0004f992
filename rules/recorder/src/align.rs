//! Assigns each transcript segment to the action that it describes.
//!
//! Users describe an action before, during or after it, and an outcome after the action that caused it.
//! So the score combines the distance in time, the segment's kind and the words that it shares with the action.
//! The result is the highest-scoring assignment that preserves the order of both.

use std::collections::HashMap;
use std::ops::Range;

use e2e_scenario::narration::segment_kind::SegmentKind;
use e2e_scenario::narration::words;

use crate::statements::{Statement, StatementKind};
use crate::transcript::TranscriptSegment;

/// For a word that only this action has. The costs below are on the same scale.
const SHARED_NAME_SCORE: f64 = 1.6;
const SHARED_VERB_SCORE: f64 = 0.5;
/// For each other action that lies between a segment and its action.
const INTERVENING_ACTION_COST: f64 = 0.7;
/// For an action before the segment when the speaker usually speaks first, or the reverse.
const WRONG_SIDE_COST: f64 = 0.7;
/// For an outcome described before its cause.
const EARLY_OUTCOME_COST: f64 = 2.0;
/// For a second action segment assigned to the same action.
const REPETITION_COST: f64 = 0.5;
/// Without times: multiplies the difference between the relative positions of the segment and the action.
const DISPLACEMENT_COST: f64 = 2.5;

/// A navigation this soon after a click was caused by the click.
const NAVIGATION_SECONDS: f64 = 2.0;

struct Action {
    statement: usize,
    kind: StatementKind,
    words: Vec<String>,
    time: Option<Range<f64>>,
}

/// For each segment, the index of its statement. Empty when there are no statements.
pub fn align_segments(
    segments: &[TranscriptSegment],
    statements: &[Statement],
    times: Option<&[Range<f64>]>,
) -> Vec<usize> {
    let actions = collect_actions(statements, times);
    if actions.is_empty() || segments.is_empty() {
        return Vec::new();
    }
    let kinds: Vec<SegmentKind> =
        segments.iter().map(|segment| SegmentKind::from_text(&segment.text)).collect();
    let mut actions_by_word = HashMap::<&str, Vec<usize>>::new();
    for (position, action) in actions.iter().enumerate() {
        action
            .words
            .iter()
            .for_each(|word| actions_by_word.entry(word).or_default().push(position));
    }
    let affinities: Vec<Vec<f64>> = segments
        .iter()
        .zip(&kinds)
        .map(|(segment, &kind)| compute_affinities(&segment.text, kind, &actions, &actions_by_word))
        .collect();

    let solve = |speaks_first: bool| {
        let score = |position: usize, action: usize| {
            let relative_position =
                |index: usize, count: usize| (index as f64 + 0.5) / count as f64;
            let cost = match times {
                Some(_) => compute_time_cost(
                    &segments[position],
                    kinds[position],
                    speaks_first,
                    &actions,
                    action,
                ),
                None => {
                    DISPLACEMENT_COST
                        * (relative_position(position, segments.len())
                            - relative_position(action, actions.len()))
                        .abs()
                }
            };
            affinities[position][action] - cost
        };
        // The costs of assigning a segment to the previous segment's action, and to a later action.
        let transition = |position: usize, action: usize| match kinds[position].is_outcome() {
            true if times.is_none() && actions[action].kind != StatementKind::Assertion => {
                (0.0, INTERVENING_ACTION_COST)
            }
            true => (0.0, 0.0),
            false => (REPETITION_COST, 0.0),
        };
        find_best_path(segments.len(), actions.len(), score, transition)
    };
    let (before_action, after_action) = (solve(true), solve(false));
    // Most users speak before acting, so the other hypothesis must win by a margin.
    let path = if after_action.0 > before_action.0 + WRONG_SIDE_COST {
        after_action.1
    } else {
        before_action.1
    };
    path.into_iter().map(|action| actions[action].statement).collect()
}

/// The statements that are user-level actions. A click into a field is merged with the typing that follows.
fn collect_actions(statements: &[Statement], times: Option<&[Range<f64>]>) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut pending_start = None;
    for (index, statement) in statements.iter().enumerate() {
        let time = times.map(|times| times[index].clone());
        let next = statements.get(index + 1).filter(|next| next.target == statement.target);
        let is_confirmation =
            statement.arguments.contains("Enter") || statement.arguments.contains("Escape");
        let is_preparation = matches!(statement.kind, StatementKind::Click | StatementKind::Fill)
            && next.is_some_and(|next| {
                matches!(
                    next.kind,
                    StatementKind::Fill | StatementKind::Select | StatementKind::Upload
                )
            });
        // On a slow machine, codegen writes the navigation that a click caused as a separate `goto`.
        let is_caused_by_click = |(previous, times): (usize, &[Range<f64>])| {
            statements[previous].kind == StatementKind::Click
                && times[index].start - times[previous].end < NAVIGATION_SECONDS
        };
        if statement.kind == StatementKind::Navigation
            && index.checked_sub(1).zip(times).is_some_and(is_caused_by_click)
        {
            continue;
        }
        if is_preparation {
            pending_start = pending_start.or(time.map(|time| time.start));
        } else if statement.kind != StatementKind::Key || is_confirmation {
            let mut words = match statement.kind {
                StatementKind::Key => words::split_words(&statement.arguments),
                _ => statement.extract_words(),
            };
            words.retain(|word| !words::is_filler(word));
            words.sort();
            words.dedup();
            let time = time.map(|time| pending_start.take().unwrap_or(time.start)..time.end);
            actions.push(Action { statement: index, kind: statement.kind, words, time });
        }
    }
    actions
}

/// For each action, a score for the words that it shares with `text`.
fn compute_affinities(
    text: &str,
    kind: SegmentKind,
    actions: &[Action],
    actions_by_word: &HashMap<&str, Vec<usize>>,
) -> Vec<f64> {
    let tokens = words::split_words(text);
    let mut shared = vec![0.0_f64; actions.len()];
    for (&word, actions_by_word) in actions_by_word {
        // "Sign up" may be written "signup", and "checkout" transcribed as "check out".
        let is_mentioned = tokens.iter().any(|token| {
            words::is_similar(token, word) || (word.len() > 3 && token.starts_with(word))
        }) || tokens.windows(2).any(|pair| pair.concat() == word);
        if is_mentioned {
            actions_by_word.iter().for_each(|&action| {
                shared[action] += 1.0 / (actions_by_word.len() as f64).sqrt().min(2.0)
            });
        }
    }
    let affinity = |(action, shared): (&Action, f64)| {
        let names = SHARED_NAME_SCORE * shared.min(2.0);
        let has_verb = get_verbs(action.kind)
            .split(' ')
            .any(|verb| tokens.iter().any(|token| words::is_similar(token, verb)));
        match (kind.is_outcome(), action.kind == StatementKind::Assertion) {
            (true, true) => names + SHARED_VERB_SCORE,
            // "The cart shows two mugs" is no more about the next click on Cart than about any other.
            (true, false) => names / 4.0,
            (false, true) => names / 2.0,
            (false, false) => names + if has_verb { SHARED_VERB_SCORE } else { 0.0 },
        }
    };
    actions.iter().zip(shared).map(affinity).collect()
}

fn get_verbs(kind: StatementKind) -> &'static str {
    match kind {
        StatementKind::Navigation => "open go start navigate visit page",
        StatementKind::Click => "click press hit tap open submit button link",
        StatementKind::Fill => "type enter fill write put field",
        StatementKind::Key => "press hit key",
        StatementKind::Check => "check uncheck tick untick accept agree choose select box checkbox",
        StatementKind::Select => "select choose chose pick dropdown list",
        StatementKind::Upload => "upload attach file",
        StatementKind::Assertion | StatementKind::Other => "",
    }
}

/// The cost, from timing alone, of assigning `segment` to `actions[index]`.
fn compute_time_cost(
    segment: &TranscriptSegment,
    kind: SegmentKind,
    speaks_first: bool,
    actions: &[Action],
    index: usize,
) -> f64 {
    let time = |action: &Action| action.time.clone().unwrap_or_default();
    let (action, action_time) = (&actions[index], time(&actions[index]));
    let is_outcome = kind.is_outcome() && action.kind != StatementKind::Assertion;
    // An outcome's cause starts before the midpoint of the segment.
    let pivot = if kind.is_outcome() { segment.start.midpoint(segment.end) } else { segment.start };
    let first_after = actions.partition_point(|action| time(action).start < pivot);
    let is_later = index >= first_after;
    let between = if is_later { index - first_after } else { first_after - index - 1 };
    let gap = (action_time.start - segment.end).max(segment.start - action_time.end).max(0.0);

    let expects_later_action = match kind {
        SegmentKind::Action { is_past: true } => false,
        _ => speaks_first,
    };
    INTERVENING_ACTION_COST * between as f64
        + match (is_outcome, is_later) {
            (true, false) => 0.2 * gap.ln_1p(),
            (true, true) => EARLY_OUTCOME_COST + gap.ln_1p(),
            _ if gap == 0.0 => 0.0,
            _ => {
                0.8 * gap.ln_1p()
                    + if is_later == expects_later_action { 0.0 } else { WRONG_SIDE_COST }
            }
        }
}

/// The columns, one for each row and never decreasing, with the highest total.
fn find_best_path(
    rows: usize,
    columns: usize,
    score: impl Fn(usize, usize) -> f64,
    transition: impl Fn(usize, usize) -> (f64, f64),
) -> (f64, Vec<usize>) {
    let mut totals: Vec<f64> = (0..columns).map(|column| score(0, column)).collect();
    let mut origins = Vec::new();
    for row in 1..rows {
        let mut best_earlier = (f64::NEG_INFINITY, 0);
        let mut origin = Vec::with_capacity(columns);
        for (column, total) in totals.iter_mut().enumerate() {
            let (stay_cost, advance_cost) = transition(row, column);
            let (stay, moved) =
                ((*total - stay_cost, column), (best_earlier.0 - advance_cost, best_earlier.1));
            if *total > best_earlier.0 {
                best_earlier = (*total, column);
            }
            let best = if stay.0 >= moved.0 { stay } else { moved };
            *total = best.0 + score(row, column);
            origin.push(best.1);
        }
        origins.push(origin);
    }
    let last = (0..columns).rev().max_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0);
    let mut path = vec![last];
    for origin in origins.iter().rev() {
        path.push(origin[path[path.len() - 1]]);
    }
    path.reverse();
    (totals[last], path)
}
