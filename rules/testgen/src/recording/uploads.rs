//! Codegen keeps only the base name of an uploaded file, so the file has to be found again.

use std::path::{Path, PathBuf};

use e2e_core::fs;
use e2e_project::{Project, playwright_config};
use e2e_scenario::Operation;

/// Points each upload at the project's file of that name, or marks it as a sample when there is none.
pub(super) fn resolve_upload_paths(operations: &mut [Operation], project: &Project, key: &str) {
    for upload in operations.iter_mut().filter(|operation| operation.has_verb(&["setInputFiles"])) {
        // Playwright resolves the paths from its working directory.
        let directory = &playwright_config::find_working_directory(project);
        let find = |name: &str| {
            Some(fs::get_relative_path(
                directory,
                &find_upload_file(project, directory, key, name)?,
            ))
        };
        match upload.texts().into_iter().map(find).collect::<Option<Vec<String>>>() {
            Some(mut paths) if upload.value.is_string() => upload.value = paths.remove(0).into(),
            Some(paths) => upload.value = paths.into(),
            None => upload.is_sample = true,
        }
    }
}

fn find_upload_file(project: &Project, directory: &Path, key: &str, name: &str) -> Option<PathBuf> {
    let paths = &project.config.paths;
    let preferred_directories = [
        project.root.join(&paths.tests).join(key),
        directory.to_owned(),
        project.root.join(&paths.working_dir).join(key),
    ];
    let search_project = || {
        let mut walk = ignore::WalkBuilder::new(&project.root);
        let entries = walk
            .require_git(false)
            .filter_entry(|entry| entry.file_name() != "node_modules")
            .build()
            .flatten();
        let files =
            entries.filter(|entry| entry.file_name() == name).map(|entry| entry.into_path());
        files.min_by_key(|path| (path.components().count(), path.clone()))
    };
    preferred_directories
        .into_iter()
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .or_else(search_project)
}
