//! `cache`: inspects and trims the cache.

use e2e_core::Result;
use e2e_project::Store;
use indicatif::HumanBytes;
use serde_json::json;

use crate::cli::{CacheCommand, Global};
use crate::output::Output;

pub fn run(global: &Global, command: &CacheCommand) -> Result<Output> {
    let workspace = global.open_workspace()?;
    let engine = &workspace.engine;
    let before = engine.cache_size();
    match command {
        CacheCommand::Ls => {
            let entries = engine.cache_entries();
            let lines = entries.iter().map(|entry| {
                let (size, suffix) = (
                    HumanBytes(entry.bytes).to_string(),
                    if entry.failed { " (failed)" } else { "" },
                );
                format!(
                    "{:.8}  {}  {size:>10}  {}{suffix}\n",
                    entry.key.to_string(),
                    entry.date,
                    entry.node
                )
            });
            return Ok(Output::new(lines.collect::<String>(), json!({ "entries": entries })));
        }
        CacheCommand::Stats => {
            let (directory, results) = (&engine.store_directory, engine.cache_entries().len());
            let mut text = format!(
                "{}\nresults: {results}\nfiles:   {}\nsize:    {}\n",
                directory.display(),
                before.files,
                HumanBytes(before.bytes)
            );
            let stores = Store::ALL.map(|store| store.measure_usage(&workspace.project));
            text.extend(stores.iter().filter(|store| store.files > 0).map(|store| {
                format!("{}: {} in {}\n", store.name, HumanBytes(store.bytes), store.path)
            }));
            return Ok(Output::new(
                text,
                json!({ "folder": directory, "results": results, "files": before.files, "bytes": before.bytes, "stores": stores }),
            ));
        }
        CacheCommand::Gc => engine.collect_garbage()?,
        CacheCommand::Clear => engine.clear_cache()?,
    }
    let remaining = engine.cache_size().bytes;
    let freed = before.bytes.saturating_sub(remaining);
    Ok(Output::new(
        format!("Freed {}; {} left.\n", HumanBytes(freed), HumanBytes(remaining)),
        json!({ "freedBytes": freed, "bytes": remaining }),
    ))
}
