//! The HTTP client and its retry policy, independent of any service.
//!
//! Calls block, so make them from an action or a plain thread, never from an async task.

use std::error::Error;
use std::fmt;
use std::io::Read;
use std::time::{Duration, SystemTime};

pub use reqwest;
use reqwest::StatusCode;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::HeaderMap;

const MAX_ATTEMPTS: u32 = 3;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
/// A response that requests a longer delay is not retried, and is returned to the caller.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: u64 = 32 << 20;

/// A client with the platform's certificates and proxies, for downloads that [`Http`] does not suit.
pub fn create_client_builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("e2e-ai/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

/// Whether a request may be sent more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryPolicy {
    /// The request is idempotent.
    Always,
    /// As `Always`, but a request that was delivered and then timed out is not retried.
    UnlessTimedOut,
    /// The request has side effects. It is retried only if it was not delivered or was rejected with 429.
    OnlyIfUndelivered,
}

/// A complete response with any status.
#[derive(Debug)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let parse_duration = |text: &str, unit: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok()
        };
        self.get_header("retry-after-ms").and_then(|text| parse_duration(text, 0.001)).or_else(
            || {
                let text = self.get_header("retry-after")?;
                let parse_date = || httpdate::parse_http_date(text).ok();
                parse_duration(text, 1.0).or_else(|| {
                    Some(parse_date()?.duration_since(SystemTime::now()).unwrap_or_default())
                })
            },
        )
    }

    fn is_retryable(&self, policy: RetryPolicy) -> bool {
        match (self.get_header("x-should-retry"), policy) {
            _ if self.status.is_success() => false,
            (Some("false"), _) => false,
            (_, RetryPolicy::OnlyIfUndelivered) => self.status == StatusCode::TOO_MANY_REQUESTS,
            (Some("true"), _) => true,
            _ => matches!(self.status.as_u16(), 408 | 409 | 429 | 500..),
        }
    }
}

/// No complete response was received. The message omits the URL and headers, since both can contain secrets.
#[derive(Debug)]
pub struct TransportError {
    pub may_be_delivered: bool,
    pub timed_out: bool,
    cause: String,
}

impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> Self {
        let may_be_delivered = !error.is_connect() && !error.is_builder();
        Self {
            may_be_delivered,
            timed_out: error.is_timeout(),
            cause: find_root_cause(&error.without_url()),
        }
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.cause)
    }
}

impl Error for TransportError {}

fn find_root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), find_root_cause)
}

/// A client for APIs. It follows no redirect, which could turn a POST into a GET or leak a key to another host.
#[derive(Clone)]
pub struct HttpClient {
    client: Client,
    timeout: Duration,
}

impl HttpClient {
    /// `timeout` bounds each attempt, from connecting to the last byte of the response.
    pub fn new(timeout: Duration) -> Result<Self, TransportError> {
        let client = create_client_builder().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { client, timeout })
    }

    /// Sends what `request` builds, up to three times, and returns the last response.
    ///
    /// `is_final` identifies responses that appear transient but are not, such as a 429 for an exhausted quota.
    pub fn send_request(
        &self,
        policy: RetryPolicy,
        request: impl Fn(&Client) -> RequestBuilder,
        is_final: impl Fn(&Response) -> bool,
    ) -> Result<Response, TransportError> {
        let mut attempt = 1;
        loop {
            let outcome = fetch_response(request(&self.client).timeout(self.timeout));
            let backoff = INITIAL_BACKOFF * 2u32.pow(attempt - 1);
            let delay = match &outcome {
                Ok(response) if response.is_retryable(policy) && !is_final(response) => {
                    Some(response.parse_retry_after().unwrap_or(backoff))
                }
                Err(failure) if policy == RetryPolicy::Always || !failure.may_be_delivered => {
                    Some(backoff)
                }
                Err(failure) if policy == RetryPolicy::UnlessTimedOut && !failure.timed_out => {
                    Some(backoff)
                }
                _ => None,
            };
            match delay {
                Some(delay) if attempt < MAX_ATTEMPTS && delay <= MAX_RETRY_DELAY => {
                    let cause = outcome
                        .map_or_else(|error| error.cause, |response| response.status.to_string());
                    tracing::debug!(attempt, ?delay, cause, "retrying an HTTP request");
                    std::thread::sleep(delay)
                }
                _ => return outcome,
            }
            attempt += 1;
        }
    }
}

fn fetch_response(request: RequestBuilder) -> Result<Response, TransportError> {
    let response = request.send()?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut body = Vec::new();
    let (timed_out, cause) = match response.take(MAX_RESPONSE_BYTES + 1).read_to_end(&mut body) {
        Ok(size) if size as u64 <= MAX_RESPONSE_BYTES => {
            return Ok(Response { status, headers, body });
        }
        Ok(_) => (false, format!("the reply is larger than {} MiB", MAX_RESPONSE_BYTES >> 20)),
        Err(error) => {
            let inner = error.get_ref().and_then(|inner| inner.downcast_ref::<reqwest::Error>());
            (inner.is_some_and(reqwest::Error::is_timeout), find_root_cause(&error))
        }
    };
    Err(TransportError { may_be_delivered: true, timed_out, cause })
}
