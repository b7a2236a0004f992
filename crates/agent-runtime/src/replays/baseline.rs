//! A replay as the baseline of the write policy, which compares what a substitute element sends with it.

use e2e_core::Result;
use e2e_page::request::{
    ANY_VALUE, Baseline, OutgoingRequest, PolicyStep, Signature, Substitute, Substitution,
    WritePolicy,
};
use e2e_project::secrets::MASK;
use e2e_scenario::literal::ActionKind;

use super::format::{Action, RecordedWrite};
use super::{MissReason, Stop};
use crate::action_sequence::ActionSequence;
use crate::page::traffic::to_absolute_url;
use crate::values::Values;

/// What is needed to guard the actions of a step that has a replay.
#[derive(Default)]
pub struct ReplayBaseline {
    pub actions: Vec<Action>,
    /// The test had created records of its own before the step.
    pub ids_may_differ: bool,
    /// Applies only to the next action.
    pub substitute: Option<Substitute>,
    /// A description of the last substitute.
    pub substitution: String,
}

/// A request to `location`, of which nothing else is known.
fn build_signature(method: &str, location: &str, kind: &str, values: &Values) -> Signature {
    let (method, url, kind) = (method.into(), to_absolute_url(location), kind.into());
    let request = OutgoingRequest { method, url, kind, ..OutgoingRequest::default() };
    let mut signature = Signature { is_partial: true, ..Signature::from_request(&request) };
    signature.path = values.expand_placeholders(&signature.path);
    signature.fields.values_mut().for_each(|value| *value = expand_value(value, values));
    signature
}

fn expand_value(stored: &str, values: &Values) -> String {
    if stored.contains(MASK) { ANY_VALUE.into() } else { values.expand_placeholders(stored) }
}

impl RecordedWrite {
    fn to_signature(&self, values: &Values) -> Signature {
        let mut signature = build_signature(&self.method, &self.location, "fetch", values);
        let omitted = self.omitted.iter().flatten().map(|name| (name.clone(), ANY_VALUE.into()));
        let stored = self.fields.iter().map(|(name, it)| (name.clone(), expand_value(it, values)));
        signature.fields.extend(omitted.chain(stored));
        let method = signature.fields.remove("_method").filter(|method| !method.is_empty());
        signature.method = method.map_or(signature.method, |method| method.to_uppercase());
        // A replay that lists no omitted fields has arrays and `null` as JSON text.
        if self.omitted.is_none() {
            signature.fields.retain(|_, value| !value.starts_with(['[', '{']) && value != "null");
        }
        Signature { is_write: true, is_partial: self.omitted.is_none(), ..signature }
    }
}

impl ReplayBaseline {
    /// Action `n` has the time `n`.
    fn build_policy(&self, values: &Values) -> WritePolicy {
        let mut requests = Vec::new();
        for (index, action) in self.actions.iter().enumerate() {
            let pages = [&action.page].into_iter().chain(&action.destination);
            let pages = pages.map(|location| build_signature("GET", location, "document", values));
            let reads = action.reads.iter().flatten();
            let reads = reads.map(|location| build_signature("GET", location, "fetch", values));
            let writes = action.writes.iter().map(|write| write.to_signature(values));
            requests.extend(pages.chain(reads).chain(writes).map(|it| (index as f64, it)));
        }
        let mut policy = WritePolicy::new(Baseline { requests, ..Baseline::default() });
        let fills = self.actions.iter().filter(|action| action.kind == ActionKind::Fill);
        for value in fills
            .filter_map(|action| action.value.as_deref())
            .map(|it| values.expand_placeholders(it))
        {
            policy.add_input_value(&value, &value);
        }
        policy
    }
}

impl ActionSequence<'_, '_> {
    /// Intercepts requests from the next action on, which targets a substitute. Later actions may complete its write.
    pub fn guard_substitute(
        &mut self,
        substitution: Substitution,
        description: &str,
    ) -> Result<()> {
        self.baseline.substitute =
            Some(Substitute { has_expected_name: substitution.has_expected_name });
        self.baseline.substitution = description.to_owned();
        let build_policy = || self.baseline.build_policy(self.tab.values);
        let policy = self.tab.guard.policy.get_or_insert_with(build_policy);
        policy.add_input_names(substitution.input_names);
        self.tab.arm_guard(true)
    }

    /// Tells the policy, if there is one, which recorded action `action` corresponds to.
    pub fn begin_guarded_action(&mut self, action: &Action) {
        let Some(policy) = &mut self.tab.guard.policy else { return };
        let recorded = &self.baseline.actions;
        // A literal instruction may now take more or fewer actions than it did.
        let index = match recorded.get(self.performed.len()) {
            Some(next) if next.instruction_index == action.instruction_index => {
                Some(self.performed.len())
            }
            _ => recorded.iter().rposition(|it| {
                it.instruction_index.is_some() && it.instruction_index == action.instruction_index
            }),
        };
        let index = index.unwrap_or(recorded.len());
        let has_written = recorded[..index].iter().any(|previous| !previous.writes.is_empty());
        policy.begin_step(PolicyStep {
            baseline_window: Some(index as f64..index as f64 + 1.0),
            substitute: self.baseline.substitute.take(),
            ids_may_differ: self.baseline.ids_may_differ || has_written,
        });
        self.tab.guard.compares_reads = recorded.get(index).is_some_and(|it| it.reads.is_some());
    }

    /// A miss if the policy has rejected a substitute.
    pub fn check_guard(&mut self) -> Result<(), Stop> {
        let policy = self.tab.guard.policy.as_ref();
        self.reject_substitute(policy.and_then(WritePolicy::get_rejection).map(str::to_owned))
    }

    /// [`Self::check_guard`] once no action is left, so that a deferred write can no longer be released.
    pub fn finish_guard(&mut self) -> Result<(), Stop> {
        if self.tab.guard.policy.is_none() {
            return Ok(());
        }
        self.tab.wait_until_stable(None)?;
        self.tab.abort_deferred()?;
        self.check_guard()?;
        let policy = self.tab.guard.policy.as_ref();
        self.reject_substitute(policy.and_then(WritePolicy::get_premature_write).map(str::to_owned))
    }

    fn reject_substitute(&mut self, reason: Option<String>) -> Result<(), Stop> {
        let Some(reason) = reason.map(|it| self.tab.values.redact(&it)) else { return Ok(()) };
        self.has_wrong_substitute = true;
        let substitution = &self.baseline.substitution;
        let detail = format!("{substitution}, but {reason}. That request was blocked");
        Err(Stop::from_miss(MissReason::EndMismatch, detail))
    }
}

#[cfg(test)]
mod tests {
    use e2e_page::request::Verdict;
    use serde_json::{Value, json};

    use super::*;

    fn decide_request(write: Value, path: &str, body: &str) -> Verdict {
        let action = json!({ "do": "click", "page": "/", "sends": [write] });
        let actions = vec![serde_json::from_value(action).unwrap()];
        let mut policy = ReplayBaseline { actions, ..ReplayBaseline::default() }
            .build_policy(&Values::default());
        policy.begin_step(PolicyStep {
            baseline_window: Some(0.0..1.0),
            substitute: Some(Substitute { has_expected_name: false }),
            ids_may_differ: false,
        });
        policy.decide_request(&OutgoingRequest {
            method: "POST".into(),
            url: format!("https://app.test{path}"),
            page_url: "https://app.test/".into(),
            kind: "fetch".into(),
            body: Some(body.into()),
            ..OutgoingRequest::default()
        })
    }

    #[test]
    fn only_a_request_that_matches_the_stored_one_is_released() {
        let fields = json!({ "action": "save", "tags": "[1]", "note": "null" });
        let partial =
            json!({ "method": "POST", "to": "/items/7", "status": 200, "fields": fields });
        let mut complete = partial.clone();
        (complete["fields"], complete["omitted"]) = (json!({ "action": "save" }), json!(["code"]));
        for (write, path, body, expected) in [
            (
                &partial,
                "/items/7",
                r#"{"action":"save","tags":[1],"note":null,"a":1}"#,
                Verdict::Release,
            ),
            (&partial, "/items/7", r#"{"action":"delete"}"#, Verdict::Abort),
            (&partial, "/items/8", r#"{"action":"save"}"#, Verdict::Abort),
            (&complete, "/items/7", "action=save&code=any", Verdict::Release),
            (&complete, "/items/7", "action=save&code=any&delete=1", Verdict::Abort),
        ] {
            assert_eq!(decide_request(write.clone(), path, body), expected, "{path} {body}");
        }
    }
}
