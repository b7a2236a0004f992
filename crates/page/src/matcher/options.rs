//! The candidates that are worth trying, with the confidence that each has before it is tried.

use super::fingerprint::ElementKind;
use super::words::Relation;
use super::{RankedElement, Ranking, TargetElement, Usage, exclusion, is_related};

/// Candidates beyond the selected one. Each costs a run of the test.
const MAX_GUESSES: usize = 3;

/// From the lowest to the highest. The lower it is, the more its behaviour has to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// Something speaks against it.
    Contradicted,
    Speculative,
    /// It has a related label, or the target's position.
    Plausible,
    /// It has the target's name, or one of its identifiers.
    Identified,
}

#[derive(Debug, Clone)]
pub struct MatchOption {
    /// An index of [`Ranking::ranked`].
    pub index: usize,
    pub confidence: Confidence,
    pub evidence: String,
}

impl TargetElement<'_> {
    fn is_identified(&self, candidate: &RankedElement) -> bool {
        let (old, new) = (&self.fingerprint, candidate.fingerprint);
        // Any heading or list entry may repeat a control's name.
        let is_plain_text = old.kind != ElementKind::Plain && new.kind == ElementKind::Plain;
        (old.compare_labels(new) >= Relation::Padded && !is_plain_text)
            || old.find_shared_identity(new).is_some()
    }

    /// Best first. A check has no behaviour to be tried by, so it gets only the selected candidate.
    pub fn list_options(&self, ranking: &Ranking) -> Vec<MatchOption> {
        let selected = ranking.selection.clone().map(|(index, evidence)| {
            let is_identified =
                self.usage != Usage::Act || self.is_identified(&ranking.ranked[index]);
            let confidence =
                if is_identified { Confidence::Identified } else { Confidence::Plausible };
            MatchOption { index, confidence, evidence }
        });
        let mut options = Vec::from_iter(selected);
        let guesses = ranking.ranked.iter().enumerate().filter(|(_, candidate)| {
            self.usage == Usage::Act
                && !candidate.exclusion_reason.is_some_and(exclusion::is_conclusive)
        });
        let mut guesses = Vec::from_iter(guesses.map(|(index, candidate)| {
            let is_identified = self.is_identified(candidate);
            let confidence = match candidate.exclusion_reason {
                None => Confidence::Speculative,
                Some(exclusion::OPPOSED_LABEL | exclusion::OTHER_REGION) if is_identified => {
                    Confidence::Speculative
                }
                Some(_) => Confidence::Contradicted,
            };
            (
                !is_identified,
                MatchOption {
                    index,
                    confidence,
                    evidence: "it does what the old element did".into(),
                },
            )
        }));
        guesses.sort_by_key(|(is_unidentified, option)| {
            (*is_unidentified, std::cmp::Reverse(option.confidence))
        });
        let limit = options.len() + MAX_GUESSES;
        for (_, guess) in guesses {
            let get_element = |option: &MatchOption| ranking.ranked[option.index].element;
            if options.len() < limit
                && !options.iter().any(|it| is_related(get_element(it), get_element(&guess)))
            {
                options.push(guess);
            }
        }
        options
    }
}
