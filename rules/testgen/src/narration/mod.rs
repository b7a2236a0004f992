//! Applies narration to a scenario without a model. Transcript segments become step names and expected results.
//! A spoken check becomes an assertion if the replay confirms it, and a manual check otherwise.

mod assertion;
mod page;
mod privacy;
mod proof;
mod steps;

use std::collections::BTreeMap;
use std::ops::Range;

pub use assertion::Proof;
use e2e_core::{Result, fs};
use e2e_engine::Job;
use e2e_page::Dom;
use e2e_project::secrets::Redactor;
use e2e_scenario::Operation;
use e2e_scenario::narration::claim::{self, Claim};
use e2e_scenario::narration::segment;
pub(crate) use privacy::redact_spoken_secrets;
use similar::{Algorithm, DiffOp};
pub(crate) use steps::{apply_narration, split_steps};

use self::page::Page;
use crate::recording::Recording;

/// Names the copy of the recording with voice comments. Without it, the recording's own comments are read.
pub const INPUT: &str = "annotate";

#[derive(Debug, Clone)]
pub struct TranscriptSegment {
    /// May contain a spoken password until the scenario's draft redacts it.
    pub text: String,
    /// The index in [`Recording::operations`].
    pub operation_index: usize,
    pub seconds: Range<f64>,
}

impl TranscriptSegment {
    fn parse_claims(&self) -> Vec<Claim> {
        claim::split_action_and_outcome(&self.text).1.map(claim::parse).unwrap_or_default()
    }
}

#[expect(clippy::disallowed_methods, reason = "the output of `annotate` has its digest")]
pub(crate) fn read_segments(
    job: &Job,
    source: &str,
    recording: &Recording,
) -> Result<Vec<TranscriptSegment>> {
    let annotation_output = job.read_text(INPUT)?.unwrap_or_default();
    let path = annotation_output.lines().next();
    let annotated = path.map(|path| fs::read_text(&job.root, path)).transpose()?.flatten();
    let copy = path
        .zip(annotated.as_deref())
        .map(|(path, text)| Recording::parse(path, text))
        .transpose()?;
    let operations = &copy.as_ref().unwrap_or(recording).operations;
    let indices = map_operation_indices(operations, &recording.operations);
    let parse_segment = |(line, line_number): (&str, u32)| {
        let segment::TranscriptSegment { start, end, text } =
            segment::TranscriptSegment::from_comment(line)?;
        let next_index = operations.partition_point(|operation| operation.line < line_number);
        Some(TranscriptSegment {
            text,
            seconds: start..end,
            operation_index: indices[next_index.min(indices.len() - 1)],
        })
    };
    Ok(annotated.as_deref().unwrap_or(source).lines().zip(1..).filter_map(parse_segment).collect())
}

/// Maps each operation of `copy` to its index in `recording`. Either may have been edited since the copy was made.
fn map_operation_indices(copy: &[Operation], recording: &[Operation]) -> Vec<usize> {
    let outline = |operations: &[Operation]| -> Vec<_> {
        operations
            .iter()
            .map(|operation| {
                (operation.verb.name, operation.locator.as_ref().map(|locator| locator.source()))
            })
            .collect()
    };
    let changes =
        similar::capture_diff_slices(Algorithm::Myers, &outline(copy), &outline(recording));
    let indices = |change: &DiffOp| {
        let new = change.new_range();
        (0..change.old_range().len())
            .map(move |offset| (new.start + offset).min(new.end.max(1) - 1))
    };
    changes.iter().flat_map(indices).collect()
}

/// The indices of the operations after which the narration makes a verifiable claim about the page.
pub(crate) fn list_checked_operations(recording: &Recording) -> impl Iterator<Item = usize> {
    recording
        .segments
        .iter()
        .filter(|segment| !segment.parse_claims().is_empty())
        .map(|segment| segment.operation_index)
}

/// Verifies each segment's claims against the page that its action produced in a replay.
pub(crate) struct ClaimVerifier<'r> {
    recording: &'r Recording,
    redactor: &'r Redactor,
    /// The page before the latest action.
    previous_page: Option<Page>,
    latest_page: Option<Page>,
}

impl<'r> ClaimVerifier<'r> {
    pub fn new(recording: &'r Recording, redactor: &'r Redactor) -> Self {
        Self { recording, redactor, previous_page: None, latest_page: None }
    }

    /// `dom` and `text` are the page after operation `index`. Returns proofs by index in [`Recording::segments`].
    pub fn verify_claims(
        &mut self,
        index: usize,
        dom: Dom,
        text: &str,
    ) -> BTreeMap<usize, Vec<Proof>> {
        if self.recording.segments.is_empty() {
            return BTreeMap::new();
        }
        if !self.recording.operations[index].is_check() {
            self.previous_page = self.latest_page.take();
        }
        let page = self.latest_page.insert(Page::new(dom, text.to_owned()));
        let has_no_secret = |proofs: &Vec<Proof>| {
            let json = serde_json::json!(proofs).to_string();
            self.redactor.redact_text(&json) == json
        };
        let segments = self
            .recording
            .segments
            .iter()
            .enumerate()
            .filter(|(_, segment)| segment.operation_index == index);
        segments
            .filter_map(|(segment_index, segment)| {
                Some((
                    segment_index,
                    proof::prove_claims(segment, page, self.previous_page.as_ref())
                        .filter(has_no_secret)?,
                ))
            })
            .collect()
    }
}
