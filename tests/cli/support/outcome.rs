use std::process::Command;

use serde_json::Value;

/// The exit code and output of one process.
pub struct Outcome {
    /// `None` when a signal terminated the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null unless stdout is one JSON document.
    pub json: Value,
}

impl Outcome {
    pub fn from_command(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn assert_output_contains(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "{text:?} is not in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn nodes(&self) -> &[Value] {
        self.json["nodes"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Returns the rule name of each node in `state`, in order.
    pub fn list_rules_in_state(&self, state: &str) -> Vec<&str> {
        self.nodes()
            .iter()
            .filter(|node| node["state"] == state)
            .filter_map(|node| node["rule"].as_str())
            .collect()
    }

    /// Returns the first node that matches `name`: a rule, or a rule and a key such as `qa A-1`.
    #[track_caller]
    pub fn get_node(&self, name: &str) -> &Value {
        let (rule, key) =
            name.split_once(' ').map_or((name, None), |(rule, key)| (rule, Some(key)));
        let node = self
            .nodes()
            .iter()
            .find(|node| node["rule"] == rule && key.is_none_or(|key| node["key"] == key));
        node.unwrap_or_else(|| panic!("there is no node {name} in:\n{}", self.stdout))
    }

    #[track_caller]
    pub fn get_state(&self, name: &str) -> &str {
        self.get_node(name)["state"].as_str().unwrap()
    }

    #[track_caller]
    pub fn get_reason(&self, name: &str) -> &str {
        self.get_node(name)["reason"].as_str().unwrap()
    }

    /// Asserts that there are nodes, and that each is fresh.
    #[track_caller]
    pub fn assert_all_fresh(self) -> Self {
        assert!(
            !self.nodes().is_empty()
                && self.list_rules_in_state("fresh").len() == self.nodes().len(),
            "{}",
            self.stdout
        );
        self.assert_success()
    }
}
