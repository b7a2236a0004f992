//! Finds the smallest edit that makes a step's locator match a given element.

use std::io;
use std::ops::Range;

use e2e_page::Element;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::locator::variants::{list_variants, preserves_conditions};
use e2e_page::locator::{
    Candidate, LocatorKind, LocatorOptions, ScopeKind, list_candidates, list_scopes, resolve_calls,
    sort_by_style,
};
use e2e_page::matcher::words::{compute_overlap, extract_words};
use e2e_page::matcher::{Usage, resolve_control};
use serde_json::json;

use super::chain::Rewrite;
use super::plural::has_same_items;
use super::step::StepContext;
use super::step_snapshot::StepSnapshot;
use super::wire::PlanPart;
use crate::source::patch::Change;

const MAX_TRIED_LOCATORS: usize = 80;
const MAX_CANDIDATES_PER_SCOPE: usize = 5;
const MAX_SCOPE_ANCESTORS: usize = 6;
/// A position among more elements than this is not stable.
const MAX_POSITIONAL_MATCHES: usize = 8;

/// What the new locator must match.
pub(super) struct LocatorGoal<'s, 't> {
    pub element: Element<'s>,
    /// For a list, its items in the baseline. `element` is then the first.
    pub items: Vec<Element<'t>>,
    /// A check's locator may get another text.
    pub allows_new_text: bool,
}

impl<'s> LocatorGoal<'s, '_> {
    pub fn new(element: Element<'s>) -> Self {
        Self { element, items: Vec::new(), allows_new_text: false }
    }
}

type Edits = Vec<(Rewrite, Change)>;

struct LocatorSearch<'c, 's, 't> {
    context: &'c mut StepContext<'t>,
    snapshot: &'s StepSnapshot,
    goal: &'c LocatorGoal<'s, 't>,
    /// Each query with the filters and positions that follow it.
    segments: Vec<Range<usize>>,
    /// The locator with the fewest matches that include the element, made unique by a position.
    positional: Option<(usize, Edits)>,
}

/// A nested locator cannot be sent to the hook.
fn is_flat(calls: &[LocatorCall]) -> bool {
    calls.iter().all(|call| call.args.iter().all(|argument| argument.get("has").is_none()))
}

fn build_position_call(index: usize) -> LocatorCall {
    let (method, args) = if index == 0 { ("first", vec![]) } else { ("nth", vec![json!(index)]) };
    LocatorCall { method: method.into(), args }
}

impl<'t> StepContext<'t> {
    /// Edits the step's locator to reach `goal`, and lets `annotate` describe each change. False if no edit does.
    pub fn apply_locator<'s>(
        &mut self,
        snapshot: &'s StepSnapshot,
        goal: &LocatorGoal<'s, 't>,
        annotate: impl Fn(&mut Change),
    ) -> io::Result<bool> {
        let links = &self.step.links;
        let starts =
            (self.step.count_frame_links()..links.len()).filter(|it| links[*it].call.is_query());
        let starts = Vec::from_iter(starts.chain([links.len()]));
        let segments = starts.array_windows().map(|[start, end]| *start..*end).collect();
        let mut search =
            LocatorSearch { context: self, snapshot, goal, segments, positional: None };
        let Some(edits) = search.find_edits(&[])?.or(search.positional.map(|it| it.1)) else {
            return Ok(false);
        };
        let (rewrites, mut changes): (Vec<_>, Vec<_>) = edits.into_iter().unzip();
        changes.iter_mut().for_each(annotate);
        self.set_changes([self.changes.clone(), changes].concat(), rewrites).map(|()| true)
    }

    pub fn set_changes(&mut self, changes: Vec<Change>, rewrites: Vec<Rewrite>) -> io::Result<()> {
        ((self.plan, self.changes), self.rewrites) = (self.chain.build_plan(&changes), rewrites);
        self.selector = self.connection.resolve_locator(&self.plan)?.unwrap_or_default().selector;
        Ok(())
    }

    /// A new locator that matches only `element`, in the step's frame.
    pub fn generate_locator(
        &mut self,
        snapshot: &StepSnapshot,
        element: Element,
    ) -> io::Result<Option<Vec<LocatorCall>>> {
        let known_texts = self.lock_findings().input_values.clone();
        let options = LocatorOptions { known_texts: &known_texts, ..LocatorOptions::default() };
        let mut positional = None;
        for calls in list_candidates(element, &options)
            .iter()
            .map(Candidate::to_calls)
            .filter(|it| is_flat(it))
            .take(MAX_TRIED_LOCATORS / 2)
        {
            let found = self.resolve_plan(snapshot, &self.step.build_frame_plan(&calls))?;
            match found.iter().position(|it| *it == element) {
                Some(_) if found.len() == 1 => return Ok(Some(calls)),
                Some(index) if found.len() <= MAX_POSITIONAL_MATCHES && positional.is_none() => {
                    positional = Some([calls, vec![build_position_call(index)]].concat());
                }
                _ => {}
            }
        }
        Ok(positional)
    }
}

impl<'s> LocatorSearch<'_, 's, '_> {
    fn build_plan(&self, edits: &[(Rewrite, Change)], link_count: usize) -> Vec<PlanPart> {
        let changes = self.context.changes.iter().chain(edits.iter().map(|it| &it.1));
        self.context.chain.build_prefix_plan(&Vec::from_iter(changes.cloned()), link_count).0
    }

    fn resolve_prefix(
        &mut self,
        edits: &[(Rewrite, Change)],
        link_count: usize,
    ) -> io::Result<Vec<Element<'s>>> {
        let plan = self.build_plan(edits, link_count);
        self.context.resolve_plan(self.snapshot, &plan)
    }

    fn is_in_prefix(&mut self, edits: &[(Rewrite, Change)], link_count: usize) -> io::Result<bool> {
        let element = self.goal.element;
        Ok(self
            .resolve_prefix(edits, link_count)?
            .iter()
            .any(|it| *it != element && it.contains(element)))
    }

    /// Repairs the first broken segment, and then any later one.
    fn find_edits(&mut self, edits: &[(Rewrite, Change)]) -> io::Result<Option<Edits>> {
        let Some((last, scopes)) =
            self.segments.split_last().map(|it| (it.0.clone(), it.1.to_vec()))
        else {
            return Ok(None);
        };
        let mut broken = None;
        for scope in scopes {
            if !self.is_in_prefix(edits, scope.end)? {
                broken = Some(scope);
                break;
            }
        }
        let rewrites = match &broken {
            // With no baseline, only the scope says which record the element belongs to.
            Some(_) if self.context.target.is_none() => return Ok(None),
            Some(scope) => self.list_scope_rewrites(edits, scope, &last)?,
            None => self.list_element_rewrites(&last),
        };
        let at_step = if edits.is_empty() { self.list_step_rewrites() } else { Vec::new() };
        let mut recursion_count = 0;
        // Most rewrites cannot be written, and those cost nothing.
        let list_writable = |rewrites: Vec<Rewrite>| {
            let flat = rewrites.into_iter().filter(|it| is_flat(&it.calls));
            Vec::from_iter(flat.filter_map(|it| self.add_edit(edits, it)).take(MAX_TRIED_LOCATORS))
        };
        for extended in [list_writable(rewrites), list_writable(at_step)].concat() {
            let links = &extended[edits.len()].0.links;
            let is_scope_edit = !links.is_empty() && links.end <= last.start;
            if self.is_solution(&extended)? {
                return Ok(Some(extended));
            }
            if let Some(scope) = broken.as_ref().filter(|_| is_scope_edit && recursion_count < 2)
                && self.is_in_prefix(&extended, scope.end)?
                // A scope that selects several records is not the old one.
                && self.resolve_prefix(&extended, scope.end)?.len() == 1
            {
                recursion_count += 1;
                if let Some(solution) = self.find_edits(&extended)? {
                    return Ok(Some(solution));
                }
            }
        }
        Ok(None)
    }

    fn add_edit(&self, edits: &[(Rewrite, Change)], rewrite: Rewrite) -> Option<Edits> {
        let context = &self.context;
        let change = context
            .chain
            .build_change(&rewrite)
            .filter(|it| it.from != it.to && self.preserves_assertion(&rewrite))?;
        let findings = context.lock_findings();
        let known =
            findings.changes.iter().chain(&context.probe.known_changes).chain(&context.changes);
        let is_free = !known.chain(edits.iter().map(|it| &it.1)).any(|it| it.has_overlap(&change));
        is_free.then(|| edits.iter().cloned().chain([(rewrite, change)]).collect())
    }

    fn is_solution(&mut self, edits: &Edits) -> io::Result<bool> {
        let (step, goal) = (self.context.step, self.goal);
        let found = self.resolve_prefix(edits, step.links.len())?;
        let is_goal =
            |it: &Element| [*it, resolve_control(*it, step.usage())].contains(&goal.element);
        if !goal.items.is_empty() {
            return Ok(found.first().is_some_and(is_goal) && has_same_items(&goal.items, &found));
        }
        let Some(index) = found.iter().position(is_goal) else { return Ok(false) };
        let is_fewest =
            found.len() < self.positional.as_ref().map_or(MAX_POSITIONAL_MATCHES + 1, |it| it.0);
        let has_record = self.context.target.as_ref().is_none_or(|target| !target.keys.is_empty());
        if found.len() > 1 && is_fewest && !has_record {
            let (earlier, (mut rewrite, _)) =
                (&edits[..edits.len() - 1], edits[edits.len() - 1].clone());
            rewrite.calls.push(build_position_call(index));
            let is_last = rewrite.links.is_empty() || rewrite.links.end == step.links.len();
            self.positional = self
                .add_edit(earlier, rewrite)
                .filter(|_| is_last)
                .map(|it| (found.len(), it))
                .or(self.positional.take());
        }
        Ok(found.len() == 1)
    }

    fn list_generated(&self, element: Element, old: &[LocatorCall]) -> Vec<Candidate> {
        let step = self.context.step;
        let has_text = old.iter().any(|call| call.text().is_some());
        let is_positional =
            old.iter().any(|call| matches!(call.method.as_str(), "first" | "last" | "nth"));
        // A check that finds its element by the text that it expects would assert less.
        let asserts_content = step.usage() == Usage::ReadText
            || !self.goal.items.is_empty()
            || (is_positional && step.usage() != Usage::Act);
        let known_texts = self.context.lock_findings().input_values.clone();
        let options = LocatorOptions {
            excludes_own_text: !has_text && (asserts_content || element != self.goal.element),
            known_texts: &known_texts,
            ..LocatorOptions::default()
        };
        let mut candidates = list_candidates(element, &options);
        candidates.retain(|it| {
            !(asserts_content
                && !has_text
                && self.goal.items.len() > 1
                && it.scope == Some(ScopeKind::Row))
        });
        candidates
            .retain(|it| it.kind != LocatorKind::Tag || !matches!(element.tag(), "div" | "span"));
        if !old.iter().rfind(|call| call.is_query()).is_some_and(|call| call.method == "locator") {
            sort_by_style(&mut candidates, old);
        }
        candidates
    }

    fn list_element_rewrites(&self, last: &Range<usize>) -> Vec<Rewrite> {
        let (calls, element) = (self.context.step.list_calls(), self.goal.element);
        let (query, first) = (last.start..last.start + 1, self.segments[0].start);
        let variants = list_variants(&calls[last.start], element, self.context.get_baseline_page());
        // A rewritten CSS selector keeps a check's conditions, but an action is better served by a role or a label.
        let is_css =
            calls[last.start].method == "locator" && self.context.step.usage() == Usage::Act;
        let variants = variants
            .into_iter()
            .map(|calls| (if is_css { 2 } else { 0 }, Rewrite { links: query.clone(), calls }));
        let mut ranked = Vec::from_iter(variants);
        for candidate in self.list_generated(element, &calls[last.clone()]) {
            let rank = if candidate.is_descriptive() { 1 } else { 3 };
            let mut ranges = vec![last.clone(), query.clone()];
            if self.context.step.usage() != Usage::Act {
                ranges.reverse();
            }
            ranges.extend(
                (candidate.scope.is_some() && self.context.target.is_some())
                    .then_some(first..last.end),
            );
            ranges.dedup();
            ranked.extend(
                ranges
                    .into_iter()
                    .map(|links| (rank, Rewrite { links, calls: candidate.to_calls() })),
            );
        }
        // The old call may only need a scope, or a position, to be unique again.
        let options = LocatorOptions::default();
        let scopes = list_scopes(element, &options).into_iter().map(|it| (it.scope, it.to_calls()));
        for (kind, scope) in scopes.chain([(None, Vec::new())]) {
            let calls = [&scope[..], &calls[query.clone()]].concat();
            ranked.push((
                if kind == Some(ScopeKind::Class) { 3 } else { 1 },
                Rewrite { links: query.clone(), calls },
            ));
        }
        ranked.sort_by_key(|it| it.0);
        ranked.into_iter().map(|it| it.1).collect()
    }

    /// For a locator that a shared helper or a shared scope builds. Its statement must serve no other element.
    fn list_step_rewrites(&self) -> Vec<Rewrite> {
        let (Some(baseline), Some(step)) = (self.context.baseline, self.context.baseline_step())
        else {
            return Vec::new();
        };
        let is_shared = baseline.steps.iter().any(|it| {
            it.location == step.location && it.method == step.method && it.selector != step.selector
        });
        let candidates =
            self.list_generated(self.goal.element, &self.context.step.list_calls()).into_iter();
        candidates.filter(|_| !is_shared).map(|it| Rewrite::at_step(it.to_calls())).collect()
    }

    fn list_scope_rewrites(
        &mut self,
        edits: &[(Rewrite, Change)],
        scope: &Range<usize>,
        last: &Range<usize>,
    ) -> io::Result<Vec<Rewrite>> {
        let (step, element) = (self.context.step, self.goal.element);
        let calls = step.list_calls();
        let (query, rest) = (scope.start..scope.start + 1, scope.start..last.end);
        let is_stale = self.resolve_prefix(edits, query.end)?.is_empty();
        let is_filtered_out = self.is_in_prefix(edits, query.end)?;
        if is_filtered_out && step.usage() != Usage::Act {
            // The row's position or text is what the check asserts.
            return Ok(Vec::new());
        }
        let has_text = calls[scope.start].args.get(1).and_then(|options| options.get("hasText"));
        let text_filter = has_text.map(|text| LocatorCall {
            method: "filter".into(),
            args: vec![json!({ "hasText": text })],
        });
        let is_row = calls[scope.start].text().is_some();
        let mut ranked = Vec::new();
        if is_stale || !is_filtered_out && self.resolve_prefix(edits, scope.end)?.is_empty() {
            for ancestor in self.list_scope_ancestors(&calls[step.count_frame_links()..query.end]) {
                let variants =
                    list_variants(&calls[scope.start], ancestor, self.context.get_baseline_page());
                ranked.extend(
                    variants.into_iter().map(|calls| (-1, Rewrite { links: query.clone(), calls })),
                );
                for candidate in self
                    .list_generated(ancestor, &calls[query.clone()])
                    .iter()
                    .filter(|it| it.scope.is_none() || (is_row && it.kind == LocatorKind::Text))
                    .take(MAX_CANDIDATES_PER_SCOPE)
                {
                    let rank = if candidate.is_descriptive() || candidate.kind == LocatorKind::Role
                    {
                        0
                    } else {
                        3
                    };
                    let mut new_calls = candidate.to_calls();
                    new_calls.extend(
                        text_filter
                            .clone()
                            .filter(|_| new_calls.iter().all(|it| it.text().is_none())),
                    );
                    ranked.push((rank, Rewrite { links: query.clone(), calls: new_calls }));
                }
            }
        }
        let has_key =
            calls[scope.clone()].iter().any(|call| call.text().is_some() || !call.is_query());
        if !has_key {
            ranked.push((2, Rewrite { links: rest.clone(), calls: calls[scope.end..].to_vec() }));
        }
        let first = self.segments[0].start;
        let mut candidates = self.list_generated(element, &calls[first..]);
        candidates.sort_by_key(|it| has_key && it.scope != Some(ScopeKind::Row));
        for candidate in candidates {
            let (rank, calls) =
                (if candidate.is_descriptive() { 2 } else { 4 }, candidate.to_calls());
            let ranges = [rest.clone(), first..last.end]
                .into_iter()
                .take(1 + usize::from(first < rest.start));
            ranked.extend(ranges.map(|links| (rank, Rewrite { links, calls: calls.clone() })));
        }
        ranked.sort_by_key(|it| it.0);
        Ok(ranked.into_iter().map(|it| it.1).collect())
    }

    /// The ancestors of the element that are most like what the scope `calls` matched in the baseline.
    fn list_scope_ancestors(&self, calls: &[LocatorCall]) -> Vec<Element<'s>> {
        let old_scope = self.context.target.as_ref().and_then(|target| {
            let scopes = resolve_calls(target.element.dom(), calls)?;
            target
                .element
                .ancestors()
                .skip(1)
                .find(|it| scopes.contains(it))
                .map(Element::fingerprint)
        });
        let old_words = extract_words(
            &calls.last().map(|call| json!(call.args).to_string()).unwrap_or_default(),
        );
        let ancestors = self.goal.element.ancestors().skip(1).take_while(|it| it.tag() != "body");
        let mut scored = Vec::from_iter(ancestors.map(|ancestor| {
            let found = ancestor.fingerprint();
            let similarity = old_scope.as_ref().map_or(0.0, |old| old.compute_similarity(found));
            (similarity + compute_overlap(&old_words, &found.list_identifier_words()), ancestor)
        }));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().take(MAX_SCOPE_ANCESTORS).map(|it| it.1).collect()
    }

    /// Whether `rewrite` keeps the text, state and position conditions in a check's locator.
    fn preserves_assertion(&self, rewrite: &Rewrite) -> bool {
        let (step, goal) = (self.context.step, self.goal);
        if step.usage() == Usage::Act {
            return true;
        }
        let links = if rewrite.links.is_empty() {
            step.count_frame_links()..step.links.len()
        } else {
            rewrite.links.clone()
        };
        let old = &step.list_calls()[links];
        let target = self.context.target.as_ref();
        // A field's or a button's name only finds it, unless its presence is all that is checked.
        let is_name_free =
            !step.checks_presence() && step.usage() != Usage::ReadText && goal.element.is_control();
        let may_change_text = goal.allows_new_text || is_name_free;
        let before = target.filter(|_| step.checks_presence()).map(|it| it.element);
        preserves_conditions(old, &rewrite.calls, goal.element, before, may_change_text)
    }
}
