//! Finds the Whisper model: in the user's cache, in a configured directory, or on Hugging Face.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use e2e_clients::http::reqwest::StatusCode;
use e2e_clients::http::reqwest::blocking::Client;
use e2e_core::{Digest, Error, Result, process};
use e2e_engine::Job;
use sha2::{Digest as _, Sha256};

use crate::ggml::{self, SOURCE_FILES, WEIGHTS};

pub const DEFAULT_HUB_URL: &str = "https://huggingface.co";
/// Changes when the conversion does.
const CACHE_DIRECTORY: &str = "whisper-v1";
const MAX_ATTEMPTS: usize = 3;
const READ_TIMEOUT: Duration = Duration::from_secs(120);

struct PublishedModel {
    name: &'static str,
    commit: &'static str,
    /// SHA-256 of each of the `SOURCE_FILES`.
    checksums: [&'static str; 4],
}

const PREPROCESSOR_SHA256: &str =
    "9b5cd03a36fbb8a627c64d98a5b5b126ead95a77720723944487311f0110b666";
const VOCABULARY_SHA256: &str = "8f680bba319e01a653d2e8a5dbc17a9157179e0576e6ce74ce0c06356c6e24f9";
const PUBLISHED_MODELS: [PublishedModel; 3] = [
    PublishedModel {
        name: "tiny",
        commit: "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        checksums: [
            "ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98",
            PREPROCESSOR_SHA256,
            VOCABULARY_SHA256,
            "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
        ],
    },
    PublishedModel {
        name: "base",
        commit: "e37978b90ca9030d5170a5c07aadb050351a65bb",
        checksums: [
            "a153c53883a6799b6f056b4a8d1a515c9926d03994682ba88a7616618d7da0c1",
            PREPROCESSOR_SHA256,
            VOCABULARY_SHA256,
            "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b",
        ],
    },
    PublishedModel {
        name: "small",
        commit: "973afd24965f72e36ca33b3055d56a652f456b4d",
        checksums: [
            "e6a2b489da1b5aed65a8eb8d1e7466fa867ad5643a8bc138ba708bd56b2875c4",
            PREPROCESSOR_SHA256,
            VOCABULARY_SHA256,
            "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
        ],
    },
];

pub struct ModelStore<'a> {
    pub job: &'a Job,
    /// Shared by all of the user's projects.
    pub cache: PathBuf,
    pub hub_url: String,
}

impl ModelStore<'_> {
    /// The whisper.cpp file for `model`, which is a size, or a path from the project's root.
    pub fn get(&self, model: &str) -> Result<PathBuf> {
        let size = model.to_lowercase();
        let size = size.trim_start_matches("openai/").trim_start_matches("whisper-");
        if let Some(published) = PUBLISHED_MODELS.iter().find(|published| published.name == size) {
            return self.get_or_create(published.name, |file| {
                self.job.report_notice(&format!(
                    "Downloading the Whisper model `{size}` from {}. This happens once.",
                    self.hub_url
                ));
                let directory = file.with_extension("download");
                self.download_model(published, &directory)?;
                convert_to_file(&directory, file)?;
                fs::remove_dir_all(&directory)
                    .map_err(|error| Error::io("remove", &directory, error))
            });
        }
        let path = self.job.root.join(model);
        if let Ok(weights) = path.join(WEIGHTS).metadata() {
            let name = Digest::hash_bytes(format!(
                "{path:?} {} {:?}",
                weights.len(),
                weights.modified().ok()
            ));
            return self.get_or_create(&name.to_string(), |file| convert_to_file(&path, file));
        }
        let mut converted = e2e_core::fs::list_entry_names(&path);
        converted.retain(|name| name.starts_with("ggml") && name.ends_with(".bin"));
        match converted.as_slice() {
            _ if path.is_file() => Ok(path),
            [only] => Ok(path.join(only)),
            [] => Err(Error::input(format!("there is no Whisper model at `{model}`")).hint(format!(
                "Set `voice.model` to tiny, base or small, to a whisper.cpp file, or to a directory with {}.",
                SOURCE_FILES.join(", ")
            ))),
            _ => Err(Error::input(format!("`{model}` contains several models")).hint("Set `voice.model` to one of its files.")),
        }
    }

    fn get_or_create(
        &self,
        name: &str,
        create: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let directory = self.cache.join(CACHE_DIRECTORY);
        let file = directory.join(format!("{name}.bin"));
        if !file.is_file() {
            let lock = fs::create_dir_all(&directory)
                .and_then(|()| File::create(file.with_extension("lock")));
            let _guard = lock
                .and_then(|lock| lock.lock().map(|()| lock))
                .map_err(|error| Error::io("write in", &directory, error))?;
            if !file.is_file() {
                create(&file)?;
            }
        }
        Ok(file)
    }

    fn download_model(&self, model: &PublishedModel, directory: &Path) -> Result<()> {
        fs::create_dir_all(directory).map_err(|error| Error::io("create", directory, error))?;
        let repository =
            format!("{}/openai/whisper-{}", self.hub_url.trim_end_matches('/'), model.name);
        let download_error = |name: &str, reason: String| {
            match process::is_interrupted() {
            true => Error::interrupted(),
            false => Error::environment(format!("cannot download {name} from {repository}: {reason}")).hint(format!(
                "The recording is kept: run `e2e-ai transcribe` again later. Or put {} in a directory, and set `voice.model` to it.",
                SOURCE_FILES.join(", ")
            )),
        }
        };
        let client = e2e_clients::http::create_client_builder()
            .timeout(READ_TIMEOUT)
            .build()
            .map_err(|error| download_error("the model", error.to_string()))?;
        for (name, checksum) in SOURCE_FILES.into_iter().zip(model.checksums) {
            let (url, path) =
                (format!("{repository}/resolve/{}/{name}", model.commit), directory.join(name));
            let mut result = Ok(());
            for _ in 0..MAX_ATTEMPTS {
                result = download_file(&client, &url, &path, checksum, self.job);
                if result.is_ok() || process::is_interrupted() {
                    break;
                }
            }
            result.map_err(|reason| download_error(name, reason.to_string()))?;
        }
        Ok(())
    }
}

/// Downloads `url` to `path`, resuming a partial download.
fn download_file(
    client: &Client,
    url: &str,
    path: &Path,
    checksum: &str,
    job: &Job,
) -> Result<(), Box<dyn std::error::Error>> {
    if path.exists() && compute_sha256(path)? == checksum {
        return Ok(());
    }
    let mut file = File::options().create(true).append(true).open(path)?;
    let mut request = client.get(url);
    if let downloaded_bytes @ 1.. = file.metadata()?.len() {
        request = request.header("range", format!("bytes={downloaded_bytes}-"));
    }
    let mut response = request.send().map_err(e2e_clients::http::TransportError::from)?;
    match response.status() {
        StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {}
        StatusCode::OK => drop(File::create(path)?),
        status => return Err(format!("the server responded with {status}").into()),
    }

    let mut downloaded_bytes = file.metadata()?.len();
    let total = downloaded_bytes + response.content_length().unwrap_or(0);
    let mut previous_bar = String::new();
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. =
        response.read(&mut buffer).map_err(|_| "the connection was interrupted")?
    {
        if process::is_interrupted() {
            return Err("interrupted".into());
        }
        file.write_all(&buffer[..read])?;
        downloaded_bytes += read as u64;
        let bar = format_progress_bar(downloaded_bytes, total.max(downloaded_bytes));
        if bar != previous_bar {
            job.report_progress(&bar);
            previous_bar = bar;
        }
    }
    if compute_sha256(path)? != checksum {
        fs::remove_file(path)?;
        return Err("the downloaded file has the wrong checksum".into());
    }
    Ok(())
}

fn format_progress_bar(done: u64, total: u64) -> String {
    const WIDTH: usize = 25;
    let filled = (done * WIDTH as u64 / total) as usize;
    format!(
        "[{:WIDTH$}] {}% of {} MB",
        "#".repeat(filled),
        done * 100 / total,
        total.div_ceil(1_000_000)
    )
}

#[expect(clippy::disallowed_methods, reason = "the recipe names the speech model")]
fn compute_sha256(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let read @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..read]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

fn convert_to_file(directory: &Path, file: &Path) -> Result<()> {
    let staged = file.with_extension("partial");
    let write = || {
        let mut out = BufWriter::new(File::create(&staged)?);
        ggml::convert_model(directory, &mut out)?;
        out.into_inner()?.sync_all()?;
        fs::rename(&staged, file)
    };
    write().map_err(|error| {
        Error::input(format!(
            "cannot convert the Whisper model in {}: {error}",
            directory.display()
        ))
        .hint(format!(
            "It needs {} as OpenAI publishes them, and free disk space for {}.",
            SOURCE_FILES.join(", "),
            file.display()
        ))
    })
}
