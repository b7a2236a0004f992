//! Makes Playwright use the system's Chromium and ffmpeg when its bundled ones are not installed.
//!
//! Playwright looks for both under `PLAYWRIGHT_BROWSERS_PATH`. A directory of links there serves tests,
//! codegen and a project's global set-up alike, which a launch option would not.

use std::path::{Path, PathBuf};
use std::process::Command;

use e2e_core::{Digest, Error, Result, fs};
use e2e_project::Project;

use crate::install::{Installation, read_json};

const SYSTEM_CHROMIUMS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];

/// Where each Playwright release since 1.40 expects the executables, inside their directories.
const CHROMIUM_PATHS: [&str; 6] = [
    "chrome-linux/chrome",
    "chrome-linux64/chrome",
    "chrome-linux-arm64/chrome",
    "chrome-mac/Chromium.app/Contents/MacOS/Chromium",
    "chrome-mac-x64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
    "chrome-mac-arm64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
];
const HEADLESS_SHELL_PATHS: [&str; 6] = [
    "chrome-linux/headless_shell",
    "chrome-mac/headless_shell",
    "chrome-headless-shell-linux64/chrome-headless-shell",
    "chrome-headless-shell-linux-arm64/chrome-headless-shell",
    "chrome-headless-shell-mac-x64/chrome-headless-shell",
    "chrome-headless-shell-mac-arm64/chrome-headless-shell",
];
/// Names a file, to which a system browser's launcher writes the browser's path.
pub(crate) const LAUNCH_LOG_VARIABLE: &str = "E2E_AI_BROWSER_LAUNCH_LOG";
/// Each worker prints this because of a variable that [`Browsers::env`] sets.
pub(crate) const VALIDATION_NOTICE: &str = "Skipping host requirements validation";
const FFMPEG_PATHS: [&str; 2] = ["ffmpeg-linux", "ffmpeg-mac"];

#[derive(Debug, Clone, Default)]
pub struct Browsers {
    /// To be set for every Playwright process.
    pub env: Vec<(&'static str, String)>,
    pub has_bundled_chromium: bool,
    /// The system's Chromium, when it is the fallback for Playwright's.
    pub system_chromium: Option<PathBuf>,
    pub has_ffmpeg: bool,
}

impl Browsers {
    pub fn create_missing_error() -> Error {
        Error::environment("no browser is installed for Playwright").hint("Run `npx playwright install --with-deps`, or install Chromium with the system's package manager.")
    }

    pub fn prepare_links(project: &Project, installation: &Installation) -> Result<Self> {
        let registry = get_registry_directory(project, installation);
        let manifest = read_json(&installation.core.join("browsers.json"));
        let get_directory_name = |name: &str| {
            let entry =
                manifest["browsers"].as_array()?.iter().find(|entry| entry["name"] == name)?;
            Some(format!("{}-{}", name.replace('-', "_"), entry["revision"].as_str()?))
        };
        let find_missing = |name: &str| {
            get_directory_name(name).filter(|directory| !registry.join(directory).is_dir())
        };

        let chromium = find_system_chromium(project).filter(|_| cfg!(unix));
        let ffmpeg =
            which::which("ffmpeg").ok().filter(|_| cfg!(unix) && find_missing("ffmpeg").is_some());
        let ffmpeg = ffmpeg.filter(|program| can_encode_vp8(project, program));
        let shell = find_system_headless_shell(project).or_else(|| chromium.clone());
        let candidates = [
            (find_missing("chromium"), &CHROMIUM_PATHS[..], &chromium),
            (find_missing("chromium-headless-shell"), &HEADLESS_SHELL_PATHS[..], &shell),
            (find_missing("ffmpeg"), &FFMPEG_PATHS[..], &ffmpeg),
        ];
        let browser_links: Vec<BrowserLink> = candidates
            .into_iter()
            .filter_map(|(directory, paths, program)| {
                Some(BrowserLink { directory: directory?, paths, program: program.clone()? })
            })
            .collect();
        let has_bundled_chromium =
            find_missing(if get_directory_name("chromium-headless-shell").is_some() {
                "chromium-headless-shell"
            } else {
                "chromium"
            })
            .is_none();
        let mut browsers = Self {
            has_bundled_chromium,
            has_ffmpeg: find_missing("ffmpeg").is_none(),
            ..Self::default()
        };
        if browser_links.is_empty() {
            return Ok(browsers);
        }
        let installed = fs::list_entry_names(&registry);
        let digest = Digest::hash_bytes(format!(
            "{LAUNCH_LOG_VARIABLE}{browser_links:?}{registry:?}{installed:?}"
        ));
        let links_directory = project.get_cache_directory().join(format!("browsers/{digest}"));
        if !links_directory.is_dir() {
            create_links(&links_directory, &browser_links, &registry, &installed)
                .map_err(|error| Error::io("create", &links_directory, error))?;
        }
        browsers.has_ffmpeg = get_directory_name("ffmpeg")
            .is_some_and(|directory| links_directory.join(directory).is_dir());
        browsers
            .env
            .push(("PLAYWRIGHT_BROWSERS_PATH", links_directory.to_string_lossy().into_owned()));
        if !has_bundled_chromium && chromium.is_some() {
            browsers.system_chromium = chromium;
            browsers.env.push(("PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS", "1".into()));
            // Playwright before 1.49 asks for the old headless mode, which Chromium no longer has.
            browsers.env.push(("PLAYWRIGHT_CHROMIUM_USE_HEADLESS_NEW", "1".into()));
        }
        Ok(browsers)
    }
}

fn find_system_chromium(project: &Project) -> Option<PathBuf> {
    match project.env.get("E2E_AI_CHROMIUM") {
        Some(configured) => which::which(configured).ok(),
        None => SYSTEM_CHROMIUMS.iter().find_map(|name| which::which(name).ok()),
    }
}

/// The headless shell starts much faster than the full browser.
fn find_system_headless_shell(project: &Project) -> Option<PathBuf> {
    let is_unconfigured = cfg!(unix) && project.env.get("E2E_AI_CHROMIUM").is_none();
    which::which("chromium-headless-shell").ok().filter(|_| is_unconfigured)
}

/// Where Playwright installs its browsers.
fn get_registry_directory(project: &Project, installation: &Installation) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default();
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    match project.env.get("PLAYWRIGHT_BROWSERS_PATH").map(PathBuf::from) {
        Some(path) if path == Path::new("0") => installation.core.join(".local-browsers"),
        Some(path) => installation.working_directory.join(path),
        None if cfg!(target_os = "macos") => home.join("Library/Caches/ms-playwright"),
        None if cfg!(windows) => variable("LOCALAPPDATA")
            .unwrap_or_else(|| home.join("AppData/Local"))
            .join("ms-playwright"),
        None => {
            variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("ms-playwright")
        }
    }
}

#[derive(Debug)]
struct BrowserLink {
    directory: String,
    paths: &'static [&'static str],
    program: PathBuf,
}

fn create_links(
    links_directory: &Path,
    browser_links: &[BrowserLink],
    registry: &Path,
    installed: &[String],
) -> std::io::Result<()> {
    let parent = links_directory.parent().unwrap_or(links_directory);
    std::fs::create_dir_all(parent)?;
    let staged = tempfile::tempdir_in(parent)?;
    for name in installed {
        create_symlink(&registry.join(name), &staged.path().join(name))?;
    }
    for link in browser_links {
        for path in link.paths {
            let path = staged.path().join(&link.directory).join(path);
            match link.directory.starts_with("ffmpeg") {
                true => create_symlink(&link.program, &path)?,
                false => write_launcher(&link.program, &path)?,
            }
        }
    }
    // Another process may have won the race, with the same links.
    std::fs::rename(staged.path(), links_directory)
        .or_else(|error| if links_directory.is_dir() { Ok(()) } else { Err(error) })
}

/// Writes a script, since Chrome on macOS loads its frameworks relative to the path that started it.
fn write_launcher(browser: &Path, path: &Path) -> std::io::Result<()> {
    let browser = browser.to_string_lossy().replace('\'', r"'\''");
    let script = format!(
        "#!/bin/sh\nprintf %s '{browser}' >\"${{{LAUNCH_LOG_VARIABLE}:-/dev/null}}\"\nexec '{browser}' \"$@\"\n"
    );
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::write(path, script)?;
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}

/// Playwright records VP8, and fails the test when ffmpeg cannot. The answer is cached, since ffmpeg starts slowly.
fn can_encode_vp8(project: &Project, ffmpeg: &Path) -> bool {
    let modified = ffmpeg.metadata().and_then(|metadata| metadata.modified()).ok();
    let digest = Digest::hash_bytes(format!("{ffmpeg:?}{modified:?}"));
    let marker = project.get_user_cache_directory().join(format!("vp8-encoders/{digest}"));
    let has_encoder = || {
        let output = Command::new(ffmpeg).arg("-encoders").output();
        output.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("libvpx"))
    };
    marker.exists() || has_encoder().then(|| fs::write(&marker, "")).is_some()
}

fn create_symlink(target: &Path, path: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}
