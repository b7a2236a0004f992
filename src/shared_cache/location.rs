//! The shared cache's location, and the client for each storage backend.

use std::path::{Path, PathBuf};
use std::time::Duration;

use e2e_core::{Error, Result, fs};
use e2e_project::Project;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use url::Url;

use crate::shared_cache::credentials::{self, Cloud, Variables};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Applies to each socket read, so that a large entry can finish and an unresponsive server times out.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub enum Location {
    Directory(PathBuf),
    Bucket(Url, Cloud),
}

impl Location {
    pub fn parse(text: &str, root: &Path) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Directory(fs::normalize_path(&root.join(text))));
        }
        let url =
            Url::parse(text).ok().filter(|url| url.password().is_none() && url.query().is_none());
        let location = url.and_then(|url| match Cloud::from_scheme(url.scheme()) {
            Some(cloud) => url.has_host().then_some(Self::Bucket(url, cloud)),
            None => url.to_file_path().ok().filter(|_| url.scheme() == "file").map(Self::Directory),
        });
        // The error omits `text`, since an invalid URL may contain a key.
        location.ok_or_else(|| {
            Error::input("the shared cache's URL is invalid or unsupported").hint(
                "Set `sharedCache.url` or E2E_AI_SHARED_CACHE to s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or a directory.",
            )
        })
    }

    pub fn prefix(&self) -> &str {
        match self {
            Self::Directory(_) => "",
            Self::Bucket(url, _) => url.path(),
        }
    }

    pub fn create_store(&self, project: &Project) -> Result<Box<dyn ObjectStore>, String> {
        let (url, cloud) = match self {
            Self::Bucket(url, cloud) => (url, *cloud),
            Self::Directory(directory) => {
                std::fs::create_dir_all(directory).map_err(|error| error.to_string())?;
                return box_store(LocalFileSystem::new_with_prefix(directory));
            }
        };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let variables: Variables = names
            .chain(project.env.file_variables().keys().cloned())
            .filter(|name| name.starts_with(cloud.variable_prefix()))
            .filter_map(|name| project.env.get(&name).map(|value| (name, value)))
            .collect();
        if !project.config.shared_cache.instance_credentials {
            cloud.check_credentials(&variables)?;
        }
        let is_plain_http = variables
            .iter()
            .any(|(name, value)| name.contains("ENDPOINT") && value.starts_with("http://"));
        let options = ClientOptions::new()
            .with_allow_http(is_plain_http)
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_read_timeout(READ_TIMEOUT)
            .with_timeout(REQUEST_TIMEOUT);
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: CONNECT_TIMEOUT,
            ..RetryConfig::default()
        };
        // The three builders have the same methods and no common trait.
        macro_rules! build {
            ($builder:ty) => {{
                let builder = <$builder>::new()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_client_options(options);
                let settings = credentials::parse_options(&variables);
                box_store(
                    settings
                        .fold(builder, |builder, (key, value)| builder.with_config(key, value))
                        .build(),
                )
            }};
        }
        match cloud {
            Cloud::Aws => build!(AmazonS3Builder),
            Cloud::Google => build!(GoogleCloudStorageBuilder).map_err(|cause| {
                credentials::explain_unsupported_google_type(&variables).unwrap_or(cause)
            }),
            Cloud::Azure => build!(MicrosoftAzureBuilder),
        }
    }
}

fn box_store(
    store: object_store::Result<impl ObjectStore>,
) -> Result<Box<dyn ObjectStore>, String> {
    store
        .map(|store| Box::new(store) as _)
        .map_err(|error| crate::shared_cache::format_root_cause(&error))
}

impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Directory(directory) => directory.display().fmt(formatter),
            Self::Bucket(url, _) => url.fmt(formatter),
        }
    }
}
