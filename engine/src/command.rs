//! User-defined rules: a program with arguments, run with no shell.

use std::process::Command;

use e2e_core::{Error, Result, fs, process};

use crate::{Action, ActionResult, Job, pattern};

const MAX_DISPLAYED_OUTPUT_LINES: usize = 20;

pub(crate) struct CommandAction {
    pub argv: Vec<String>,
}

impl Action for CommandAction {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let staging = job.create_temp_directory()?;
        let stage = |directory: &str, name: &str| {
            let directory = staging.join(directory);
            std::fs::create_dir_all(&directory)
                .map_err(|error| Error::io("create", &directory, error))?;
            // Programs choose formats by extension, so a staged file keeps its name.
            let name = pattern::resolve_key_placeholder("name", name).unwrap_or(name);
            Ok::<_, Error>(
                job.get_relative_path(&directory.join(name)).to_string_lossy().into_owned(),
            )
        };
        let mut inputs = Vec::new();
        for (index, input) in job.inputs.iter().enumerate() {
            let path = match &input.path {
                Some(path) if path.starts_with('-') => format!("./{path}"),
                Some(path) if input.blob.is_none() => path.clone(),
                _ => {
                    let path = stage(&index.to_string(), &input.label)?;
                    fs::write(&job.root.join(&path), job.load_input(input)?)?;
                    path
                }
            };
            inputs.push((input, path));
        }
        let outputs = job
            .outputs
            .iter()
            .map(|(name, path)| Ok((name, stage(name, path.as_deref().unwrap_or(name))?)));
        let outputs: Vec<(&String, String)> = outputs.collect::<Result<_>>()?;

        let resolve_paths = |placeholder: &str| -> Option<Vec<&str>> {
            let inputs = inputs.iter().map(|(input, path)| (input, path.as_str()));
            Some(match placeholder.split_once('.').unwrap_or((placeholder, "")) {
                ("in", "") => {
                    inputs.filter(|(input, _)| !input.is_context).map(|(_, path)| path).collect()
                }
                ("in", label) => inputs
                    .filter(|(input, _)| input.label.split(':').next() == Some(label))
                    .map(|(_, path)| path)
                    .collect(),
                ("out", "") => vec![&outputs[0].1],
                ("out", name) => vec![&outputs.iter().find(|(output, _)| *output == name)?.1],
                _ => vec![pattern::resolve_key_placeholder(placeholder, job.key.as_deref()?)?],
            })
        };
        let mut argv = Vec::new();
        for argument in &self.argv {
            match argument
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'))
                .and_then(resolve_paths)
            {
                Some(paths) => argv.extend(paths.into_iter().map(str::to_owned)),
                None => argv.push(pattern::substitute_placeholders(argument, |name| {
                    Some(resolve_paths(name)?.join(" "))
                })),
            }
            // A script inside the project is an implicit input of the rule.
            if !argument.starts_with('/') && job.root.join(argument).is_file() {
                job.add_dependency(&pattern::normalize_path(argument))?;
            }
        }

        let (program, arguments) =
            argv.split_first().ok_or_else(|| Error::input("the rule's `command` is empty"))?;
        let process_output =
            process::run(Command::new(program).args(arguments).current_dir(&job.root), |_| ())?;
        if !process_output.status.success() {
            let message = format!(
                "`{program}` failed ({})\n{}",
                process_output.status,
                process_output.get_last_lines(MAX_DISPLAYED_OUTPUT_LINES)
            );
            return Err(Error::failed(message.trim_end())
                .hint(format!("Check the `command` of rule `{}`.", job.rule)));
        }
        let mut result = ActionResult::default();
        for (name, path) in outputs {
            let bytes = fs::read(&job.root.join(path))?.ok_or_else(|| {
                Error::failed(format!("`{program}` ended without writing its output"))
                    .hint(format!("Have the `command` of rule `{}` write to {{out}}.", job.rule))
            })?;
            result = result.with_output(name, bytes);
        }
        Ok(result)
    }
}
