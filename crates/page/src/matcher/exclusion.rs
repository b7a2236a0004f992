//! Evidence that a candidate is not the target, regardless of its similarity.
//!
//! Some of it is conclusive. The rest is common in a redesign, and yields to the candidate's behaviour.

use super::fingerprint::Fingerprint;
use super::words::{Relation, Words, is_destructive};
use super::{RankedElement, TargetElement, Usage, is_related};
use crate::Element;

pub const OTHER_RECORD: &str = "it belongs to another record";
pub const BASELINE_PEER: &str = "it was a separate element in the baseline run";
const DESTRUCTIVE: &str = "it may delete data";
const SIMILAR_TO_PEER: &str = "it resembles another element of the baseline run";
const OTHER_CONTEXT: &str = "the text around it changed";
pub const OPPOSED_LABEL: &str = "its label has a different meaning";
const OTHER_IDENTITY: &str = "another field has its identifier";
const OTHER_LINK: &str = "it links to a different URL";
pub const OTHER_REGION: &str = "it is in another part of the page";
/// Above this, two fingerprints are one element that has not changed.
const UNCHANGED_THRESHOLD: f64 = 0.9;
/// The baseline elements that may be a better match for one candidate. Each is compared with the whole page.
const MAX_CONFLICTS: usize = 10;

/// Whether no behaviour of the candidate could outweigh `reason`.
pub fn is_conclusive(reason: &str) -> bool {
    [OTHER_RECORD, BASELINE_PEER, DESTRUCTIVE].contains(&reason)
}

/// `baseline_peers` are the target's peers in the baseline run, and `current_peers` are the candidate's.
pub(super) fn find_exclusion_reason(
    target: &TargetElement,
    candidate: &RankedElement,
    baseline_peers: &[Element],
    current_peers: &[Element],
) -> Option<&'static str> {
    let (old, new) = (&target.fingerprint, candidate.fingerprint);
    let is_destructive = |fingerprint: &Fingerprint| {
        let labels = fingerprint.labels.iter().chain([&fingerprint.id, &fingerprint.test_id]);
        let others = [&fingerprint.icons, &fingerprint.field]
            .into_iter()
            .chain(fingerprint.link.as_ref().map(|it| &it.words));
        is_destructive(&Words::from_iter(labels.chain(others).flatten().cloned()))
    };
    let has_same_name = old.has_same_name(new);
    let links = old.link.as_ref().zip(new.link.as_ref());
    let links_to_other_record = links.is_some_and(|(old, new)| {
        old.has_shape_of(new)
            && !old.is_same_page(new, target.ids_may_differ)
            && old.has_query_of(new)
    });
    // A release may rename a route, but then nothing links to the old one.
    let has_other_link = links.is_some_and(|(old, new)| {
        let is_old_link = |other: &Element| other.fingerprint().link.as_ref() == Some(old);
        !old.is_same_page(new, target.ids_may_differ)
            && (!has_same_name || current_peers.iter().any(is_old_link))
    });
    let has_lost_identity = old.kind.is_field()
        && old.find_shared_identity(new).is_none()
        && current_peers.iter().any(|other| {
            other.is_visible() && old.find_shared_identity(other.fingerprint()).is_some()
        });
    let peer_reason = find_peer_reason(target, candidate, baseline_peers, current_peers);
    let reason = match () {
        _ if target.is_other_record(candidate.element) || links_to_other_record => OTHER_RECORD,
        _ if peer_reason == Some(BASELINE_PEER) => BASELINE_PEER,
        _ if target.usage == Usage::Act
            && !has_same_name
            && is_destructive(new)
            && !is_destructive(old) =>
        {
            DESTRUCTIVE
        }
        _ if peer_reason.is_some() => SIMILAR_TO_PEER,
        _ if !target.is_in_record(candidate.element, new) => OTHER_CONTEXT,
        _ if has_lost_identity => OTHER_IDENTITY,
        _ if has_other_link => OTHER_LINK,
        _ if target.usage != Usage::ReadText && old.compare_labels(new) == Relation::Opposed => {
            OPPOSED_LABEL
        }
        _ if is_in_other_region(target.element, candidate.element) => OTHER_REGION,
        _ => return None,
    };
    Some(reason)
}

/// Whether a baseline element other than `target` is a better match for `candidate`, and how certainly.
fn find_peer_reason<'b>(
    target: &TargetElement,
    candidate: &RankedElement,
    baseline_peers: &[Element<'b>],
    current_peers: &[Element],
) -> Option<&'static str> {
    let (old, new) = (&target.fingerprint, candidate.fingerprint);
    let has_target_name = old.compare_labels(new) == Relation::Same;
    let has_target_identity = old.find_shared_identity(new).is_some();
    let find_reason = |element: &Element<'b>| {
        let peer = element.fingerprint();
        let peer_score = peer.compute_similarity(new);
        let has_peer_name = peer.has_same_name(new);
        let has_peer_id = peer.kind.is_field()
            && (element
                .attribute("id")
                .is_some_and(|id| Some(id) == candidate.element.attribute("id"))
                || peer.find_shared_identity(new).is_some());
        let is_unchanged = peer_score >= UNCHANGED_THRESHOLD && peer_score > candidate.score;
        let is_closer = peer_score > candidate.score
            || (peer_score == candidate.score
                && peer_score >= UNCHANGED_THRESHOLD
                && target.usage == Usage::Act);
        // A page often duplicates a control for small screens, and a trace does not record which was visible.
        let is_duplicate = peer.has_same_name(old)
            && (element.is_hidden()
                || (peer_score < UNCHANGED_THRESHOLD
                    && peer.link.is_some()
                    && peer.link == old.link));
        let reason = match () {
            _ if is_duplicate || (has_target_name && !has_peer_name) => return None,
            // The record has already ruled out the same control of another row.
            _ if has_target_name && !target.keys.is_empty() && peer.record != old.record => {
                return None;
            }
            _ if has_target_name => is_closer.then_some(SIMILAR_TO_PEER)?,
            // Ids such as `submit` recur, so a button's name outweighs one.
            _ if has_target_identity
                && !is_unchanged
                && (old.kind.is_field() || !has_peer_name) =>
            {
                return None;
            }
            _ if (has_peer_name && peer.record == new.record) || is_unchanged || has_peer_id => {
                BASELINE_PEER
            }
            _ => is_closer.then_some(SIMILAR_TO_PEER)?,
        };
        Some((reason, peer_score, peer))
    };
    let mut conflicts = Vec::from_iter(baseline_peers.iter().filter_map(find_reason));
    conflicts.sort_by(|a, b| is_conclusive(b.0).cmp(&is_conclusive(a.0)).then(b.1.total_cmp(&a.1)));
    let has_better_match = |peer: &Fingerprint, score: f64| {
        current_peers.iter().any(|other| {
            !is_related(*other, candidate.element)
                && peer.compute_similarity(other.fingerprint()) > score
        })
    };
    let mut conflicts = conflicts.into_iter().take(MAX_CONFLICTS);
    conflicts.find(|(_, score, peer)| !has_better_match(peer, *score)).map(|(reason, ..)| reason)
}

/// Whether `candidate` is in a named region that existed in the baseline without `target` in it,
/// while the region of `target` still exists too.
fn is_in_other_region<'d>(target: Element<'d>, candidate: Element<'d>) -> bool {
    let name = |region: Element<'d>| {
        region.test_id().or(region.attribute("id")).or(region.attribute("aria-label"))
    };
    let is_outside_region = |inner: Element<'d>, other: Element<'d>| {
        inner.ancestors().skip(1).filter_map(name).any(|region_name| {
            let mut same_name_regions = other
                .dom()
                .elements()
                .filter(|region| name(*region) == Some(region_name))
                .peekable();
            same_name_regions.peek().is_some()
                && same_name_regions.all(|region| !region.contains(other))
        })
    };
    is_outside_region(target, candidate) && is_outside_region(candidate, target)
}
