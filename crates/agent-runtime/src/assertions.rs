//! `assert`, `waitFor` and `extract`. A model's answer is accepted only if its quotes are on the page.

use std::time::Duration;

use e2e_clients::llm::Agent;
use e2e_core::redaction::mask_json;
use e2e_core::{Error, Result};
use e2e_scenario::literal;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::literal::statement::check_statement;
use crate::page::outline::Outline;
use crate::page::tab::Tab;
use crate::schema_validation;
use crate::session::ModelClient;
use crate::wire::StepKind;

const QUERY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    reason: String,
    /// Quotes from the screen.
    present: Vec<String>,
    /// Words that the screen would have if the statement were false.
    absent: Vec<String>,

    #[serde(rename = "holds")]
    is_true: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Extraction {
    /// Quotes from the screen.
    present: Vec<String>,
    /// The answer as JSON text, or null if the screen does not have it.
    json: Option<String>,
}

fn build_model_input(tab: &Tab, name: &str, outline: &Outline) -> Value {
    let mut input = json!({ name: tab.values.format_for_display(&tab.step.goal) });
    input["params"] = json!(tab.values.mask_named_values(&tab.values.plain));
    input["page"] = tab.get_normalized_url().into();
    input["screen"] = outline.text.as_str().into();
    input["screenIsCut"] = outline.is_truncated.into();
    input
}

fn check_quotes(quotes: &[String], outline: &Outline, page: &str) -> Result<(), String> {
    let is_present = |quote: &&String| {
        outline.contains_text(quote) || (!quote.is_empty() && page.contains(*quote))
    };
    match quotes.iter().find(|quote| !is_present(quote)) {
        Some(quote) => Err(format!("the screen does not have {}", json!(quote))),
        None => Ok(()),
    }
}

impl Verdict {
    fn validate_quotes(self, outline: &Outline, page: &str) -> Result<Self, String> {
        if !self.is_true {
            return Ok(self);
        }
        check_quotes(&self.present, outline, page)?;
        let is_non_empty = |quote: &&String| !quote.trim().is_empty();
        match self.absent.iter().find(|quote| outline.contains_text(quote)) {
            Some(quote) => Err(format!("the screen does have {}", json!(quote))),
            None if outline.is_truncated && !self.absent.is_empty() => {
                Err("the screen is cut, so it cannot show that something is absent".into())
            }
            None if self.present.iter().chain(&self.absent).find(is_non_empty).is_none() => {
                Err("a statement that holds needs `present` or `absent`".into())
            }
            None => Ok(self),
        }
    }
}

/// The inner error is the reason why the page cannot prove absence.
fn check_loaded(tab: &mut Tab) -> Result<Result<()>> {
    let texts = tab.read_texts(0)?.unwrap_or_default();
    Ok(tab.check_loaded(&texts))
}

/// `waitFor` queries the model again whenever the outline has changed.
pub fn run_assertion(tab: &mut Tab, model_client: &mut ModelClient) -> Result<()> {
    if let Some(observations) = literal::parse_observations(&tab.step.goal) {
        return check_statement(tab, &observations);
    }
    model_client
        .models
        .ok_or_else(|| ModelClient::build_missing_error("`\"Saved\" is visible`"))?;
    let (mut evaluated_text, mut query_count, mut reason) = (None, 0, String::new());
    let mut passes_if_loaded = false;
    loop {
        let snapshot = tab.wait_until_stable(None)?;
        let (outline, page) = (Outline::from_snapshot(&snapshot), tab.get_normalized_url());
        let loaded = check_loaded(tab)?;
        if evaluated_text.as_ref() != Some(&outline.text) {
            tab.extend_test_timeout(model_client.elapsed + tab.get_remaining_time())?;
            // A pass is cached for the same outline, and a failure is always re-evaluated.
            let should_cache =
                model_client.reuses_answers.then_some((|it| it.is_true) as fn(&Verdict) -> bool);
            let verify = |verdict: Verdict| verdict.validate_quotes(&outline, &page);
            let verdict = model_client.query_model(
                Agent::Check,
                build_model_input(tab, "statement", &outline),
                &[],
                should_cache,
                verify,
            )?;
            tab.extend_test_timeout(model_client.elapsed)?;
            if verdict.is_true && verdict.absent.is_empty() {
                return Ok(());
            }
            passes_if_loaded = verdict.is_true;
            (evaluated_text, query_count, reason) =
                (Some(outline.text), query_count + 1, model_client.format_quote(&verdict.reason));
        }
        match loaded {
            Ok(()) if passes_if_loaded => return Ok(()),
            Err(error) if passes_if_loaded => reason = error.message,
            _ => {}
        }
        match tab.step.kind {
            StepKind::Assert => return Err(Error::failed(format!("it is not true: {reason}"))),
            _ if query_count >= model_client.max_steps
                || tab.get_remaining_time() <= 2 * QUERY_INTERVAL =>
            {
                return Err(Error::failed(format!("the condition was not met: {reason}"))
                    .hint("To wait longer, increase `timeout` or `maxSteps`."));
            }
            _ => tab.sleep_for(QUERY_INTERVAL)?,
        }
    }
}

pub fn extract_value(tab: &mut Tab, model_client: &mut ModelClient) -> Result<Value> {
    model_client.models.ok_or_else(|| {
        ModelClient::build_missing_error("")
            .hint("Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or read it with a locator.")
    })?;
    let schema = tab.step.schema.clone().unwrap_or_else(|| json!({ "type": "string" }));
    let snapshot = tab.wait_until_stable(None)?;
    let (outline, page) = (Outline::from_snapshot(&snapshot), tab.get_normalized_url());
    let loaded = check_loaded(tab)?;
    let mut input = build_model_input(tab, "request", &outline);
    input["schema"] = schema.clone();
    let verify = |extraction: Extraction| {
        let Some(text) = extraction.json else { return Ok(None) };
        let value = match serde_json::from_str::<Value>(&text) {
            Ok(value) if value.is_string() || schema["type"] != "string" => value,
            _ if schema["type"] == "string" => text.into(),
            _ => return Err("`json` is not JSON".to_owned()),
        };
        let unconstrained_texts = schema_validation::validate_value(&value, &schema)?;
        if extraction.present.is_empty() && unconstrained_texts.is_empty() && value != json!([]) {
            return Err("`present` must quote where the answer comes from".into());
        }
        check_quotes(&[extraction.present, unconstrained_texts].concat(), &outline, &page)
            .map(|()| Some(value))
    };
    tab.extend_test_timeout(model_client.elapsed + tab.get_remaining_time())?;
    let should_cache =
        model_client.reuses_answers.then_some(Option::is_some as fn(&Option<Value>) -> bool);
    let value = model_client.query_model(Agent::Extract, input, &[], should_cache, verify)?;
    tab.extend_test_timeout(model_client.elapsed)?;
    let mut value =
        value.ok_or_else(|| Error::failed("the model did not find that on the page"))?;
    if value == json!([]) {
        loaded?;
    }
    mask_json(&mut value, &|text| tab.values.expand_placeholders(text));
    Ok(value)
}
