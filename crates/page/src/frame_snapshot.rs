//! A snapshot of a live page, as the browser driver reports it.

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrameSnapshot {
    pub url: String,
    pub markup: Box<RawValue>,
    pub is_loading: bool,
    pub timers: Vec<f64>,
}
