//! A lower bound for a rescan: walks a tree and calls `stat` on each source file, on all cores. With the argument
//! `read`, it also reads each file, as a scan of a fresh checkout must.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

fn main() {
    let should_read = std::env::args().nth(1).is_some_and(|mode| mode == "read");
    let (directories, pending_count, bytes) = (Mutex::new(vec![PathBuf::from(".")]), AtomicUsize::new(1), AtomicU64::new(0));
    let work = || {
        while pending_count.load(SeqCst) > 0 {
            let Some(directory) = directories.lock().unwrap().pop() else { continue };
            for entry in directory.read_dir().unwrap().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || ["node_modules", "dist", "build", "__tests__"].contains(&&*name) {
                    continue;
                } else if entry.file_type().unwrap().is_dir() {
                    pending_count.fetch_add(1, SeqCst);
                    directories.lock().unwrap().push(entry.path());
                } else if [".ts", ".tsx", ".js", ".jsx"].iter().any(|extension| name.ends_with(extension))
                    && ![".test.", ".spec.", ".d.ts"].iter().any(|marker| name.contains(marker))
                {
                    let size = match should_read {
                        true => std::fs::read(entry.path()).map(|content| content.len() as u64),
                        false => entry.metadata().map(|metadata| metadata.len()),
                    };
                    bytes.fetch_add(size.unwrap_or(0), SeqCst);
                }
            }
            pending_count.fetch_sub(1, SeqCst);
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(work);
        }
    });
    println!("{}", bytes.into_inner());
}
