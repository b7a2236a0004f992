//! Changes of flow: a step to insert, to drop or to perform in another way. Each one is a proposal.

mod defaults;
mod dialog;
mod dropping;
mod keyboard;
mod reveal;
mod widget;

use std::io;
use std::sync::Arc;

use e2e_page::Element;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::{Confidence, Usage};
use e2e_page::request::Substitution;
use oxc_span::Span;

use super::ExecutedStep;
use super::chain::LocatorChain;
use super::step::{Progress, StepContext, return_on_progress};
use super::step_snapshot::StepSnapshot;
use super::wire::Step;
use crate::guard::GuardedStep;
use crate::source::SourceFile;
use crate::source::patch::{Change, Edit, format_calls, format_string};
use crate::source::template::insert_placeholders;
use crate::suggestion::FailureKind;

const MAX_INSERTED_STEPS: usize = 3;

/// An action that the test lacks.
#[derive(Clone)]
struct NewStep {
    locator: Vec<LocatorCall>,
    method: &'static str,
    element: String,
    substitution: Substitution,
}

/// The statement beside which a step is written.
struct Site {
    file: Arc<SourceFile>,
    statement: Span,
    /// The expression for the page.
    page: String,
}

impl Site {
    /// `code` as a statement in the style of this one.
    fn format_statement(&self, code: &str) -> String {
        format!(
            "{code}{}",
            if self.file.get_text(self.statement).ends_with(';') { ";" } else { "" }
        )
    }

    fn quote_string(&self, text: &str) -> String {
        format_string(&self.file, self.statement, text, &[])
    }

    fn insert_before(&self, code: &str) -> Change {
        Change::new(
            &self.file,
            Span::empty(self.statement.start),
            Edit::InsertBefore(self.format_statement(code)),
        )
    }

    fn insert_after(&self, code: &str) -> Change {
        Change::new(
            &self.file,
            Span::empty(self.statement.end),
            Edit::InsertAfter(self.format_statement(code)),
        )
    }
}

impl StepContext<'_> {
    /// Tries each way past a broken step, from the best evidence to the weakest.
    pub fn recover_step(
        &mut self,
        snapshot: &StepSnapshot,
        is_covered: bool,
    ) -> io::Result<Progress> {
        if is_covered {
            return self.pass_new_dialog(snapshot, true);
        }
        return_on_progress!(self.substitute_element(snapshot, Confidence::Identified));
        // A page that failed to load is no evidence of a change.
        if self.target.is_none()
            || self.is_unwritable
            || snapshot.find_new_app_error(self.baseline).is_some()
        {
            return Ok(Progress::None);
        }
        let is_unfinished = self.lock_findings().guard.find_unfinished_action().is_some();
        // The check's element is there, so only an action that has not taken effect can explain its value.
        let is_present = snapshot.single_match().is_some_and(Element::is_visible);
        // After a guess, only a dialog is a likely way on. Anything else is a second guess.
        let has_dialog = snapshot.list_visible_elements().any(Element::is_dialog);
        if (is_unfinished || is_present) && (has_dialog || !self.follows_guess()) {
            return_on_progress!(self.pass_new_dialog(snapshot, false));
        }
        return_on_progress!(self.commit_with_blur(snapshot));
        if is_present {
            return self.submit_with_enter(snapshot);
        }
        if self.follows_guess() && self.inserted_step_count == 0 {
            return self.substitute_element(snapshot, Confidence::Plausible);
        }
        return_on_progress!(self.select_native_option(snapshot));
        return_on_progress!(self.reveal_target(snapshot, true));
        return_on_progress!(self.drop_step(snapshot, false));
        return_on_progress!(self.substitute_element(snapshot, Confidence::Plausible));
        return_on_progress!(self.substitute_for_later_action(snapshot));
        return_on_progress!(self.drop_step(snapshot, true));
        return_on_progress!(self.try_likely_guess(snapshot));
        return_on_progress!(self.submit_with_enter(snapshot));
        return_on_progress!(self.reveal_target(snapshot, false));
        // The trials may have changed the page.
        let snapshot = &self.capture_snapshot(&Default::default())?;
        let has_dialog = snapshot.list_visible_elements().any(Element::is_dialog);
        let was_in_dialog =
            self.target.as_ref().is_some_and(|it| it.element.ancestors().any(Element::is_dialog));
        let tries_dialog_first = has_dialog && !was_in_dialog;
        if tries_dialog_first {
            return_on_progress!(self.pass_new_dialog(snapshot, false));
        }
        return_on_progress!(self.pass_wizard_page(snapshot, true));
        if self.step.usage() == Usage::Act {
            return_on_progress!(self.substitute_element(snapshot, Confidence::Contradicted));
        }
        if has_dialog && !tries_dialog_first {
            return_on_progress!(self.pass_new_dialog(snapshot, false));
        }
        self.pass_wizard_page(snapshot, false)
    }

    fn build_new_step(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
        method: &'static str,
    ) -> io::Result<Option<NewStep>> {
        let locator = self
            .generate_locator(snapshot, element)?
            .filter(|_| self.inserted_step_count < MAX_INSERTED_STEPS);
        let (description, substitution) = (
            element.fingerprint().describe(),
            Substitution {
                is_choice: element.role() == Some("option") || !matches!(method, "click" | "hover"),
                ..Substitution::new(true, element.dom())
            },
        );
        Ok(locator.map(|locator| NewStep { locator, method, element: description, substitution }))
    }

    /// The innermost statement of `step` that serves its element alone.
    fn find_site(&self, step: &Step, is_parameterized: bool) -> Option<Site> {
        let is_generic = !is_parameterized
            && LocatorChain::from_step(self.probe.sources, step, &[]).is_generic();
        let sites = step.stack.iter().map(|location| {
            let file = self.probe.sources.get_file_at(location)?;
            let statement = file.find_direct_statement(Span::empty(file.find_offset(location)?))?;
            let from_locator = || {
                let call = file.find_call_at(location, |call| {
                    call.method == step.method || call.is_matcher()
                })?;
                Some(format!(
                    "{}.page()",
                    file.get_text(
                        call.subject.filter(|_| call.is_matcher()).unwrap_or(call.receiver)
                    )
                ))
            };
            let page =
                file.find_page_expression(statement).map(str::to_owned).or_else(from_locator)?;
            (!file.get_text(statement).starts_with("return")).then_some(Site {
                file,
                statement,
                page,
            })
        });
        let mut sites = Vec::from_iter(sites);
        sites.rotate_left(usize::from(is_generic).min(step.stack.len()));
        sites.into_iter().flatten().next()
    }

    /// Whether the statement of `site` is the step and nothing else, directly or through a helper of one statement.
    fn is_whole_statement(&self, site: &Site) -> bool {
        let Some((file, call)) = &self.call_site else { return false };
        let code = site.file.get_text(site.statement).trim_end_matches(';').strip_prefix("await ");
        let is_caller = self
            .step
            .stack
            .get(1)
            .is_some_and(|it| site.file.find_statement_at(it) == Some(site.statement));
        code == Some(file.get_text(call.receiver.merge(call.span)))
            || (code.is_some() && is_caller && file.is_only_statement(call.span))
    }

    /// The site for `new_step` beside `anchor`, and its code with the arguments `arguments`.
    fn write_step(
        &self,
        anchor: &Step,
        new_step: &NewStep,
        arguments: &str,
    ) -> Option<(Site, String)> {
        let calls = self.chain.list_plan_calls(&self.step.build_frame_plan(&new_step.locator));
        let chain = LocatorChain::from_step(self.probe.sources, anchor, &[]);
        let list_bindings = |site: &Site| chain.list_bindings(&site.file, site.statement);
        let inner = self.find_site(anchor, true)?;
        let is_parameterized = insert_placeholders(&calls, &list_bindings(&inner)).0 != calls;
        let site = self.find_site(anchor, is_parameterized)?;
        let bindings = list_bindings(&site);
        let locator = format_calls(
            &site.file,
            site.statement,
            &insert_placeholders(&calls, &bindings).0,
            &bindings,
        );
        let code = format!("await {}.{locator}.{}({arguments})", site.page, new_step.method);
        Some((site, code))
    }

    /// Records that `new_step` runs before the baseline step `baseline_index`, and tells the guard.
    fn record_new_step(
        &mut self,
        new_step: &NewStep,
        change: Change,
        reason: String,
        baseline_index: Option<usize>,
    ) -> io::Result<()> {
        let plan = self.step.build_frame_plan(&new_step.locator);
        let selector = self.connection.resolve_locator(&plan)?.unwrap_or_default().selector;
        let substitution = new_step.substitution.clone();
        let guarded = GuardedStep {
            baseline_index,
            is_action: true,
            is_inserted: true,
            substitution: Some(substitution.clone()),
            ..GuardedStep::default()
        };
        let mut findings = self.lock_findings();
        findings.guard.begin_step(self.step, &guarded);
        findings.executed_steps.push(ExecutedStep {
            selector,
            guarded,
            url: self.step.url.clone(),
            ..ExecutedStep::default()
        });
        let (failure, element) = (FailureKind::ElementNotInteractable, new_step.element.clone());
        findings.add_changes([Change { failure, reason, element, substitution, ..change }]);
        self.inserted_step_count += 1;
        Ok(())
    }

    /// Whether another element, such as a dialog's backdrop, would receive the pointer.
    fn is_step_covered(&mut self, new_step: &NewStep) -> io::Result<bool> {
        let resolved =
            self.connection.resolve_locator(&self.step.build_frame_plan(&new_step.locator))?;
        Ok(resolved.is_none_or(|it| it.cover_index.is_some()))
    }

    fn perform_step(&mut self, new_step: &NewStep) -> io::Result<bool> {
        let plan = self.step.build_frame_plan(&new_step.locator);
        self.connection.perform_action(&plan, new_step.method, serde_json::json!([]))
    }
}
