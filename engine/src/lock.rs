//! The project's write lock. The operating system releases it when the process exits for any reason.

use std::fs::File;
use std::path::Path;

use e2e_core::{Error, Result, fs};

/// The lock file is non-empty only while it is held, so content at acquisition means that the holder was killed.
pub(crate) struct Lock(File);

impl Lock {
    pub const FILE_NAME: &str = "build.lock";

    /// `on_recover` runs if the last holder was killed.
    pub fn acquire(
        cache: &Path,
        on_wait: impl FnOnce(),
        on_recover: impl FnOnce(),
    ) -> Result<Self> {
        let path = cache.join(Self::FILE_NAME);
        if !path.exists() {
            fs::write(&cache.join(".gitignore"), "*\n")?;
        }
        let lock = || {
            let file = File::options().create(true).write(true).truncate(false).open(&path)?;
            if file.try_lock().is_err() {
                on_wait();
                file.lock()?;
            }
            if file.metadata()?.len() > 0 {
                on_recover();
            }
            file.set_len(1)?;
            Ok::<_, std::io::Error>(Self(file))
        };
        lock().map_err(|error| Error::io("lock", &path, error))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
