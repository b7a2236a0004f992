//! Maps a step's locator to its source, so that an edit of the one is an edit of the other.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use e2e_core::text::is_listed;
use e2e_page::locator::locator_call::LocatorCall;
use oxc_span::Span;

use super::wire::{PlanPart, Step};
use crate::source::patch::{Change, Edit};
use crate::source::template::{
    Binding, bind_arguments, fill_placeholders, insert_placeholders, map_arguments,
};
use crate::source::{Call, SourceFile, SourceLocation, Sources};

/// New calls for some links of a locator.
#[derive(Debug, Clone)]
pub struct Rewrite {
    pub links: Range<usize>,
    pub calls: Vec<LocatorCall>,
}

impl Rewrite {
    /// Replaces the whole locator at the step, and leaves its definition to its other users.
    pub fn at_step(calls: Vec<LocatorCall>) -> Self {
        Self { links: 0..0, calls }
    }
}

/// A string literal, and its value.
type Literal = (Arc<SourceFile>, Span, String);

struct LinkSource {
    call: Option<(Arc<SourceFile>, Call)>,
    /// `None` if the call as a whole cannot be replaced.
    bindings: Option<Vec<Binding>>,
    /// The literals that its arguments come from.
    literals: OnceCell<Vec<Literal>>,
}

pub struct LocatorChain<'s> {
    sources: &'s Sources,
    step: &'s Step,
    links: Vec<LinkSource>,
    /// The source call that runs the step.
    pub call_site: Option<(Arc<SourceFile>, Call)>,
    /// The texts that the test enters, which are data and never edited.
    input_values: Vec<String>,
}

fn replace_text(call: &LocatorCall, old: &str, new: &str) -> LocatorCall {
    let mut calls = map_arguments(std::slice::from_ref(call), |argument| {
        if let Some(text) = argument.as_str() {
            *argument = text.replacen(old, new, 1).into();
        }
    });
    calls.remove(0)
}

/// The text that turns `old_call` into `new_call` when it replaces `old`.
fn find_replacement(old_call: &LocatorCall, new_call: &LocatorCall, old: &str) -> Option<String> {
    let list_texts = |call: &LocatorCall| {
        let mut texts = Vec::new();
        map_arguments(std::slice::from_ref(call), |it| {
            texts.extend(it.as_str().map(str::to_owned))
        });
        texts
    };
    let mut pairs = list_texts(old_call).into_iter().zip(list_texts(new_call));
    let (before, after) = pairs.find(|(before, after)| before != after)?;
    let (prefix, suffix) = before.split_once(old)?;
    let new = after.strip_prefix(prefix)?.strip_suffix(suffix)?;
    (replace_text(old_call, old, new) == *new_call).then(|| new.to_owned())
}

impl<'s> LocatorChain<'s> {
    pub fn from_step(sources: &'s Sources, step: &'s Step, input_values: &[String]) -> Self {
        let links = step.links.iter().map(|link| {
            let method = if step.is_strict { &link.call.method } else { &step.method };
            let call = link.stack.first().and_then(|location| {
                let file = sources.get_file_at(location)?;
                let call = file.find_call_at(location, |call| call.method == *method)?.clone();
                Some((file, call))
            });
            let arguments = call.as_ref().and_then(|(_, call)| call.dynamic_arguments.as_ref());
            let bindings =
                arguments.filter(|_| step.is_strict).and_then(|it| bind_arguments(it, &link.call));
            LinkSource { call, bindings, literals: OnceCell::new() }
        });
        let call_site = step.stack.first().and_then(|location| {
            let file = sources.get_file_at(location)?;
            let is_step = |call: &Call| {
                call.method == step.method || (step.assertion().is_some() && call.is_matcher())
            };
            let call = file.find_call_at(location, is_step)?.clone();
            Some((file, call))
        });
        Self {
            sources,
            step,
            call_site,
            links: links.collect(),
            input_values: input_values.to_vec(),
        }
    }

    /// The bindings of the links that are written in `statement` of `file`.
    pub fn list_bindings(&self, file: &SourceFile, statement: Span) -> Vec<Binding> {
        let links = self.links.iter().filter(|link| {
            link.call
                .as_ref()
                .is_some_and(|it| it.0.path == file.path && statement.contains_inclusive(it.1.span))
        });
        links.flat_map(|link| link.bindings.clone().unwrap_or_default()).collect()
    }

    /// Whether any argument is computed at run time.
    pub fn is_dynamic(&self) -> bool {
        self.step.is_strict
            && self.links.iter().any(|link| !link.bindings.as_ref().is_some_and(Vec::is_empty))
    }

    /// Whether the element's name is a parameter, so that the step's statement serves many elements.
    pub fn is_generic(&self) -> bool {
        let last = (0..self.links.len()).rfind(|index| self.step.links[*index].call.is_query());
        last.is_some_and(|index| {
            let is_inline = |it: &Literal| {
                self.links[index]
                    .call
                    .as_ref()
                    .is_some_and(|call| call.1.span.contains_inclusive(it.1))
            };
            !self.links[index].bindings.as_ref().is_some_and(Vec::is_empty)
                && !self.get_literals(index).iter().any(|it| is_inline(it) && !self.step.is_strict)
        })
    }

    /// The literal that `value` comes from: in a statement of `stack`, or else the only one in the test's files.
    pub fn find_literal(&self, value: &str, stack: &[SourceLocation]) -> Option<Literal> {
        let to_literal = |(file, span)| (file, span, value.to_owned());
        let in_caller = stack.iter().find_map(|location| {
            let file = self.sources.get_file_at(location)?;
            let spans =
                Vec::from_iter(file.find_literals(value, file.find_statement_at(location)?));
            (spans.len() == 1).then(|| (file, spans[0]))
        });
        in_caller.map(to_literal).or_else(|| {
            // A runner may load a file that the test does not import.
            let roots = stack.iter().map(|location| &location.file).chain([&self.step.test.file]);
            let roots = roots.map(|path| self.sources.get_relative_path(path));
            let paths = std::collections::BTreeSet::from_iter(
                roots.flat_map(|it| self.sources.list_import_closure(&it)),
            );
            let mut found =
                paths.iter().filter_map(|path| self.sources.get(path)).flat_map(|file| {
                    let spans = Vec::from_iter(file.find_literals(value, Span::new(0, u32::MAX)));
                    spans.into_iter().map(move |span| (file.clone(), span))
                });
            found.next().filter(|_| found.next().is_none()).map(to_literal)
        })
    }

    fn get_literals(&self, index: usize) -> &[Literal] {
        let (link, source) = (&self.step.links[index], &self.links[index]);
        source.literals.get_or_init(|| {
            let mut values = Vec::new();
            match &source.bindings {
                Some(bindings) => values.extend(bindings.iter().map(|it| it.value.clone())),
                None => {
                    _ = map_arguments(std::slice::from_ref(&link.call), |it| {
                        values.push(it.clone())
                    })
                }
            }
            let stack = [&link.stack[..], &self.step.stack].concat();
            let texts = values.iter().filter_map(|value| value.as_str());
            let texts = texts
                .filter(|text| !text.is_empty() && !self.input_values.iter().any(|it| it == text));
            texts.filter_map(|text| self.find_literal(text, &stack)).collect()
        })
    }

    /// `None` if the source cannot be edited to give those calls.
    pub fn build_change(&self, rewrite: &Rewrite) -> Option<Change> {
        match rewrite.links.is_empty() {
            true => self.replace_locator(&rewrite.calls),
            false => self.replace_calls(rewrite).or_else(|| self.replace_literal(rewrite)),
        }
    }

    /// The expression that the step uses as its locator.
    fn get_locator_span(&self) -> Option<(&Arc<SourceFile>, Span)> {
        let (file, call) = self.call_site.as_ref().filter(|_| self.step.is_strict)?;
        Some((file, if call.is_matcher() { call.subject? } else { call.receiver }))
    }

    fn replace_locator(&self, calls: &[LocatorCall]) -> Option<Change> {
        let (file, span) = self.get_locator_span()?;
        // A value from elsewhere is a parameter, which a literal locator would ignore.
        let is_constant = self.links.iter().enumerate().all(|(index, link)| {
            let inline = self
                .get_literals(index)
                .iter()
                .filter(|it| it.0.path == file.path && span.contains_inclusive(it.1));
            link.bindings
                .as_ref()
                .is_some_and(|bindings| bindings.is_empty() || bindings.len() == inline.count())
        });
        let page = file.find_page_expression(file.find_statement(span)?).filter(|_| is_constant)?;
        let calls = self.list_plan_calls(&self.step.build_frame_plan(calls));
        Some(Change::new(file, span, Edit::Locator(page.into(), calls)))
    }

    fn replace_calls(&self, rewrite: &Rewrite) -> Option<Change> {
        let links = self.links.get(rewrite.links.clone())?;
        let calls = links.iter().map(|link| link.call.as_ref()).collect::<Option<Vec<_>>>()?;
        let ((file, first), (_, last)) = (calls.first()?, calls.last()?);
        let is_contiguous = calls.windows(2).all(|pair| {
            Arc::ptr_eq(&pair[0].0, &pair[1].0) && pair[1].1.receiver.end == pair[0].1.span.end
        });
        let bindings =
            links.iter().map(|link| link.bindings.clone()).collect::<Option<Vec<_>>>()?.concat();
        let (calls, uses_all_bindings) = insert_placeholders(&rewrite.calls, &bindings);
        let span = Span::new(first.span.start, last.span.end);
        (is_contiguous && uses_all_bindings)
            .then(|| Change::new(file, span, Edit::Calls(calls, bindings)))
    }

    fn replace_literal(&self, rewrite: &Rewrite) -> Option<Change> {
        let ([new], 1) = (&rewrite.calls[..], rewrite.links.len()) else { return None };
        let old = &self.step.links[rewrite.links.start].call;
        let selector = new.as_selector().filter(|_| is_listed("locator", &old.method));
        self.get_literals(rewrite.links.start).iter().find_map(|(file, span, value)| {
            let text = find_replacement(old, selector.as_ref().unwrap_or(new), value)?;
            Some(Change::new(file, *span, Edit::Argument(text)))
        })
    }

    /// The locator with `changes` applied, and the changes that affect it.
    pub fn build_plan(&self, changes: &[Change]) -> (Vec<PlanPart>, Vec<Change>) {
        self.build_prefix_plan(changes, self.links.len())
    }

    /// As [`Self::build_plan`], for the first `link_count` links.
    pub fn build_prefix_plan(
        &self,
        changes: &[Change],
        link_count: usize,
    ) -> (Vec<PlanPart>, Vec<Change>) {
        for change in changes {
            if let Edit::Locator(_, calls) = &change.edit
                && self
                    .get_locator_span()
                    .is_some_and(|(file, span)| file.path == change.file && span == change.span)
            {
                return (calls.iter().cloned().map(PlanPart::New).collect(), vec![change.clone()]);
            }
        }
        let (mut plan, mut used) = (Vec::new(), Vec::<Change>::new());
        for (index, link) in self.step.links.iter().enumerate().take(link_count) {
            let parts = changes.iter().find_map(|change| {
                let calls = match &change.edit {
                    Edit::Calls(..) if !self.is_call_covered(change, index) => return None,
                    Edit::Calls(..) if used.iter().any(|it| it.is_same(change)) => Vec::new(),
                    Edit::Calls(calls, _) => {
                        fill_placeholders(calls, &self.list_bindings(&change.source, change.span))
                    }
                    Edit::Argument(text) => {
                        let mut literals = self.get_literals(index).iter();
                        let literal =
                            literals.find(|it| it.0.path == change.file && it.1 == change.span)?;
                        vec![replace_text(&link.call, &literal.2, text)]
                    }
                    _ => return None,
                };
                Some((calls, change))
            });
            match parts {
                Some((calls, change)) => {
                    used.extend((!calls.is_empty()).then(|| change.clone()));
                    plan.extend(calls.into_iter().map(PlanPart::New));
                }
                None => plan.push(PlanPart::Original(index)),
            }
        }
        (plan, used)
    }

    fn is_call_covered(&self, change: &Change, index: usize) -> bool {
        let call = self.links[index].call.as_ref();
        call.is_some_and(|(file, call)| {
            file.path == change.file && change.span.contains_inclusive(call.span)
        })
    }

    pub fn list_plan_calls(&self, plan: &[PlanPart]) -> Vec<LocatorCall> {
        let to_call = |part: &PlanPart| match part {
            PlanPart::Original(index) => self.step.links[*index].call.clone(),
            PlanPart::New(call) => call.clone(),
        };
        plan.iter().map(to_call).collect()
    }
}
