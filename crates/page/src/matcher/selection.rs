//! Selects the best candidate, if there is evidence other than its rank that it is the target.

use e2e_core::vocabulary::Category;

use super::fingerprint::{ElementKind, Fingerprint};
use super::words::{self, Relation, compute_overlap};
use super::{
    RankedElement, SAME_POSITION_THRESHOLD, TargetElement, Usage, describe_element, is_related,
    is_submit_button,
};
use crate::Element;

/// The minimum score difference between the best candidate and the next.
const MIN_SCORE_MARGIN: f64 = 0.08;
const MIN_SIMILARITY: f64 = 0.42;
/// For a target with no name, which only its markup can identify.
const MIN_UNNAMED_SIMILARITY: f64 = 0.55;

impl TargetElement<'_> {
    pub(super) fn select_candidate(
        &self,
        ranked: &[RankedElement],
    ) -> Result<(usize, String), String> {
        let mut eligible =
            ranked.iter().enumerate().filter(|(_, candidate)| candidate.exclusion_reason.is_none());
        let format_missing =
            || format!("{} was not found", describe_element(self.element, &self.fingerprint));
        let (index, best) = eligible.next().ok_or_else(format_missing)?;
        let match_reason = self.find_match_reason(best).ok_or_else(|| {
            format!(
                "{}, and there is no evidence that {} is the same element",
                format_missing(),
                best.fingerprint.describe()
            )
        })?;
        let runner_up = eligible.find(|(_, other)| {
            let (first, second) = (best.fingerprint, other.fingerprint);
            // Either of two copies will do, for a check or for a link. Two cells of a row are not copies.
            let are_siblings = other.element.ancestors().nth(1) == best.element.ancestors().nth(1);
            let is_copy = first.has_same_name(second)
                && !are_siblings
                && (self.usage != Usage::Act
                    || (first.link.is_some() && first.link == second.link));
            let has_name = |it| self.fingerprint.has_same_name(it);
            !is_related(other.element, best.element)
                && best.score - other.score < MIN_SCORE_MARGIN
                && !is_copy
                && (has_name(second) || !has_name(first))
        });
        match runner_up {
            Some((_, runner_up)) => Err(format!(
                "{} and {} match equally well",
                best.fingerprint.describe(),
                runner_up.fingerprint.describe()
            )),
            None => Ok((index, match_reason)),
        }
    }

    /// The evidence, other than its rank, that `candidate` is the target.
    fn find_match_reason(&self, candidate: &RankedElement) -> Option<String> {
        let (old, new) = (&self.fingerprint, candidate.fingerprint);
        let (label_relation, structural_score) =
            (old.compare_labels(new), old.compute_structural_similarity(new));
        let identity =
            old.find_shared_identity(new).map(|attribute| format!("it has the same {attribute}"));
        let is_unnamed = old.labels.is_empty();
        if self.usage != Usage::Act {
            let is_same_text = old.has_same_name(new) || (is_unnamed && new.labels.is_empty());
            let overlap = old
                .labels
                .iter()
                .zip(&new.labels)
                .map(|(a, b)| compute_overlap(a, b))
                .fold(0.0, f64::max);
            let is_error = |it: &Fingerprint| {
                it.labels.iter().any(|label| Category::Error.contains_any(label))
            };
            let is_same_region =
                ((old.tag == new.tag && structural_score >= 0.5 && overlap >= 0.5)
                    || overlap >= 0.8)
                    && is_error(old) == is_error(new);
            let may_differ =
                self.usage == Usage::ReadText || old.kind.is_field() || !self.is_name_asserted;
            return match identity {
                _ if is_same_text && (!is_unnamed || candidate.score >= MIN_SIMILARITY) => {
                    Some("it reads the same".into())
                }
                _ if label_relation == Relation::Same && old.kind != ElementKind::Plain => {
                    Some("it has the same label".into())
                }
                Some(identity) if may_differ && candidate.score >= MIN_SIMILARITY - 0.1 => {
                    Some(identity)
                }
                _ if old.kind.is_field()
                    && label_relation >= Relation::Extended
                    && structural_score >= 0.5 =>
                {
                    Some("its label is close".into())
                }
                _ => (may_differ && is_same_region && candidate.score >= MIN_SIMILARITY)
                    .then(|| "it is the same part of the page".into()),
            };
        }
        let is_other_field = old.kind.is_field() && !old.field.is_empty() && !new.field.is_empty();
        let is_checkable = self.has_effect && !old.kind.is_field();
        // "Choose" may become "Choose groups" if its context already contained "groups".
        let is_extended_by_context = || {
            let is_known = |word: &String| {
                words::is_padding(word)
                    || old
                        .labels
                        .iter()
                        .chain([&old.id, &old.field, &old.context])
                        .any(|known_words| known_words.contains(word))
            };
            new.labels.first().is_some_and(|name| name.iter().all(is_known))
        };
        let match_reason = match label_relation {
            _ if identity.is_some() && candidate.score >= MIN_SIMILARITY - 0.1 => return identity,
            Relation::Same if !is_other_field || old.has_same_name(new) => {
                "its label means the same"
            }
            _ if is_checkable
                && is_only_submit(self.element)
                && is_only_submit(candidate.element)
                && compute_overlap(&old.form, &new.form) >= 0.6 =>
            {
                "it submits the same form"
            }
            _ if is_unnamed
                && is_checkable
                && self.element.is_opener()
                && candidate.element.is_opener()
                && structural_score >= 0.3 =>
            {
                "it opens a menu in the same place"
            }
            _ if is_unnamed && old.shares_rare_word(new) && structural_score >= MIN_SIMILARITY => {
                "its identifier has the same rare word"
            }
            _ if candidate.score < MIN_SIMILARITY
                && structural_score < SAME_POSITION_THRESHOLD
                && label_relation != Relation::Synonymous =>
            {
                return None;
            }
            _ if is_other_field && !old.has_same_name(new) => return None,
            Relation::Padded => "its label says the same",
            Relation::Synonymous if is_checkable && structural_score >= 0.4 => {
                "its label names the same act"
            }
            Relation::Extended if !old.kind.is_field() && is_extended_by_context() => {
                "its label spells the old one out"
            }
            Relation::Extended if is_checkable && structural_score >= 0.5 => {
                "its label is close, and it is in the same place"
            }
            _ if is_unnamed
                && new.labels.is_empty()
                && structural_score >= SAME_POSITION_THRESHOLD =>
            {
                "it is in the same place"
            }
            _ if old.name.is_empty()
                && (is_checkable || old.kind.is_field())
                && candidate.score >= MIN_UNNAMED_SIMILARITY =>
            {
                "its markup is the most similar"
            }
            Relation::Extended if old.kind.is_field() && structural_score >= 0.5 => {
                "its label is close"
            }
            _ if old.kind.is_field() && structural_score >= SAME_POSITION_THRESHOLD => {
                "it is in the same place"
            }
            _ if is_unnamed && is_checkable && !old.icons.is_empty() && old.icons == new.icons => {
                "it has the same icon"
            }
            _ if is_checkable && structural_score >= SAME_POSITION_THRESHOLD => {
                "it is in the same place"
            }
            _ => return None,
        };
        Some(match_reason.into())
    }
}

fn is_only_submit(element: Element) -> bool {
    let form = element.ancestors().find(|ancestor| ancestor.tag() == "form");
    form.is_some_and(|form| form.descendants().filter(|it| is_submit_button(*it)).eq([element]))
}
