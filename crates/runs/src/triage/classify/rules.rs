//! The order in which the rules are tried, and the rules that need no comparison of pages.

use e2e_core::ErrorKind;
use e2e_page::Dom;
use e2e_page::locator::resolve_calls;
use e2e_page::matcher::Usage;
use e2e_page::matcher::locator_hint::LocatorHint;
use e2e_playwright::detect_environment_error;
use e2e_playwright::report::{TestError, UNEXPECTED_PASS};
use e2e_playwright::trace::Call;

use super::attempt::{Attempt, is_action};
use super::comparison::{Alignment, PageComparison};
use super::elements::{Similarity, describe_element, mask_volatile_text};
use super::responses::ResponseComparison;
use super::symptom::{
    self, Symptom, describe_mismatch, extract_locator, get_headline, parse_locator,
};
use super::traffic::{Link, RequestFailure, RequestFailureKind, Traffic};
use super::{FailureCase, flow, goals, is_test_code};
use crate::triage::diagnosis::{Category, Diagnosis};

const INTERMITTENT: &str = "the test also passed, so the failure is intermittent";

pub struct Classifier<'t> {
    pub case: &'t FailureCase<'t>,
    pub error: &'t TestError,
    pub symptom: Symptom,
    pub failing: Option<Attempt<'t>>,
    pub page: Option<&'t Dom>,
    pub alignment: Option<&'t Alignment<'t>>,
    pub traffic: Traffic,
    pub pages: Option<PageComparison<'t>>,
}

impl Classifier<'_> {
    /// The rules, from the most direct evidence to the least.
    pub fn apply_rules(&self) -> Option<Diagnosis> {
        use RequestFailureKind::{ClientError, Failed, TimedOut};
        let pages = self.pages.as_ref();
        let edited_call = self.alignment.and_then(Alignment::find_edited_call);
        let is_step_edited =
            edited_call.zip(self.failing).is_some_and(|(call, it)| it.is_step(call));
        let diagnose_target = |similarity| {
            let is_stable = !is_step_edited
                && !self.case.also_passed
                && pages?.diagnose_late_target().is_none();
            pages.filter(|_| is_stable)?.diagnose_changed_target(similarity)
        };
        self.diagnose_unexpected_pass()
            .or_else(|| self.diagnose_startup_failure())
            .or_else(|| self.diagnose_request(|it| it.link == Link::Direct && it.kind <= TimedOut))
            .or_else(|| diagnose_target(Similarity::SameLabel))
            .or_else(|| {
                self.diagnose_request(|it| it.link <= Link::Regression && it.kind <= Failed)
            })
            .or_else(|| diagnose_target(Similarity::Related))
            .or_else(|| self.diagnose_test_edit(edited_call?, is_step_edited))
            .or_else(|| pages?.diagnose_required_field())
            .or_else(|| {
                self.diagnose_request(|it| it.link == Link::Direct && it.kind == ClientError)
            })
            .or_else(|| self.diagnose_changed_response(ResponseComparison::find_invalid_json))
            .or_else(|| {
                self.diagnose_page_error(Link::Direct).filter(|_| !self.has_renamed_target())
            })
            .or_else(|| {
                self.diagnose_request(|it| {
                    it.link <= Link::Regression && !self.has_renamed_target()
                })
            })
            .or_else(|| self.diagnose_flakiness())
            .or_else(|| self.diagnose_snapshot_mismatch())
            .or_else(|| pages?.diagnose_late_target())
            .or_else(|| pages?.diagnose_earlier_step())
            .or_else(|| pages?.diagnose_new_dialog())
            .or_else(|| self.diagnose_unusable_element())
            .or_else(|| pages?.diagnose_removed_step())
            .or_else(|| pages?.diagnose_adjacent_container(true))
            .or_else(|| diagnose_target(Similarity::Positional))
            .or_else(|| self.diagnose_request(|it| it.link <= Link::Regression))
            .or_else(|| self.diagnose_changed_response(ResponseComparison::find_lost_field))
            .or_else(|| self.diagnose_page_error(Link::Direct))
            .or_else(|| self.diagnose_incomplete_page())
            .or_else(|| pages.filter(|it| !it.is_expected_page)?.diagnose_error_message())
            .or_else(|| pages?.diagnose_other_page())
            .or_else(|| pages.filter(|it| it.is_redesigned())?.diagnose_replaced_control())
            .or_else(|| pages.filter(|it| it.is_redesigned())?.diagnose_adjacent_container(false))
            .or_else(|| pages.filter(|it| it.counterpart.is_none())?.diagnose_error_message())
            .or_else(|| goals::diagnose_failed_goal(self.case.test, self.error))
            .or_else(|| pages?.diagnose_unusable_target())
            .or_else(|| self.diagnose_by_symptom())
    }

    /// Whether a new element explains why the locator finds nothing.
    fn has_renamed_target(&self) -> bool {
        let pages = self.pages.as_ref().filter(|_| self.symptom == Symptom::Missing);
        pages.and_then(|pages| pages.diagnose_changed_target(Similarity::Positional)).is_some()
    }

    fn diagnose_unexpected_pass(&self) -> Option<Diagnosis> {
        (self.error.message == UNEXPECTED_PASS && !self.case.also_passed).then(|| {
            Diagnosis::new(
                Category::TestAuthoring,
                0.95,
                "the test is marked as failing, and passed",
            )
            .with_fix("If the defect is fixed, remove the `fail` annotation from the test.")
        })
    }

    fn diagnose_startup_failure(&self) -> Option<Diagnosis> {
        if let Some(error) = detect_environment_error(self.error) {
            let category = if error.kind == ErrorKind::Environment {
                Category::Infra
            } else {
                Category::TestAuthoring
            };
            let diagnosis = Diagnosis::new(category, 0.95, error.message);
            return Some(error.hint.into_iter().fold(diagnosis, Diagnosis::with_fix));
        }
        match self.symptom {
            Symptom::Infrastructure => {
                Some(Diagnosis::new(Category::Infra, 0.85, get_headline(self.error)))
            }
            Symptom::MissingVariable => Some(
                Diagnosis::new(Category::Infra, 0.95, get_headline(self.error))
                    .with_fix("Set the variable in the environment or in .env."),
            ),
            Symptom::Malformed => self.diagnose_node_error(),
            _ => None,
        }
    }

    fn diagnose_request(&self, is_cause: impl Fn(&RequestFailure) -> bool) -> Option<Diagnosis> {
        let also_passed = self.case.also_passed;
        // A single slow response is a typical cause of flakiness.
        let mut failures = self.traffic.failures.iter();
        let failure = failures
            .find(|it| is_cause(it) && !(also_passed && it.kind == RequestFailureKind::TimedOut))?;
        let is_unreachable = failure.kind == RequestFailureKind::Unreachable;
        let category = if is_unreachable { Category::Infra } else { Category::Backend };
        let confidence = match failure.link {
            Link::SamePage => 0.6,
            _ if self.alignment.is_none() => 0.7,
            _ if failure.kind <= RequestFailureKind::Failed => 0.95,
            _ => 0.85,
        };
        Some(
            Diagnosis::new(category, confidence, &failure.cause)
                .with_evidence(failure.details.clone())
                .with_evidence(also_passed.then(|| INTERMITTENT.into())),
        )
    }

    /// An error with no other link counts only if the page lacks the target, or most of its content.
    fn diagnose_incomplete_page(&self) -> Option<Diagnosis> {
        let is_incomplete = match &self.pages {
            Some(pages) => match self.symptom {
                Symptom::Missing => pages.counterpart.is_none() && !pages.has_baseline_content(),
                _ => !pages.is_redesigned(),
            },
            None => self.alignment.is_none(),
        };
        let diagnose_error =
            || self.alignment.and_then(|_| self.diagnose_page_error(Link::SamePage));
        let is_read = |failure: &RequestFailure| failure.cause.starts_with("GET ");
        is_incomplete.then(|| self.diagnose_request(is_read).or_else(diagnose_error))?
    }

    fn compare_responses(&self) -> Option<ResponseComparison<'_>> {
        let alignment = self.alignment?;
        let (failing, digest) = (alignment.failing, &alignment.baseline.digest);
        Some(ResponseComparison { failing, digest, step_index: alignment.find_index(failing.step) })
    }

    fn diagnose_changed_response<'c>(
        &'c self,
        find_change: impl Fn(&ResponseComparison<'c>) -> Option<String>,
    ) -> Option<Diagnosis> {
        let counterpart = self.pages.as_ref().and_then(|pages| pages.counterpart);
        let is_displayed = self.symptom != Symptom::WrongValue
            && counterpart.is_some_and(|it| it.similarity == Similarity::SameLabel);
        let cause = find_change(&self.compare_responses().filter(|_| !is_displayed)?)?;
        Some(
            Diagnosis::new(Category::Backend, 0.85, cause)
                .with_evidence([describe_mismatch(self.error)]),
        )
    }

    fn diagnose_test_edit(&self, call: &Call, is_step_edited: bool) -> Option<Diagnosis> {
        let has_page_error = self.traffic.page_errors.iter().any(|it| it.link == Link::Direct);
        if has_page_error || (!is_step_edited && self.has_renamed_target()) {
            return None;
        }
        let line =
            call.stack.first().map(|(_, line)| format!(" at line {line}")).unwrap_or_default();
        let cause =
            format!("{} was edited since it passed, and differs{line}", self.case.test.file);
        let diagnosis = Diagnosis::new(Category::TestAuthoring, 0.8, cause)
            .with_evidence([describe_mismatch(self.error)]);
        Some(diagnosis.with_fix("Check the edit. If it is right, the app does not do this yet."))
    }

    fn diagnose_page_error(&self, link: Link) -> Option<Diagnosis> {
        let error = self.traffic.page_errors.iter().find(|error| error.link == link)?;
        let is_undefined =
            ["not defined", "find variable"].iter().any(|it| error.cause.contains(it));
        let third_party_failure =
            self.traffic.third_party_failures.first().filter(|_| is_undefined);
        let lost_field =
            self.compare_responses().and_then(|it| it.find_lost_field_before(error.time));
        Some(match (third_party_failure, lost_field) {
            (Some(cause), _) => Diagnosis::new(Category::Infra, 0.7, cause),
            (None, Some(cause)) if !is_undefined => Diagnosis::new(Category::Backend, 0.75, cause),
            _ if self.alignment.is_none() => Diagnosis::new(Category::RealBug, 0.6, &error.cause),
            _ => {
                let confidence = if link == Link::Direct { 0.9 } else { 0.7 };
                Diagnosis::new(Category::RealBug, confidence, &error.cause)
                    .with_evidence(["the last passing run did not throw this".to_owned()])
            }
        })
    }

    /// The locator finds an element that is covered, or that does not support the action. No baseline is needed.
    fn diagnose_unusable_element(&self) -> Option<Diagnosis> {
        let target = match &self.pages {
            Some(pages) => pages.describe_target(),
            None => extract_locator(self.error)?.to_owned(),
        };
        if self.symptom == Symptom::WrongWidget {
            let method = &self.failing?.step?.method;
            let cause = format!("{target} is now a widget that `{method}` cannot use");
            return self.alignment.map(|_| Diagnosis::new(Category::FlowChange, 0.8, cause));
        }
        let covering = flow::find_covering_element(self.page?, self.error)?;
        let cause = format!("{} covers {target}", describe_element(covering));
        let field = self.pages.as_ref().and_then(|pages| pages.counterpart).map(|it| it.element);
        // A styled checkbox or select hides its input behind its own label.
        let is_own_part = field.is_some_and(|field| {
            field.tag() == "input"
                && field.ancestors().take(3).any(|it| it.tag() != "body" && it.contains(covering))
        });
        Some(match () {
            () if is_own_part => Diagnosis::new(Category::Frontend, 0.7, cause),
            () if self.alignment.is_none() && covering.is_dialog() => {
                Diagnosis::new(Category::Unknown, 0.0, cause)
            }
            () => Diagnosis::new(Category::RealBug, 0.75, cause),
        })
    }

    /// The response field that has the value which the test did not expect.
    fn describe_value_source(&self) -> Option<String> {
        let received = symptom::find_labeled_value(&self.error.message, "Received")
            .filter(|_| self.symptom == Symptom::WrongValue)?;
        self.compare_responses()?.find_value_source(received.trim_matches('"'))
    }

    fn diagnose_wrong_value(&self) -> Diagnosis {
        let cause = describe_mismatch(self.error);
        let get_value = |label| symptom::find_labeled_value(&self.error.message, label);
        let (expected, received) =
            get_value("Expected").zip(get_value("Received")).unwrap_or_default();
        let [masked_expected, masked_received] = [expected, received].map(mask_volatile_text);
        let is_text_check = self.error.message.contains("Text(") && self.alignment.is_some();
        // A date alone may be a wrong value, whereas a time of day is rarely fixed.
        if expected.contains(':') && expected != received && masked_expected == masked_received {
            return Diagnosis::new(Category::TestAuthoring, 0.6, cause)
                .with_fix("The values differ only in a time. Match it with a pattern, or set the clock with `page.clock`.");
        }
        let get_letters = |text: &str| {
            String::from_iter(text.chars().filter(|c| c.is_alphanumeric())).to_lowercase()
        };
        if is_text_check
            && expected != received
            && expected.contains(char::is_alphabetic)
            && !expected.contains(|c: char| c.is_numeric())
            && get_letters(expected) == get_letters(received)
        {
            return Diagnosis::new(Category::Frontend, 0.7, cause).with_fix(
                "The texts differ only in case or punctuation. Update the expected text.",
            );
        }
        let confidence = if self.alignment.is_some() { 0.85 } else { 0.6 };
        Diagnosis::new(Category::RealBug, confidence, cause)
            .with_evidence(self.describe_value_source())
    }

    /// Without a baseline, the one control that has the words of the locator.
    fn diagnose_near_match(&self) -> Option<Diagnosis> {
        let step = self.failing?.step.filter(|step| is_action(&step.method))?;
        let (locator, page) = (parse_locator(self.error)?, self.page?);
        let calls = locator.to_calls();
        let [call] = &calls[..] else { return None };
        let ranking =
            LocatorHint::from_call(call, &step.method)?
                .rank_candidates(page, Usage::Act, |it| !it.is_hidden());
        let control = ranking.ranked[ranking.selection.ok()?.0].element;
        let cause = format!(
            "{} finds nothing, and the page has {}",
            locator.source(),
            describe_element(control)
        );
        resolve_calls(page, &calls)?
            .is_empty()
            .then(|| Diagnosis::new(Category::Frontend, 0.6, cause))
    }

    fn diagnose_flakiness(&self) -> Option<Diagnosis> {
        if !self.case.also_passed {
            return None;
        }
        if let Some(source) = self.describe_value_source() {
            let evidence = [source, INTERMITTENT.into()];
            return Some(
                Diagnosis::new(Category::RealBug, 0.7, describe_mismatch(self.error))
                    .with_evidence(evidence),
            );
        }
        let app_error = self
            .diagnose_changed_response(ResponseComparison::find_lost_field)
            .or_else(|| self.diagnose_incomplete_page())
            .or_else(|| self.pages.as_ref()?.diagnose_error_message());
        if app_error.is_some() {
            return app_error;
        }
        let cause = format!("“{}” both failed and passed on the same code", self.case.test.title);
        // With no trace of the failed attempt, an app error cannot be ruled out.
        let is_trace_missing = self.failing.is_none()
            && (self.case.test.find_attachment("trace").is_some()
                || !self.case.trace_errors.is_empty());
        let (category, confidence) =
            if is_trace_missing { (Category::Unknown, 0.0) } else { (Category::Flaky, 0.85) };
        Some(
            Diagnosis::new(category, confidence, cause)
                .with_evidence([describe_mismatch(self.error)]),
        )
    }

    fn diagnose_snapshot_mismatch(&self) -> Option<Diagnosis> {
        let cause = format!("a snapshot of {} does not match", self.case.test.file);
        (self.symptom == Symptom::Snapshot).then(|| {
            Diagnosis::new(Category::Snapshot, 0.9, cause).with_evidence([get_headline(self.error)])
        })
    }

    fn diagnose_by_symptom(&self) -> Option<Diagnosis> {
        match self.symptom {
            // The trace that cannot be read may contain the real cause.
            _ if self.failing.is_none() && !self.case.trace_errors.is_empty() => None,
            Symptom::WrongValue | Symptom::WrongUrl => Some(self.diagnose_wrong_value()),
            Symptom::Missing if self.alignment.is_none() => self.diagnose_near_match(),
            Symptom::Ambiguous => {
                let cause = format!("{} matches several elements", extract_locator(self.error)?);
                Some(
                    Diagnosis::new(Category::Unknown, 0.0, cause)
                        .with_fix("If they all belong on the page, narrow the locator to one."),
                )
            }
            Symptom::Thrown => self.diagnose_node_error(),
            _ => None,
        }
    }

    /// Attributes the failure to the code that threw: test code, or app code that the test imports.
    fn diagnose_node_error(&self) -> Option<Diagnosis> {
        let (file, head) =
            (self.error.file.as_deref().unwrap_or(&self.case.test.file), get_headline(self.error));
        let cause = format!(
            "{file}{} threw “{head}”",
            self.error.line.map(|line| format!(":{line}")).unwrap_or_default()
        );
        let is_coding_error = self.symptom == Symptom::Malformed
            || head.starts_with("ReferenceError")
            || head.ends_with("is not a function");
        match file == self.case.test.file || is_test_code(file) {
            true => is_coding_error.then(|| Diagnosis::new(Category::TestAuthoring, 0.85, cause)),
            false if self.failing.is_some() => None,
            false => Some(Diagnosis::new(Category::RealBug, 0.85, cause)),
        }
    }
}
