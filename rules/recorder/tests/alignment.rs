//! Action timing, and the alignment of transcript segments with actions.

use e2e_recorder::statements;
use e2e_recorder::timeline::Timeline;
use e2e_recorder::transcript::{self, TranscriptSegment};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ACTIONS: [&str; 9] = [
    "await page.goto('http://shop.test/');",
    "await page.getByRole('button', { name: 'Add Mug' }).click();",
    "await page.getByRole('button', { name: 'Add Mug' }).click();",
    "await page.getByRole('link', { name: 'Cart' }).click();",
    "await page.getByRole('textbox', { name: 'Coupon' }).click();",
    "await page.getByRole('textbox', { name: 'Coupon' }).fill('SAVE10');",
    "await page.getByRole('textbox', { name: 'Coupon' }).press('Tab');",
    "await page.locator('.css-1x9zk').click();",
    "await expect(page.getByTestId('total')).toContainText('$90.00');",
];

fn build_source(actions: &[&str]) -> String {
    format!("test('test', async ({{ page }}) => {{\n  {}\n}});", actions.join("\n  "))
}

/// An action appears in the file every 6 s, except the typing, which follows its click at once.
fn build_timeline() -> Timeline {
    let mut timeline = Timeline::default();
    for (count, seconds) in
        [6.0, 12.0, 18.0, 24.0, 30.0, 30.5, 32.0, 38.0, 44.0].into_iter().enumerate()
    {
        timeline.update_from_source(&build_source(&ACTIONS[..=count]), seconds);
    }
    Timeline::parse(&timeline.to_json(), "times.json").unwrap()
}

fn build_segment(start: f64, text: &str) -> TranscriptSegment {
    TranscriptSegment { start, end: start + 1.5, text: text.into() }
}

/// The index of the action below each voice comment.
fn find_action_indices(annotated: &str) -> Vec<usize> {
    let lines: Vec<&str> = annotated.lines().collect();
    let actions_above =
        |index: usize| lines[..index].iter().filter(|line| line.contains("await ")).count();
    (0..lines.len())
        .filter(|&index| TranscriptSegment::from_comment(lines[index]).is_some())
        .map(actions_above)
        .collect()
}

#[test]
fn aligns_segments_spoken_before_their_actions() {
    let segments = [
        build_segment(9.0, "I add one."),
        build_segment(15.0, "And one more."),
        build_segment(21.0, "The cart should show two items."),
        build_segment(27.0, "Now the discount code."),
        build_segment(35.0, "This applies it."),
        build_segment(41.0, "Check that the total is ninety."),
    ];
    assert_eq!(
        find_action_indices(&transcript::annotate_source(
            &build_source(&ACTIONS),
            &segments,
            Some(&build_timeline())
        )),
        [1, 2, 2, 5, 7, 8]
    );
}

#[test]
fn aligns_segments_spoken_after_their_actions() {
    let segments = [
        build_segment(13.0, "That's one."),
        build_segment(19.5, "And another."),
        build_segment(25.5, "Over to the cart."),
        build_segment(33.0, "The coupon."),
        build_segment(39.5, "That little icon."),
    ];
    assert_eq!(
        find_action_indices(&transcript::annotate_source(
            &build_source(&ACTIONS),
            &segments,
            Some(&build_timeline())
        )),
        [1, 2, 3, 5, 7]
    );
}

#[test]
fn aligns_by_order_and_words_without_times() {
    let texts = [
        "I open the shop.",
        "I go to the cart.",
        "It should list both.",
        "I type the coupon.",
        "The total is 90.",
    ];
    let segments: Vec<_> =
        (0..).zip(texts).map(|(index, text)| build_segment(f64::from(index), text)).collect();
    assert_eq!(
        find_action_indices(&transcript::annotate_source(&build_source(&ACTIONS), &segments, None)),
        [0, 3, 3, 5, 8]
    );
}

#[test]
fn typing_has_a_time_range_and_its_text_is_not_stored() {
    let source_with_text =
        |text: &str| build_source(&[&format!("await page.getByLabel('Password').fill('{text}');")]);
    let mut timeline = Timeline::default();
    timeline.update_from_source(&source_with_text("h"), 2.28);
    timeline.update_from_source("test('test', async", 3.0);
    timeline.update_from_source(&source_with_text("hunter2"), 5.28);
    assert_eq!(
        timeline.get_times(&statements::parse(&source_with_text("hunter2"))).unwrap()[0],
        2.0..5.0
    );
    assert!(!timeline.to_json().contains("hunter"));
}

#[test]
fn times_are_preserved_after_editing_the_recording() {
    let edited = build_source(&[
        ACTIONS[0],
        "await page\n    .getByRole(\"link\", { name: \"Cart\" })\n    .click();",
        "await login(page);",
        ACTIONS[7],
    ]);
    let times = build_timeline().get_times(&statements::parse(&edited)).unwrap();
    assert_eq!(
        times.iter().map(|time| time.start.round()).collect::<Vec<_>>(),
        [5.0, 23.0, 30.0, 37.0]
    );
}

#[test]
fn existing_voice_comments_are_preserved() {
    let commented =
        build_source(&[ACTIONS[0], "// [Voice 00:09 - 00:10] \"I add a mug.\"", ACTIONS[1]]);
    assert_eq!(
        transcript::annotate_source(&commented, &[build_segment(9.0, "I had a mug.")], None)
            .trim_end(),
        commented
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_stays_one_comment_and_one_table_row(texts in prop::collection::vec("[a-zé|\"*/\\\\\n\r\u{2028} ]{0,12}x", 1..8), is_timed: bool) {
        let segments: Vec<_> = (0..).zip(&texts).map(|(index, text)| build_segment(f64::from(index * 5), text)).collect();
        let annotated = transcript::annotate_source(&build_source(&ACTIONS), &segments, is_timed.then(build_timeline).as_ref());
        let lines = annotated.trim_end().split(['\n', '\r', '\u{2028}']);
        let (comments, code): (Vec<_>, Vec<_>) = lines.partition(|line| TranscriptSegment::from_comment(line).is_some());
        prop_assert_eq!((comments.len(), code.join("\n")), (segments.len(), build_source(&ACTIONS)));
        let table = transcript::to_markdown(&segments).replace("\\\\", "").replace("\\|", "");
        prop_assert_eq!(table.matches('|').count(), 3 * (2 + segments.len()));
        prop_assert_eq!(transcript::parse(&transcript::to_json(&segments), "t.json").unwrap(), segments);
    }
}
