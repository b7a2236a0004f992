//! The per-rule plan for a request: targets, cuts and forced runs.

use e2e_core::{Result, check_key};
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, Reversed, Walker};

use crate::spec::{Kind, RuleId, Scope, Spec};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Rule(String),
    /// Relative to the project's root, with forward slashes.
    Path(String),
}

impl Target {
    pub fn from_rules(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Self> {
        names.into_iter().map(|name| Self::Rule(name.as_ref().to_owned())).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// None means every known artifact.
    pub targets: Vec<Target>,
    /// None means every known key.
    pub keys: Vec<String>,
    /// Pins this rule's ancestors.
    pub from: Option<String>,
    /// Pins these rules.
    pub skip: Vec<String>,
    /// Pins everything but the rules in `targets`.
    pub only: bool,
    /// Captures, revisions and evidence that run even when they are fresh.
    pub rerun: Vec<String>,
    /// Gives a rule's first output another path, as `(rule, key, path)`.
    pub bind: Vec<(String, Option<String>, String)>,
    /// Targets only select what to report on; naming a step does not request that it run.
    pub is_status_query: bool,
    /// A path in `targets` may be any existing file or directory, and not only an output.
    pub allows_source_targets: bool,
    pub force: bool,
    /// Rules that run as if they alone were named with `force`.
    pub forced_rules: Vec<String>,
    pub upgrade: bool,
    pub frozen: bool,
    /// How many actions may run at once. `None` means one per core.
    pub jobs: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct RulePlan {
    /// Has nodes in this build.
    pub is_selected: bool,
    /// Is a top-level target, for every key of the build.
    pub is_goal: bool,
    /// The user requested it by name.
    pub is_named: bool,
    pub rerun: bool,
    pub force: bool,
    /// Why the rule is pinned.
    pub cut: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub rules: Vec<RulePlan>,
    /// The requested files.
    pub paths: Vec<String>,
    /// `None` means every known key.
    pub keys: Option<Vec<String>>,
    pub request: Request,
}

impl Plan {
    pub fn new(spec: &Spec, request: &Request) -> Result<Self> {
        let mut plan = Plan {
            rules: vec![RulePlan { force: request.force, ..RulePlan::default() }; spec.rules.len()],
            paths: Vec::new(),
            keys: (!request.keys.is_empty()).then(|| request.keys.clone()),
            request: request.clone(),
        };
        plan.select_targets(spec)?;
        plan.keys.iter().flatten().try_for_each(|key| check_key(key))?;
        plan.apply_cuts(spec)?;
        Ok(plan)
    }

    fn select_targets(&mut self, spec: &Spec) -> Result<()> {
        let mut path_keys = Vec::new();
        for target in self.request.targets.clone() {
            match target {
                Target::Rule(name) => {
                    let id = spec.find_rule(&name)?;
                    self.select_rule(spec, id);
                    self.mark_named(spec, id);
                    self.rules[id].is_goal = true;
                }
                Target::Path(path) => {
                    match spec.find_producer(&path) {
                        Some((rule, key)) => {
                            self.select_rule(spec, spec.find_rule(&rule.name)?);
                            path_keys.extend(key);
                        }
                        // The paths of a `foreach` rule are known only once it is expanded.
                        None => (0..spec.rules.len())
                            .filter(|&id| matches!(spec.rules[id].scope, Scope::Each(_)))
                            .for_each(|id| self.select_rule(spec, id)),
                    }
                    self.paths.push(path);
                }
            }
        }
        if self.request.targets.is_empty() {
            for (id, rule) in spec.rules.iter().enumerate() {
                let is_in_scope = self.keys.is_none() || rule.scope == Scope::Keyed;
                if is_in_scope && !rule.on_demand {
                    self.select_rule(spec, id);
                    self.rules[id].is_goal =
                        rule.patterns().next().is_some() || !spec.has_consumers(id);
                }
            }
        }
        let covers_all_keys = spec
            .rules
            .iter()
            .zip(&self.rules)
            .any(|(rule, plan)| plan.is_goal && rule.scope == Scope::Keyed);
        if self.keys.is_some() || !covers_all_keys {
            self.keys.get_or_insert_default().extend(path_keys);
        }
        if !self.request.only {
            self.select_revisions(spec);
        }
        Ok(())
    }

    /// Adds an on-demand rule, which builds without targets exclude until its output exists.
    pub fn add_goal(&mut self, spec: &Spec, id: RuleId) {
        self.select_rule(spec, id);
        self.rules[id].is_goal = true;
    }

    /// Deselects disabled rules, unless one was requested or another rule reads it.
    pub fn deselect_disabled(&mut self, spec: &Spec, is_disabled: impl Fn(RuleId) -> bool) {
        for id in (0..spec.rules.len()).rev().filter(|_| self.request.targets.is_empty()) {
            let is_read = spec
                .order
                .neighbors(NodeIndex::new(id))
                .any(|consumer| self.rules[consumer.index()].is_selected);
            if is_disabled(id) && !is_read {
                (self.rules[id].is_selected, self.rules[id].is_goal) = (false, false);
            }
        }
    }

    fn select_rule(&mut self, spec: &Spec, id: RuleId) {
        for ancestor in list_ancestors(spec, id) {
            self.rules[ancestor].is_selected = true;
        }
    }

    fn select_revisions(&mut self, spec: &Spec) {
        for (id, rule) in spec.rules.iter().enumerate() {
            if rule.revises.is_some()
                && [rule.revises, rule.trigger]
                    .iter()
                    .flatten()
                    .all(|&id| self.rules[id].is_selected)
            {
                self.select_rule(spec, id);
            }
        }
    }

    fn mark_named(&mut self, spec: &Spec, id: RuleId) {
        if self.request.is_status_query {
            return;
        }
        let rule = &spec.rules[id];
        self.rules[id].is_named = true;
        self.rules[id].rerun |=
            matches!(rule.kind, Kind::Revision | Kind::Captured) && !rule.is_interactive();
    }

    fn apply_cuts(&mut self, spec: &Spec) -> Result<()> {
        for name in &self.request.rerun {
            self.rules[spec.find_rule(name)?].rerun = true;
        }
        for name in &self.request.forced_rules {
            let plan = &mut self.rules[spec.find_rule(name)?];
            (plan.force, plan.is_named) = (true, true);
        }
        if let Some(from) = self.request.from.clone() {
            let from_id = spec.find_rule(&from)?;
            self.mark_named(spec, from_id);
            for id in list_ancestors(spec, from_id)
                .filter(|&id| id != from_id && spec.rules[id].follows.is_none())
            {
                self.rules[id].cut = Some(format!("pinned by --from {from}"));
            }
        }
        if self.request.only {
            for plan in self.rules.iter_mut().filter(|plan| !plan.is_goal) {
                plan.cut = Some("not part of this step".into());
            }
        }
        // Such a capture runs only when it is needed and absent, and then there is nothing to pin.
        for (rule, plan) in spec.rules.iter().zip(&mut self.rules) {
            if rule.kind == Kind::Captured && rule.on_demand && !rule.is_interactive() {
                plan.cut = None;
            }
        }
        for name in &self.request.skip {
            self.rules[spec.find_rule(name)?].cut = Some("skipped".into());
        }
        for (id, rule) in spec.rules.iter().enumerate() {
            let Some(followed) = rule.follows.or(rule.trigger) else { continue };
            let is_excluded =
                !self.rules[followed].is_selected || self.rules[followed].cut.is_some();
            if is_excluded && !self.rules[id].is_named {
                self.rules[id].cut.get_or_insert(format!(
                    "{} is not part of this build",
                    spec.rules[followed].name
                ));
            }
        }
        Ok(())
    }
}

/// The rule and its transitive dependencies.
fn list_ancestors(spec: &Spec, id: RuleId) -> impl Iterator<Item = RuleId> {
    let upstream = Reversed(&spec.order);
    Dfs::new(upstream, NodeIndex::new(id)).iter(upstream).map(NodeIndex::index)
}
