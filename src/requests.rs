//! Converts command-line arguments into a request to the engine.

use e2e_core::{Error, Result, check_key};
use e2e_engine::{Request, Target};
use e2e_project::config::OutputTarget;
use e2e_scenario::Scenario;
use e2e_test_runner::evidence::Selection;

use crate::Workspace;

impl Workspace {
    /// Each target is a step's name, a path or a key.
    pub fn create_request(&self, targets: &[String], key: Option<&str>) -> Result<Request> {
        let mut request = Request {
            keys: Vec::from_iter(key.map(|key| self.project.resolve_key(key)).transpose()?),
            ..Request::default()
        };
        for target in targets {
            let is_step = self
                .engine
                .spec()
                .rules()
                .iter()
                .any(|rule| rule.name.eq_ignore_ascii_case(target));
            match self.resolve_key(target) {
                _ if is_step => request.targets.push(Target::Rule(target.clone())),
                Some(key) => request.keys.push(key),
                None => request.targets.push(Target::Path(self.resolve_target_path(target))),
            }
        }
        Ok(request)
    }

    /// Resolves `argument` against the current directory, or else the root, which reports' paths are relative to.
    fn resolve_target_path(&self, argument: &str) -> String {
        let (from_cwd, from_root) =
            (self.project.resolve_argument_path(argument), argument.replace('\\', "/"));
        let is_built = |path: &str| self.engine.spec().find_producer(path).is_some();
        let is_plain_name = !argument.contains(['/', '.', '\\']);
        if !is_built(&from_cwd) && (is_built(&from_root) || is_plain_name) {
            from_root
        } else {
            from_cwd
        }
    }

    fn resolve_key(&self, argument: &str) -> Option<String> {
        let key = self.project.resolve_key(argument).ok()?;
        let known =
            self.engine.list_keys().into_iter().find(|known| known.eq_ignore_ascii_case(&key));
        // An issue key is valid even before it has any file.
        known.or(key
            .rsplit_once('-')
            .is_some_and(|(_, number)| number.parse::<u64>().is_ok())
            .then_some(key))
    }

    /// One step, cut on both sides. `subject` is a key, or a file to bind as the output of `subject_rule`.
    pub fn create_step_request(
        &self,
        step: &str,
        subject_rule: &str,
        subject: Option<&str>,
        key: Option<&str>,
    ) -> Result<Request> {
        let mut request = Request { only: true, ..self.create_request(&[step.to_owned()], key)? };
        if ["generate", "qa"].contains(&step)
            && self.project.config.output_target != OutputTarget::Markdown
        {
            request
                .targets
                .extend(Target::from_rules(self.engine.spec().get_group_rules("extra", "zephyr")));
        }
        let Some(subject) = subject else {
            return if key.is_some() {
                Ok(request)
            } else {
                Err(Error::input(format!("`{step}` needs a key or a file"))
                    .hint(format!("Run `e2e-ai {step} --key PROJ-101`.")))
            };
        };
        let path = self.resolve_target_path(subject);
        match self.engine.spec().find_producer(&path) {
            Some((rule, Some(path_key))) if key.is_none() && !rule.is_interactive() => {
                request.keys = vec![path_key]
            }
            found if self.project.root.join(&path).is_file() => {
                let key = request
                    .keys
                    .pop()
                    .or(found.and_then(|(_, key)| key))
                    .unwrap_or_else(|| self.derive_key(step, &path));
                request.bind.push((subject_rule.to_owned(), Some(key.clone()), path));
                request.keys = vec![key];
            }
            _ if subject.contains(['/', '.']) && !subject.contains("://") => {
                return Err(create_not_found_error(subject));
            }
            _ => request.keys = vec![self.project.resolve_key(subject)?],
        }
        Ok(request)
    }

    pub fn has_scenario_or_test(&self, key: &str) -> bool {
        let paths =
            ["scenario", "generate"].map(|rule| self.engine.spec().get_output_path(rule, key));
        paths.iter().any(|path| self.project.root.join(path).is_file())
    }

    /// A key for a file outside the project's layout: its scenario's `issueKey`, or else its file name.
    fn derive_key(&self, step: &str, path: &str) -> String {
        let scenario = self
            .project
            .read_text(path)
            .ok()
            .flatten()
            .and_then(|text| Scenario::parse(path, &text).ok());
        let name = path.rsplit('/').next().unwrap_or(path);
        // A revision keeps the whole name, so that it never collides with the receipt of a real key.
        let name = if step == "refine" { name } else { name.split('.').next().unwrap_or(name) };
        let name: String = name
            .chars()
            .map(|c| if c.is_alphanumeric() || c == '.' { c } else { '-' })
            .take(40)
            .collect();
        let issue_key =
            scenario.and_then(|scenario| self.project.resolve_key(&scenario.issue_key).ok());
        issue_key
            .unwrap_or_else(|| if check_key(&name).is_ok() { name } else { format!("file-{name}") })
    }

    /// Generated tests run as their keys' evidence, and any other as part of the suite. With
    /// nothing named, all of both run.
    pub fn create_test_request(
        &self,
        paths: &[String],
        key: Option<&str>,
    ) -> Result<(Request, Selection)> {
        let mut request = Request {
            only: true,
            rerun: vec!["test".into(), "suite".into()],
            ..self.create_request(&[], key)?
        };
        let mut selection = Selection::default();
        for argument in paths {
            let path = self.resolve_target_path(argument);
            match self.engine.spec().find_producer(&path) {
                Some((rule, Some(key))) if rule.name == "generate" => request.keys.push(key),
                _ if self.project.root.join(&path).exists() => {
                    request.keys.extend(self.list_keys_in_directory(&path));
                    selection.paths.push(path);
                }
                _ => request.keys.push(
                    self.resolve_key(argument).ok_or_else(|| create_not_found_error(argument))?,
                ),
            }
        }
        let is_everything = paths.is_empty() && key.is_none();
        let steps = [
            ("test", is_everything || !request.keys.is_empty()),
            ("suite", is_everything || !selection.paths.is_empty()),
        ];
        request.targets = steps
            .into_iter()
            .filter(|(_, is_selected)| *is_selected)
            .map(|(step, _)| Target::Rule(step.into()))
            .collect();
        Ok((request, selection))
    }

    /// The keys whose generated tests are in `directory`.
    fn list_keys_in_directory(&self, directory: &str) -> Vec<String> {
        let mut keys = self.engine.list_keys();
        keys.retain(|key| {
            let test = self.project.root.join(self.engine.spec().get_output_path("generate", key));
            test.starts_with(self.project.root.join(directory)) && test.is_file()
        });
        keys
    }
}

fn create_not_found_error(argument: &str) -> Error {
    Error::input(format!("{argument} does not exist"))
        .hint("Give a path relative to the current directory, or a key with --key.")
}
