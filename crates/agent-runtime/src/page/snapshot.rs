//! A snapshot of the page and its frames, with the step's values redacted.

use std::time::Duration;

use e2e_core::Result;
use e2e_core::redaction::mask_json;
use e2e_core::text::is_listed;
use e2e_page::locator::locator_call::LocatorCall;
use e2e_page::matcher::{self};
use e2e_page::{Dom, Element, FrameSnapshot};
use e2e_project::secrets::MASK;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tab::Tab;
use super::traffic::{normalize_url, to_absolute_url};

pub const VALUE_ATTRIBUTE: &str = "__playwright_value_";
const MAX_FRAMES: usize = 6;
const SNAPSHOT_INTERVAL: Duration = Duration::from_millis(50);
/// The limit of a wait for stability, since a page's reads may never complete.
const STABILITY_TIMEOUT: Duration = Duration::from_secs(4);
/// How long to wait for a page that keeps changing or keeps setting timers.
const MAX_RENDER_MS: u32 = 1100;
/// A longer timer is more likely to remove a message than to display one.
const SHORT_TIMER_MS: u32 = 600;
/// These contain no data, and redacting a common word in them would change an element's semantics.
const STRUCTURAL_ATTRIBUTES: &str =
    "type role autocomplete class id for name style aria-labelledby aria-hidden";

pub struct Frame {
    /// The locator calls that select the frame. Empty for the main frame.
    pub locator: Vec<LocatorCall>,
    pub markup: Value,
    pub dom: Dom,
}

pub struct PageSnapshot {
    /// The main frame comes first.
    pub frames: Vec<Frame>,
    is_loading: bool,
    /// Milliseconds until the page's next timer.
    next_timer: f64,
}

/// An element, with the frame that it is in.
#[derive(Clone, Copy)]
pub struct FrameElement<'s> {
    pub frame: &'s Frame,
    pub element: Element<'s>,
}

/// Applies `redact` to the texts of `node`, and to its attributes that may contain data.
pub fn redact_markup(node: &mut Value, redact: &dyn Fn(&str) -> String) {
    let Some([_, Value::Object(attributes), children @ ..]) =
        node.as_array_mut().map(Vec::as_mut_slice)
    else {
        return mask_json(node, redact);
    };
    for (name, value) in
        attributes.iter_mut().filter(|(name, _)| !is_listed(STRUCTURAL_ATTRIBUTES, name))
    {
        if name == VALUE_ATTRIBUTE || !name.starts_with("__") {
            mask_json(value, redact);
        }
    }
    children.iter_mut().for_each(|child| redact_markup(child, redact));
}

impl FrameElement<'_> {
    /// As in `button "Delete" in the "Beta" row`.
    pub fn describe(&self) -> String {
        matcher::describe_element(self.element, self.element.fingerprint())
    }

    /// The `href` of the element, or of the link that contains it.
    pub fn href(&self) -> Option<&str> {
        self.element.ancestors().find_map(|ancestor| ancestor.attribute("href"))
    }
}

impl Frame {
    pub fn get_element_index(&self, element: Element) -> usize {
        self.dom.elements().position(|other| other == element).unwrap_or(usize::MAX)
    }

    /// Each visible run of text, with the element that contains it.
    pub fn list_visible_texts(&self) -> impl Iterator<Item = (Element<'_>, &str)> {
        let texts = self.dom.elements().take(1).flat_map(Element::texts);
        texts.filter(|(owner, _)| owner.is_visible())
    }
}

impl PageSnapshot {
    pub fn get_main_frame(&self) -> &Frame {
        &self.frames[0]
    }

    pub fn find_frame(&self, frame_locator: &[LocatorCall]) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.locator == frame_locator)
    }

    pub fn list_elements(&self) -> impl Iterator<Item = FrameElement<'_>> {
        let frames = self.frames.iter();
        frames.flat_map(|frame| {
            frame.dom.elements().map(move |element| FrameElement { frame, element })
        })
    }

    fn has_same_text(&self, other: &Self) -> bool {
        self.get_main_frame()
            .list_visible_texts()
            .map(|(_, text)| text)
            .eq(other.get_main_frame().list_visible_texts().map(|(_, text)| text))
    }

    pub fn is_loading(&self) -> bool {
        self.is_loading
    }
}

/// The value of `field`, masked if it is a password, so that a model may see it.
pub fn get_field_value<'d>(field: Element<'d>) -> Option<&'d str> {
    let value = field.attribute(VALUE_ATTRIBUTE).filter(|value| !value.is_empty())?;
    Some(if field.is_password() { MASK } else { value })
}

impl Tab<'_, '_> {
    fn capture_frame(
        &mut self,
        frame_locator: Vec<LocatorCall>,
    ) -> Result<Option<(Frame, FrameSnapshot)>> {
        let state: Option<FrameSnapshot> = self.send_command(
            json!({ "do": "captureFrame", "frame": self.serialize_locator(&frame_locator) }),
        )?;
        // Text from other origins reaches no model, and nothing is typed there.
        let Some(state) = state.filter(|state| !self.is_external_url(&state.url)) else {
            return Ok(None);
        };
        let mut parser = serde_json::Deserializer::from_str(state.markup.get());
        parser.disable_recursion_limit();
        let mut markup = Value::deserialize(&mut parser).unwrap_or_default();
        redact_markup(&mut markup, &|text| self.values.redact(text));
        let url = to_absolute_url(&normalize_url(&state.url, self.values));
        let dom = Dom::from_markup(&url, &markup.to_string(), &self.step.test_id_attribute);
        Ok(dom.map(|dom| (Frame { locator: frame_locator, markup, dom }, state)))
    }

    /// Retries until any navigation has finished.
    pub fn capture_snapshot(&mut self) -> Result<PageSnapshot> {
        let (main, state) = loop {
            let captured = self.capture_frame(Vec::new())?;
            self.check_origin()?;
            match captured {
                Some(captured) => break captured,
                None => self.sleep_for(SNAPSHOT_INTERVAL)?,
            }
        };
        let iframes = main.dom.elements().filter(|element| element.tag() == "iframe");
        let is_visible_app_frame = |iframe: Element| {
            iframe.is_visible()
                && !self.is_external_url(iframe.attribute("src").unwrap_or_default())
        };
        let app_frames = iframes.enumerate().filter(|(_, iframe)| is_visible_app_frame(*iframe));
        let frame_locators: Vec<_> =
            app_frames.take(MAX_FRAMES).map(|(index, it)| build_frame_locator(index, it)).collect();
        let mut frames = vec![main];
        for frame_locator in frame_locators {
            frames.extend(self.capture_frame(frame_locator)?.map(|(frame, _)| frame));
        }
        let next_timer = state.timers.into_iter().fold(f64::INFINITY, f64::min);
        Ok(PageSnapshot { frames, is_loading: state.is_loading, next_timer })
    }

    /// Returns a snapshot once the page is stable. `before` is the snapshot from before the last action.
    pub fn wait_until_stable(&mut self, before: Option<&PageSnapshot>) -> Result<PageSnapshot> {
        let mut max_timer_ms = if before.is_some() { SHORT_TIMER_MS } else { MAX_RENDER_MS };
        loop {
            self.check_deadline()?;
            let remaining_time = self.get_remaining_time();
            self.run_command(json!({
                "do": "waitUntilStable",
                "timeoutMs": STABILITY_TIMEOUT.min(remaining_time / 2).as_millis(),
                "maxRenderMs": (remaining_time / 4).as_millis().min(MAX_RENDER_MS.into()),
                "maxTimerMs": max_timer_ms,
            }))?;
            if self.traffic.is_writing(self.first_action_number) {
                continue;
            }
            let snapshot = self.capture_snapshot()?;
            let may_react_later = max_timer_ms < MAX_RENDER_MS
                && snapshot.next_timer <= f64::from(MAX_RENDER_MS)
                && before.is_some_and(|before| snapshot.has_same_text(before));
            if !may_react_later {
                return Ok(snapshot);
            }
            max_timer_ms = MAX_RENDER_MS;
        }
    }
}

/// The locator calls that select `iframe`, which is at `index` among the page's iframes.
fn build_frame_locator(index: usize, iframe: Element) -> Vec<LocatorCall> {
    let is_unique = |name: &str, value: &str| {
        let iframes = iframe.dom().elements().filter(|other| other.tag() == "iframe");
        iframes.filter(|other| other.attribute(name) == Some(value)).count() == 1
    };
    let named = ["title", "name"].into_iter().find_map(|name| {
        let value = iframe.attribute(name).filter(|value| is_unique(name, value))?;
        (!value.contains(char::is_numeric)).then(|| format!("iframe[{name}={}]", json!(value)))
    });
    let selector = named.unwrap_or_else(|| format!("iframe >> nth={index}"));
    vec![LocatorCall::new("frameLocator", &selector)]
}
