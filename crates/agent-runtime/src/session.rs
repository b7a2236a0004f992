//! One worker's process: it handles the fixture's steps sequentially, and stores the state that a test's steps share.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use e2e_clients::agents::Agents;
use e2e_clients::llm::{Agent, Answer, Models, ValidationError};
use e2e_core::redaction::mask_json;
use e2e_core::{Digest, Error, ErrorKind, Result};
use e2e_playwright::goals::{GoalAnnotation, GoalOutcome, RunSettings};
use e2e_project::config::CacheMode;
use e2e_project::secrets::Redactor;
use e2e_project::{Overrides, Project};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::act::ActStep;
use crate::action_sequence::ActionSequence;
use crate::assertions;
use crate::page::tab::Tab;
use crate::page::traffic::Traffic;
use crate::replays::Miss;
use crate::replays::store::{self, PendingReplay};
use crate::values::{NamedValues, Values};
use crate::wire::{
    Channel, NetworkUpdate, PROTOCOL, SessionRequest, Step, StepKind, StepResponse,
    convert_channel_error,
};

const MAX_GOAL_BYTES: usize = 10_000;
const MAX_QUOTED_CHARS: usize = 400;

/// Serves one worker until it exits. `protocol` is the protocol version of its npm package.
pub fn serve_worker<'io>(
    protocol: u32,
    cwd: &Path,
    input: &'io mut dyn BufRead,
    output: &'io mut dyn Write,
) -> Result<()> {
    if protocol != PROTOCOL {
        return Err(Error::environment(
            "the e2e-ai package and the executable have different versions",
        )
        .hint("Install the same version of both."));
    }
    let inherited = RunSettings::from_environment();
    let mut project =
        Project::open(inherited.as_ref().map_or(cwd, |it| &it.root), &Overrides::default())?;
    if let Some(RunSettings { llm, goals, .. }) = inherited {
        (project.config.llm, project.config.goals) = (llm, goals);
    }
    let project = Arc::new(project);
    let mut session = Session {
        agents: Agents::new(project.clone())?,
        base_redactor: Redactor::from_project(&project)?,
        project,
        test: TestAttempt::default(),
    };
    let mut channel = Channel::new(input, output);
    loop {
        let request: SessionRequest = match channel.receive_message() {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(()),
            result => result.map_err(convert_channel_error)?,
        };
        let response = match request.step {
            Some(step) => session.handle_step(&mut channel, &step, request.update)?,
            None => session.commit_pending(request.verified_attempt),
        };
        channel.send_message(&response).map_err(convert_channel_error)?;
    }
}

struct Session {
    project: Arc<Project>,
    agents: Agents,
    base_redactor: Redactor,
    test: TestAttempt,
}

/// One attempt of one test.
#[derive(Default)]
struct TestAttempt {
    attempt: u32,
    traffic: Traffic,
    /// They may still be on the page in later steps.
    secrets: Vec<String>,
    varying: NamedValues,
    /// The number of occurrences of each replay key.
    key_counts: BTreeMap<Digest, usize>,
    /// Waiting for a check of the page.
    pending: Vec<PendingReplay>,
}

/// The outcome of a step, whether or not it failed.
pub struct StepReport {
    pub outcome: GoalOutcome,
    pub pending: Option<PendingReplay>,
    reason: Option<String>,
    detail: String,
}

impl StepReport {
    pub fn set_outcome(&mut self, outcome: GoalOutcome, miss: &Miss) {
        (self.outcome, self.reason) = (outcome, Some(miss.reason.name()));
        self.detail.clone_from(&miss.detail);
    }

    pub fn add_detail(&mut self, detail: &str) {
        self.detail = format!("{}\n{detail}", self.detail).trim().to_owned();
    }
}

impl Session {
    fn handle_step(
        &mut self,
        channel: &mut Channel,
        step: &Step,
        update: NetworkUpdate,
    ) -> Result<StepResponse> {
        if self.test.attempt != step.attempt {
            self.test = TestAttempt { attempt: step.attempt, ..TestAttempt::default() };
        }
        self.test.traffic.apply_update(update);
        let calls_before = self.agents.models().map_or(0, |models| models.usage().calls);
        let outcome =
            if step.kind == StepKind::Act { GoalOutcome::Missed } else { GoalOutcome::Evaluated };
        let mut report = StepReport { outcome, pending: None, reason: None, detail: String::new() };
        let values = Values::from_step(
            step,
            &self.test.varying,
            &self.base_redactor.clone().with_secrets(self.test.secrets.clone()),
        );
        let goal = values
            .as_ref()
            .map_or_else(|_| step.goal.clone(), |values| values.format_for_display(&step.goal));
        let mut passwords = Vec::new();
        let result = values.and_then(|values| {
            let result = self.run(channel, step, &values, &mut report);
            passwords = values.list_passwords();
            result
        });
        if let Some(error) =
            result.as_ref().err().filter(|error| error.kind == ErrorKind::Interrupted)
        {
            return Err(error.clone());
        }
        let redactor = self
            .base_redactor
            .clone()
            .with_secrets(self.test.secrets.iter().cloned().chain(passwords));
        // Text from a page must not inject terminal control sequences.
        let sanitize = |text: &str| {
            redactor.redact_text(text).replace(|it: char| it.is_control() && it != '\n', " ")
        };
        let note = GoalAnnotation {
            goal: sanitize(&goal),
            outcome: report.outcome,
            reason: report.reason,
            model_calls: self.agents.models().map_or(0, |models| models.usage().calls)
                - calls_before,
            detail: if result.is_ok() { sanitize(&report.detail) } else { String::new() },
        };
        let error = result.as_ref().err().map(|error| {
            let hint = error.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
            sanitize(&format!(
                "{}: {}{hint}",
                note.goal.chars().take(MAX_QUOTED_CHARS).collect::<String>(),
                error.message
            ))
        });
        let awaits_check = report.pending.is_some();
        self.test.pending.extend(report.pending);
        Ok(StepResponse {
            value: result.unwrap_or_default(),
            error,
            is_stale: note.outcome == GoalOutcome::Stale,
            warnings: note.warning().into_iter().collect(),
            note: Some(note.to_string()),
            awaits_check,
            secrets: self.test.secrets.clone(),
        })
    }

    fn run(
        &mut self,
        channel: &mut Channel,
        step: &Step,
        values: &Values,
        report: &mut StepReport,
    ) -> Result<Value> {
        if step.goal.trim().is_empty() || step.goal.len() > MAX_GOAL_BYTES {
            return Err(Error::input(format!("a goal must be 1 to {MAX_GOAL_BYTES} bytes long")));
        }
        self.test.secrets.extend(values.secrets.values().cloned());
        self.test.varying.clone_from(&values.varying);
        let settings = &self.project.config.goals;
        self.test.traffic.backends.clone_from(&settings.origins);
        let mut model_client = ModelClient {
            models: self.agents.models(),
            max_steps: step.max_steps.map_or(settings.max_steps as usize, |steps| steps as usize),
            reuses_answers: settings.cache_mode() != CacheMode::Off,
            elapsed: Duration::ZERO,
        };
        // Before the tab reports the page's passwords, which differ between machines and so are not part of a key.
        let key = store::compute_key(&self.project.root, step, values);
        let mut tab = Tab::open(channel, &mut self.test.traffic, values, step, settings)?;
        match step.kind {
            StepKind::Assert | StepKind::WaitFor => {
                assertions::run_assertion(&mut tab, &mut model_client).map(|()| Value::Null)
            }
            StepKind::Extract => assertions::extract_value(&mut tab, &mut model_client),
            StepKind::Act => {
                let count = self.test.key_counts.entry(key).or_default();
                let path = store::build_path(step, key, std::mem::replace(count, *count + 1));
                let mut sequence = ActionSequence::new(tab);
                let result = ActStep { project: &self.project, path, report }
                    .run(&mut sequence, &mut model_client);
                self.test.secrets.append(&mut sequence.exposed_passwords);
                result.map(|()| Value::Null)
            }
        }
    }

    /// A failure to write a replay only slows the next run, so it is a warning and fails no test.
    fn commit_pending(&mut self, attempt: Option<u32>) -> StepResponse {
        let pending = std::mem::take(&mut self.test.pending);
        let verified = pending.iter().filter(|_| attempt == Some(self.test.attempt));
        let errors = verified.filter_map(|pending| pending.commit_to_disk(&self.project).err());
        StepResponse {
            warnings: errors.map(|error| error.message).collect(),
            ..StepResponse::default()
        }
    }
}

/// One step's use of the model.
pub struct ModelClient<'a> {
    pub models: Option<&'a Models>,
    pub max_steps: usize,
    pub reuses_answers: bool,
    /// How long the model has taken, which the test's timeout does not count.
    pub elapsed: Duration,
}

impl ModelClient<'_> {
    /// `example` is a literal goal that would need no model.
    pub fn build_missing_error(example: &str) -> Error {
        Error::input("this needs a model, and none is configured").hint(format!(
            "Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or use a literal goal, as in {example}."
        ))
    }

    /// `input` is already redacted. `exposed_passwords` are passwords that were not declared as secrets.
    pub fn query_model<A: DeserializeOwned + JsonSchema, T>(
        &mut self,
        agent: Agent,
        mut input: Value,
        exposed_passwords: &[String],
        should_cache: Option<fn(&T) -> bool>,
        mut verify: impl FnMut(A) -> Result<T, String>,
    ) -> Result<T> {
        let models = self.models.ok_or_else(|| Self::build_missing_error("`click \"Save\"`"))?;
        let redactor = Redactor::default().with_secrets(exposed_passwords.iter().cloned());
        mask_json(&mut input, &|text| redactor.redact_text(text));
        let started = Instant::now();
        let answer =
            models.query_with_cache_policy(agent, input, &str::to_owned, should_cache, |answer| {
                verify(answer).map_err(ValidationError::Invalid)
            });
        self.elapsed += started.elapsed();
        match answer? {
            Answer::Accepted(value) => Ok(value),
            Answer::Rejected(reason) => Err(Error::failed(reason)),
        }
    }

    /// Normalizes and truncates the model's `text` for an error message.
    pub fn format_quote(&self, text: &str) -> String {
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(MAX_QUOTED_CHARS)
            .collect()
    }
}
