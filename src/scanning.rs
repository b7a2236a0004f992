//! Requests for the scanner's steps, and the push of their result.

use e2e_analysis::qa_map::push::Server;
use e2e_core::{Error, Result, fs};
use e2e_engine::{Request, Target};

use crate::{Format, Workspace};

impl Workspace {
    /// `output` is relative to the current directory. With `no_cache`, every file is read and parsed again.
    pub fn create_scan_request(&self, output: Option<&str>, no_cache: bool) -> Result<Request> {
        let rules = self.engine.spec().get_group_rules("command", "scan");
        Ok(Request {
            targets: Target::from_rules(["scan"]),
            rerun: if no_cache { rules.to_vec() } else { Vec::new() },
            bind: Vec::from_iter(self.bind_output("scan", output, Format::Scan)?),
            ..Request::default()
        })
    }

    /// Analyzes a scan as it is, without scanning again.
    pub fn create_analyze_request(
        &self,
        scan_file: Option<&str>,
        output: Option<&str>,
    ) -> Result<Request> {
        let scan = self.find_step_file("scan", scan_file)?;
        let input = scan_file.map(|_| ("scan".into(), None, scan));
        Ok(Request {
            targets: Target::from_rules(self.engine.spec().get_group_rules("command", "analyze")),
            only: true,
            bind: input
                .into_iter()
                .chain(self.bind_output("analyze", output, Format::Map)?)
                .collect(),
            ..Request::default()
        })
    }

    /// Posts a QA map, and returns the server's reply.
    pub fn push_map(
        &self,
        map_file: Option<&str>,
        commit_sha: Option<&str>,
    ) -> Result<serde_json::Value> {
        let config = &self.project.config.push;
        let server = Server::new(config.api_url.as_deref(), config.api_key.as_deref())?;
        let path = self.find_step_file("analyze", map_file)?;
        server.push(
            &path,
            &fs::read(&self.project.root.join(&path))?.unwrap_or_default(),
            commit_sha,
        )
    }

    fn bind_output(
        &self,
        rule: &str,
        argument: Option<&str>,
        format: Format,
    ) -> Result<Option<(String, Option<String>, String)>> {
        argument
            .map(|argument| Ok((rule.into(), None, self.check_output_path(argument, format)?)))
            .transpose()
    }

    /// The path in `argument`, or else the output of `step`. Fails if that file does not exist.
    pub(crate) fn find_step_file(&self, step: &str, argument: Option<&str>) -> Result<String> {
        let path = argument.map_or_else(
            || self.engine.spec().get_output_path(step, ""),
            |argument| self.project.resolve_argument_path(argument),
        );
        if self.project.root.join(&path).is_file() {
            return Ok(path);
        }
        Err(Error::input(format!("there is no file {}", argument.unwrap_or(&path)))
            .hint(format!("Create it with `e2e-ai {step}`, or give the path of another.")))
    }
}
