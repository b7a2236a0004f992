//! Checks a literal statement, such as `"Saved" is visible`, with no model.

use std::time::Duration;

use e2e_core::{Error, Result};
use e2e_scenario::literal::TextObservation;

use crate::page::tab::Tab;
use crate::page::texts::PageTexts;
use crate::wire::StepKind;

/// With less time left, the last mismatch is reported instead of a timeout.
const MIN_REMAINING_TIME: Duration = Duration::from_millis(200);
const MAX_QUOTED_CHARS: usize = 120;

fn check_observation(tab: &Tab, texts: &PageTexts, observation: &TextObservation) -> Result<()> {
    let expected = tab.values.expand_placeholders(&observation.text);
    let is_present = match observation.is_partial {
        true => texts.has_words(&expected),
        false => texts.has_whole_text(&expected),
    };
    if is_present != observation.is_negated {
        return Ok(());
    }
    let display_text = tab.values.format_for_display(&observation.text);
    let similar = texts.find_similar_text(&expected).map(|text| {
        let words = Vec::from_iter(tab.values.redact(text).split_whitespace().map(String::from));
        String::from_iter(words.join(" ").chars().take(MAX_QUOTED_CHARS))
    });
    Err(match similar {
        Some(similar) if observation.is_negated => {
            Error::failed(format!("the page shows \"{display_text}\", in \"{similar}\""))
        }
        None if observation.is_negated => {
            Error::failed(format!("the page shows \"{display_text}\""))
        }
        None => Error::failed(format!("the page does not show \"{display_text}\"")),
        Some(similar) => Error {
            hint: texts.has_words(&expected).then(|| {
                format!("Quote the whole text, or write `the page contains \"{display_text}\"`.")
            }),
            ..Error::failed(format!(
                "the page does not show \"{display_text}\". It shows \"{similar}\""
            ))
        },
    })
}

/// The error is the first reason why the statement is false now.
fn evaluate_statement(tab: &mut Tab, observations: &[TextObservation]) -> Result<Result<()>> {
    let lengths = observations
        .iter()
        .map(|observation| tab.values.expand_placeholders(&observation.text).len());
    let Some(texts) = tab.read_texts(lengths.max().unwrap_or_default())? else {
        return Ok(Err(Error::failed("the page is still navigating")));
    };
    Ok(observations.iter().try_for_each(|observation| {
        check_observation(tab, &texts, observation)?;
        if observation.is_negated { tab.check_loaded(&texts) } else { Ok(()) }
    }))
}

pub fn check_statement(tab: &mut Tab, observations: &[TextObservation]) -> Result<()> {
    let timeout = match tab.step.kind == StepKind::WaitFor || tab.step.timeout.is_some() {
        true => tab.get_remaining_time(),
        false => tab.get_idle_timeout(),
    };
    let has_negation = observations.iter().any(|observation| observation.is_negated);
    let mut verdict = Ok(());
    tab.wait_for(timeout, |tab| {
        verdict = evaluate_statement(tab, observations)?;
        // A text is also absent just before the page renders it.
        if verdict.is_ok() && has_negation {
            tab.wait_until_stable(None)?;
            verdict = evaluate_statement(tab, observations)?;
        }
        Ok::<_, Error>(
            (verdict.is_ok() || tab.get_remaining_time() <= MIN_REMAINING_TIME).then_some(()),
        )
    })?;
    verdict
}
