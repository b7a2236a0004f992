//! The cache that machines share, on S3, GCS, Azure or a directory. Its errors never fail a build.

mod credentials;
mod envelope;
mod location;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use e2e_core::{Result, SharedCache};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use self::location::Location;

/// The project's shared cache, if it has one. Nothing connects before the first request.
pub fn open(project: &Project, warn: fn(&str)) -> Result<Option<Arc<dyn SharedCache>>> {
    let Some(url) = &project.config.shared_cache.url else { return Ok(None) };
    Ok(Some(Arc::new(Remote {
        location: Location::parse(url, &project.root)?,
        project: project.clone(),
        warn,
        connection: OnceLock::new(),
        known_secrets: OnceLock::new(),
        is_unavailable: AtomicBool::new(false),
        is_read_only: AtomicBool::new(project.config.shared_cache.read_only),
        has_corrupt_entry: AtomicBool::new(false),
    })))
}

struct Remote {
    location: Location,
    project: Project,
    warn: fn(&str),
    connection: OnceLock<Option<Connection>>,
    known_secrets: OnceLock<Redactor>,
    /// One failure disables all later requests, so that an outage costs one timeout.
    is_unavailable: AtomicBool,
    is_read_only: AtomicBool,
    has_corrupt_entry: AtomicBool,
}

struct Connection {
    store: Box<dyn ObjectStore>,
    runtime: Option<Runtime>,
}

impl Drop for Connection {
    /// A plain drop panics on a thread of another runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}", self.location)
    }
}

impl Remote {
    fn open_connection(&self) -> Result<Connection, String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Some(runtime.map_err(|error| error.to_string())?);
        Ok(Connection { store: self.location.create_store(&self.project)?, runtime })
    }

    /// `None` when the cache is unavailable.
    fn send_request<T>(&self, request: impl AsyncFnOnce(&dyn ObjectStore) -> T) -> Option<T> {
        let open_connection =
            || self.open_connection().inspect_err(|reason| self.mark_unavailable(reason)).ok();
        let connection = self.connection.get_or_init(open_connection).as_ref()?;
        let runtime =
            connection.runtime.as_ref().filter(|_| !self.is_unavailable.load(Ordering::SeqCst))?;
        Some(runtime.block_on(request(&*connection.store)))
    }

    fn mark_unavailable(&self, reason: &str) {
        self.warn_once(
            &self.is_unavailable,
            &format!("cannot be used, so only the local cache is used: {reason}"),
        );
    }

    fn warn_once(&self, flag: &AtomicBool, message: &str) {
        if !flag.swap(true, Ordering::SeqCst) {
            (self.warn)(
                &self
                    .secrets()
                    .redact_text(&format!("the shared cache {} {message}", self.location)),
            );
        }
    }

    fn secrets(&self) -> &Redactor {
        self.known_secrets.get_or_init(|| Redactor::from_project(&self.project).unwrap_or_default())
    }

    fn get_object_path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.location.prefix()))
    }
}

/// The innermost cause, on one line and with no query, which may contain a signature.
fn format_root_cause(error: &object_store::Error) -> String {
    const MAX_CHARS: usize = 240;
    let xml_or_query_pattern = e2e_core::pattern!(r"(?s)<\?xml.*?<Code>(\w+)</Code>.*|\?\S+");
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let text = causes.last().map(ToString::to_string).unwrap_or_default();
    let text = xml_or_query_pattern.replace_all(&text, "$1");
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_CHARS).collect()
}

impl SharedCache for Remote {
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let fetched = self.send_request(async |store| {
            let object = store.get(&self.get_object_path(name)).await?;
            if object.meta.size > envelope::MAX_BYTES {
                Ok(Default::default())
            } else {
                object.bytes().await
            }
        })?;
        match fetched {
            Ok(encoded) => envelope::decode_entry(name, &encoded).or_else(|| {
                let message = format!("has a corrupt entry, {name}, so it is recomputed");
                self.warn_once(&self.has_corrupt_entry, &message);
                None
            }),
            Err(object_store::Error::NotFound { .. }) => None,
            Err(error) => {
                self.mark_unavailable(&format_root_cause(&error));
                None
            }
        }
    }

    fn put(&self, name: &str, bytes: &[u8]) -> bool {
        if self.is_read_only.load(Ordering::SeqCst) {
            return false;
        }
        let sent = self.send_request(async |store| {
            store.put(&self.get_object_path(name), envelope::encode_entry(name, bytes).into()).await
        });
        if let Some(Err(error)) = &sent {
            let message = format!(
                "rejects writes, so results are only cached locally: {}",
                format_root_cause(error)
            );
            self.warn_once(&self.is_read_only, &message);
        }
        matches!(sent, Some(Ok(_)))
    }

    fn list_entries(&self, directory: &str) -> Vec<String> {
        let listed = self.send_request(async |store| {
            store.list_with_delimiter(Some(&self.get_object_path(directory))).await
        });
        let listed = listed.and_then(|listed| {
            listed.inspect_err(|error| self.mark_unavailable(&format_root_cause(error))).ok()
        });
        let mut objects = listed.map(|listed| listed.objects).unwrap_or_default();
        objects.sort_by_key(|object| std::cmp::Reverse(object.last_modified));
        let names = objects.iter().filter_map(|object| object.location.filename());
        names.map(|name| format!("{directory}/{name}")).collect()
    }

    fn contains_secret(&self, bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        e2e_core::redaction::contains_credential(&text) || self.secrets().redact_text(&text) != text
    }
}
