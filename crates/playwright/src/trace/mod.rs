//! Reads `trace.zip`: a test's calls, page snapshots, requests and errors.

#![expect(clippy::disallowed_methods, reason = "a trace is the output of a run")]

mod baseline;
mod network;
mod summary;

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use e2e_core::{Error, Result};
use e2e_page::dom::Dom;
pub use e2e_page::snapshot::Phase;
use e2e_page::snapshot::{RawSnapshot, Snapshots};
pub use network::Request;
use serde::Deserialize;
use serde_json::Value;
pub use summary::{load_summary, summarize_trace};

use self::network::RawResource;

/// The maximum uncompressed size of one trace's event files.
const MAX_EVENT_BYTES: u64 = 512 << 20;
const MAX_RESOURCE_BYTES: u64 = 16 << 20;
/// Playwright 1.40 to 1.66.
const SUPPORTED_VERSIONS: std::ops::RangeInclusive<u32> = 6..=10;

/// One call to the browser. Times are milliseconds on the trace's own clock.
#[derive(Debug, Clone, Default)]
pub struct Call {
    pub id: String,
    pub method: String,
    pub params: Value,
    pub result: Value,
    pub start: f64,
    pub end: Option<f64>,
    pub error: Option<String>,
    /// The absolute path and line of each caller, innermost first.
    pub stack: Vec<(String, u32)>,
}

impl Call {
    /// Whether a statement on this line of the file with this name made the call.
    pub fn is_called_from(&self, file_name: &str, lines: &std::ops::RangeInclusive<u32>) -> bool {
        self.stack
            .first()
            .is_some_and(|(file, line)| lines.contains(line) && file.ends_with(file_name))
    }

    pub fn has_selector(&self) -> bool {
        self.params["selector"].is_string()
    }
}

#[derive(Debug, Clone)]
pub struct ConsoleLine {
    pub time: f64,
    /// `error`, `warning`, `log` and so on.
    pub level: String,
    pub text: String,
}

#[derive(Default)]
pub struct Trace {
    /// In the order in which they started.
    pub calls: Vec<Call>,
    pub requests: Vec<Request>,
    /// Uncaught exceptions, with their times.
    pub page_errors: Vec<(f64, String)>,
    /// The script that threw each of `page_errors`, or an empty string.
    pub page_error_urls: Vec<String>,
    pub console: Vec<ConsoleLine>,
    /// The time and the message of each `alert`, `confirm` and `prompt`.
    pub dialogs: Vec<(f64, String)>,
    pub base_url: Option<String>,
    /// A checksum of each source file that made a call.
    pub sources: BTreeSet<u32>,
    version: Option<u32>,
    /// The wall clock minus the trace's clock.
    clock_offset: Option<f64>,
    /// The time and the resource of each screencast frame.
    screencast: Vec<(f64, String)>,
    path: PathBuf,
    test_id_attribute: Option<String>,
    snapshots: Snapshots,
    /// By name, in a trace that has no archive.
    resources: HashMap<String, String>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).map_err(|error| {
            Error::input(format!("cannot read the trace {}: {error}", path.display()))
                .hint("Run the test again for a new trace.")
        })
    }

    /// Reads one JSON event from each line. Requests are among them, and each body is a `resource` event.
    pub fn from_log(log: &[u8]) -> Self {
        let (mut trace, mut calls) = (Self::default(), HashMap::new());
        for line in log.split(|&byte| byte == b'\n') {
            if line.starts_with(br#"{"type":"resource-snapshot""#) {
                trace.requests.extend(serde_json::from_slice(line).map(RawResource::into_request));
            } else if let Ok(event) = serde_json::from_slice(line) {
                trace.add_event(event, &mut calls);
            }
        }
        trace.calls = calls.into_values().collect();
        // An id ends in a sequence number, which orders the calls of one millisecond.
        trace.calls.sort_by_cached_key(|call| (call.start as u64, call.id.len(), call.id.clone()));
        trace.requests.sort_by(|a, b| a.start.total_cmp(&b.start));
        trace
    }

    /// As [`Self::open`], but rejects an unsupported format. For callers that infer from missing events.
    pub fn open_supported(path: &Path) -> Result<Self> {
        let trace = Self::open(path)?;
        trace.check_version().map(|()| trace)
    }

    /// Fails if the trace has a format that this release does not know.
    pub fn check_version(&self) -> Result<()> {
        let path = &self.path;
        match self.version {
            Some(version) if !SUPPORTED_VERSIONS.contains(&version) => Err(Error::input(format!(
                "the trace {} has format {version}, and this release reads formats {} to {}",
                path.display(),
                SUPPORTED_VERSIONS.start(),
                SUPPORTED_VERSIONS.end()
            ))
            .hint("Upgrade whichever of e2e-ai and Playwright is older.")),
            _ => Ok(()),
        }
    }

    fn read(path: &Path) -> std::io::Result<Self> {
        let mut archive = open_archive(path)?;
        let mut trace = Self { path: path.to_owned(), ..Self::default() };
        let mut unpacked = 0u64;
        let mut calls: HashMap<String, Call> = HashMap::new();
        let mut stacks = HashMap::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if name.starts_with("src/") || name.starts_with("resources/src@") {
                trace.sources.insert(entry.crc32());
            }
            drop(entry);
            let kind =
                name.rsplit('.').next().filter(|_| !name.contains('/') && name != "test.trace");
            if !matches!(kind, Some("trace" | "network" | "stacks")) {
                continue;
            }
            let entry = archive.by_index(index)?;
            let size = entry.size();
            unpacked = unpacked.saturating_add(size);
            if unpacked > MAX_EVENT_BYTES {
                return Err(std::io::Error::other(format!(
                    "its events unpack to more than {} MiB",
                    MAX_EVENT_BYTES >> 20
                )));
            }
            for line in BufReader::with_capacity(1 << 16, entry.take(size)).lines() {
                let line = line?;
                // A line that was truncated by a crash, or has an unknown schema, is skipped.
                match kind {
                    Some("stacks") => stacks.extend(
                        serde_json::from_str(&line)
                            .into_iter()
                            .flat_map(RawStacks::into_call_stacks),
                    ),
                    Some("network") => trace
                        .requests
                        .extend(serde_json::from_str(&line).map(RawResource::into_request)),
                    _ => serde_json::from_str(&line)
                        .into_iter()
                        .for_each(|event| trace.add_event(event, &mut calls)),
                }
            }
        }
        trace.calls = calls
            .into_values()
            .map(|call| Call { stack: stacks.remove(&call.id).unwrap_or_default(), ..call })
            .collect();
        trace.calls.sort_by(|a, b| a.start.total_cmp(&b.start));
        trace.requests.sort_by(|a, b| a.start.total_cmp(&b.start));
        Ok(trace)
    }

    /// A response body or a screenshot. `None` if it is missing or exceeds `MAX_RESOURCE_BYTES`.
    pub fn read_resource(&self, name: &str) -> Option<Vec<u8>> {
        if let Some(text) = self.resources.get(name) {
            return Some(text.clone().into_bytes());
        }
        let mut archive = open_archive(&self.path).ok()?;
        let entry =
            archive.by_name(name).ok().filter(|entry| entry.size() <= MAX_RESOURCE_BYTES)?;
        let mut bytes = Vec::new();
        entry.take(MAX_RESOURCE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// The last screenshot at or before `time`, as a JPEG.
    pub fn read_screenshot_at(&self, time: f64) -> Option<Vec<u8>> {
        let preceding = self.screencast.iter().filter(|(frame_time, _)| *frame_time <= time);
        self.read_resource(&preceding.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    fn add_event(&mut self, event: RawEvent, calls: &mut HashMap<String, Call>) {
        match event.kind.as_str() {
            "context-options" => {
                self.version = self.version.max(event.version);
                let times = event.wall_time.zip(event.monotonic_time);
                self.clock_offset =
                    times.map(|(wall, monotonic)| wall - monotonic).or(self.clock_offset);
                self.base_url = event.options.base_url.or(self.base_url.take());
                self.test_id_attribute =
                    event.test_id_attribute_name.or(self.test_id_attribute.take())
            }
            "before" => {
                let call = Call {
                    id: event.call_id,
                    method: event.method,
                    params: event.params,
                    start: event.start_time,
                    ..Call::default()
                };
                calls.insert(call.id.clone(), call);
            }
            "after" => {
                if let Some(call) = calls.get_mut(&event.call_id) {
                    (call.end, call.result) = (Some(event.end_time), event.result);
                    call.error = (!event.error.is_null()).then(|| get_error_message(&event.error));
                }
            }
            "resource" => self.resources.extend(event.file.map(|name| (name, event.text))),
            "frame-snapshot" => self.snapshots.add_snapshot(event.snapshot),
            "event" if event.method == "pageError" => {
                let error = &event.params["error"];
                self.page_errors.push((event.time, get_error_message(error)));
                let stack = error["error"]["stack"].as_str().unwrap_or_default();
                let frames =
                    stack.lines().filter(|line| line.contains('@') || line.contains(" at "));
                let url = frames
                    .flat_map(|line| line.split([' ', '(', ')', '@']))
                    .find(|word| word.starts_with("http"));
                self.page_error_urls.push(url.unwrap_or_default().to_owned());
            }
            "event" if event.method == "dialog" => {
                let message = event.params["message"].as_str().unwrap_or_default();
                self.dialogs.push((event.time, message.to_owned()));
            }
            "console" => self.console.push(ConsoleLine {
                time: event.time,
                level: event.message_type,
                text: event.text,
            }),
            "screencast-frame" => self.screencast.extend(
                network::get_resource_name(event.file, event.sha1)
                    .map(|name| (event.timestamp, name)),
            ),
            _ => {}
        }
    }

    /// The URL of every frame snapshot, and whether it is a main frame. Includes duplicates.
    pub fn frame_urls(&self) -> impl Iterator<Item = (&str, bool)> {
        self.snapshots.urls()
    }

    /// The main frame as it was at one phase of a call.
    pub fn get_main_frame(&self, call: &Call, phase: Phase) -> Option<Dom> {
        self.get_frames(call, phase).find(|dom| dom.is_main_frame)
    }

    /// Every frame as it was at one phase of a call.
    pub fn get_frames(&self, call: &Call, phase: Phase) -> impl Iterator<Item = Dom> {
        self.snapshots.build_frames(
            &call.id,
            phase,
            self.test_id_attribute.as_deref().unwrap_or("data-testid"),
        )
    }

    /// The frame that contains the element which a call acted on or checked. See [`Dom::target`].
    pub fn find_target_frame(&self, call: &Call) -> Option<Dom> {
        [Phase::Action, Phase::After]
            .into_iter()
            .flat_map(|phase| self.get_frames(call, phase))
            .find(|dom| dom.target().is_some())
    }
}

fn open_archive(path: &Path) -> std::io::Result<zip::ZipArchive<BufReader<std::fs::File>>> {
    zip::ZipArchive::new(BufReader::new(std::fs::File::open(path)?))
        .map_err(|_| std::io::Error::other("it is truncated, or is not a zip file"))
}

fn get_error_message(error: &Value) -> String {
    error["error"]["message"]
        .as_str()
        .or(error["message"].as_str())
        .unwrap_or("an error was thrown")
        .to_owned()
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct RawEvent {
    #[serde(rename = "type")]
    kind: String,
    call_id: String,
    method: String,
    params: Value,
    result: Value,
    error: Value,
    time: f64,
    start_time: f64,
    end_time: f64,
    wall_time: Option<f64>,
    monotonic_time: Option<f64>,
    test_id_attribute_name: Option<String>,
    snapshot: Option<RawSnapshot>,
    version: Option<u32>,
    options: RawOptions,
    message_type: String,
    text: String,
    timestamp: f64,
    file: Option<String>,
    sha1: Option<String>,
}

#[derive(Deserialize, Default)]
struct RawOptions {
    #[serde(rename = "baseURL")]
    base_url: Option<String>,
}

#[derive(Deserialize)]
struct RawStacks {
    files: Vec<String>,
    /// A call's id, or in older traces its number, and its frames as `[file, line, column, function]`.
    stacks: Vec<(Value, Vec<Value>)>,
}

impl RawStacks {
    fn into_call_stacks(self) -> Vec<(String, Vec<(String, u32)>)> {
        let frame = |frame: &Value| {
            Some((self.files.get(frame[0].as_u64()? as usize)?.clone(), frame[1].as_u64()? as u32))
        };
        let id = |id: &Value| id.as_str().map_or_else(|| format!("call@{id}"), str::to_owned);
        self.stacks
            .iter()
            .map(|(call, frames)| (id(call), frames.iter().filter_map(frame).collect()))
            .collect()
    }
}
