//! Builds `qa-map.json` from `ast-scan.json`, and uploads it to a server.
//!
//! [`outline`] extracts a summary of each feature from the scan, [`draft`] turns one outline into a partial map, and
//! [`QaMap::merge_feature_maps`] merges the partial maps.

pub mod actions;
mod draft;
mod integrity;
pub mod model;
pub mod outline;
pub mod push;
mod words;

pub use draft::draft_feature_map;
use e2e_core::version::Header;
use e2e_core::{Error, Result, fs};
pub use model::QaMap;
use serde::de::DeserializeOwned;

/// Reads a user's JSON file. `expected_kind` completes "… is not", as in "a QA map".
fn read_json<T: DeserializeOwned>(
    bytes: &[u8],
    name: &str,
    expected_kind: &str,
    hint: &str,
) -> Result<T> {
    let bytes = bytes.strip_prefix(fs::BOM.as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the JSON path is slow, so it is done only after deserialization has failed.
        let tracked = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(bytes),
        );
        let cause = tracked.err().map_or_else(|| error.to_string(), |error| error.to_string());
        let cause = if str::from_utf8(bytes).is_ok() { &cause } else { "it is not UTF-8 text" };
        Error::input(format!("{name} is not {expected_kind}: {cause}")).hint(hint)
    })
}

/// These formats have versions such as `2.0`. Only the major version is compared.
fn reject_newer_version(name: &str, version: Option<&str>, supported: &str) -> Result<()> {
    let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
    let supported = major(supported).expect("a version starts with a number");
    Header { version: version.and_then(major).map(u32::into) }.check_version(name, supported)
}
