//! Turns the names in a graph file into edges, and rejects graphs that cannot be built.

use std::collections::BTreeMap;

use e2e_core::{Digest, Error, Result, did_you_mean};
use indexmap::IndexMap;
use petgraph::algo::{has_path_connecting, tarjan_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use super::file::{GraphFile, Out, Paths, RuleFields};
use super::{Glob, Input, Kind, Output, Rule, RuleId, Scope, Source, Spec};
use crate::packed;
use crate::pattern::{self, KEY};

const MAX_RULES: usize = 500;

type Settings = BTreeMap<String, String>;

pub(super) fn link_rules(mut file: GraphFile, settings: &Settings) -> Result<Spec> {
    if file.rule.len() > MAX_RULES {
        return Err(Error::input(format!("the graph has more than {MAX_RULES} rules")).hint(
            "Write one rule with `{key}` or `foreach` for steps that differ only in their files.",
        ));
    }
    // Ids are positions, so a first pass finds the order and a second links the sorted rules.
    let draft = link_in_order(&file, settings)?;
    let mut unsorted: Vec<_> = std::mem::take(&mut file.rule).into_iter().map(Some).collect();
    file.rule =
        sort_topologically(&draft)?.into_iter().filter_map(|id| unsorted[id].take()).collect();
    let mut spec = link_in_order(&file, settings)?;
    infer_scopes(&mut spec.rules)?;
    Ok(spec)
}

fn link_in_order(file: &GraphFile, settings: &Settings) -> Result<Spec> {
    let in_rule = |name: &str, error: Error| error.with_location(format_args!("rule `{name}`"));
    let outputs = file.rule.iter().map(|(name, fields)| {
        parse_outputs(fields, settings).map_err(|error| in_rule(name, error))
    });
    let outputs: Vec<Vec<Output>> = outputs.collect::<Result<_>>()?;
    let mut linker = Linker { file, settings, outputs, globs: file.glob.clone() };
    let rules = file.rule.iter().enumerate();
    let rules = rules.map(|(id, (name, fields))| {
        linker.link_rule(id, name, fields).map_err(|error| in_rule(name, error))
    });
    let mut rules: Vec<Rule> = rules.collect::<Result<_>>()?;
    check_one_producer(&rules)?;
    for (group, lists) in &file.group {
        let found =
            lists.values().flatten().try_for_each(|name| linker.find_rule(name, None).map(drop));
        found.map_err(|error| error.with_location(format_args!("group `{group}`")))?;
    }
    for producer in 0..rules.len() {
        let Some(glob) = rules[producer].produced_glob.clone() else { continue };
        let readers =
            rules.iter_mut().enumerate().filter(|(id, it)| *id != producer && it.reads_glob(&glob));
        readers.for_each(|(_, reader)| reader.gates.push(producer));
    }
    for glob in linker.globs.values_mut() {
        let substitute =
            |text: &String| pattern::substitute_placeholders(text, |name| settings.get(name));
        glob.base = glob.base.as_ref().map(|base| pattern::normalize_path(&substitute(base)));
        for patterns in [&mut glob.include, &mut glob.exclude] {
            // A setting that is a list has a line for each pattern.
            let lines = patterns.iter().map(substitute).collect::<Vec<_>>().join("\n");
            *patterns = lines
                .lines()
                .filter(|line| !line.is_empty())
                .map(pattern::normalize_path)
                .collect();
        }
    }
    let order = build_edges(&mut rules);
    Ok(Spec { rules, globs: linker.globs, groups: file.group.clone(), order })
}

struct Linker<'a> {
    file: &'a GraphFile,
    settings: &'a Settings,
    outputs: Vec<Vec<Output>>,
    globs: IndexMap<String, Glob>,
}

impl Linker<'_> {
    fn link_rule(&mut self, id: RuleId, name: &str, fields: &RuleFields) -> Result<Rule> {
        if !name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_') {
            return Err(
                Error::input("this is not a valid name").hint("Use letters, digits, `-` and `_`.")
            );
        }
        let revises = fields
            .revises
            .as_deref()
            .map(|name| self.find_rule(name, Some(Kind::Authored)))
            .transpose()?;
        let kind = if revises.is_some() { Kind::Revision } else { fields.kind };
        validate_fields(kind, fields, &self.outputs[id])?;

        let mut inputs = Vec::new();
        if let Some(items) = fields.foreach.as_ref().filter(|_| is_packed(fields)) {
            let mut input =
                Input { label: packed::ITEMS.into(), ..self.parse_input(items, false)? };
            if let Source::Glob(glob) = input.source {
                input.source = Source::Set(glob);
            }
            inputs.push(input);
        } else if let Some(glob) = &fields.foreach {
            let Source::Glob(_) = self.parse_input(glob, false)?.source else {
                return Err(Error::input(format!("`foreach` names `{glob}`, which is not a glob"))
                    .hint("Name a [glob.NAME] table, or give a pattern such as \"notes/*.md\"."));
            };
            inputs.push(Input {
                label: "item".into(),
                source: Source::File(KEY.into()),
                is_optional: false,
                is_context: false,
            });
        }
        for text in fields.revises.iter().chain(&fields.inputs) {
            inputs.push(self.parse_input(text, false)?);
        }
        for text in &fields.context {
            inputs.push(self.parse_input(text, true)?);
        }
        Ok(Rule {
            name: name.to_owned(),
            description: fields.about.clone(),
            kind,
            scope: fields
                .foreach
                .clone()
                .filter(|_| !is_packed(fields))
                .map_or(Scope::Single, Scope::Each),
            inputs,
            outputs: self.outputs[id].clone(),
            recipe: self.build_recipe(fields, kind)?,
            values: fields
                .values
                .iter()
                .map(|name| self.get_setting(name))
                .collect::<Result<_>>()?,
            action: fields.action.clone().unwrap_or_else(|| name.to_owned()),
            command: fields.command.clone(),
            pool: fields.pool,
            batch: fields.batch,
            is_packed: is_packed(fields),
            caches_content: fields.cache.unwrap_or(true),
            revises,
            trigger: fields.on.as_deref().map(|event| self.resolve_trigger(event)).transpose()?,
            attempts: fields.attempts.unwrap_or(1),
            gates: fields
                .after
                .iter()
                .map(|name| self.find_rule(name, None))
                .collect::<Result<_>>()?,
            produced_glob: fields
                .produces
                .as_deref()
                .map(|name| self.find_glob(name))
                .transpose()?,
            follows: fields
                .follows
                .as_deref()
                .map(|name| self.find_rule(name, None))
                .transpose()?,
            on_demand: fields.on_demand,
            hint: fields.hint.clone(),
        })
    }

    fn build_recipe(&self, fields: &RuleFields, kind: Kind) -> Result<BTreeMap<String, String>> {
        let mut recipe: BTreeMap<_, _> =
            fields.params.iter().map(|name| self.get_setting(name)).collect::<Result<_>>()?;
        recipe.insert("version".into(), fields.version.unwrap_or(1).to_string());
        // Each release may change what a built-in action derives. A rule that is costly to rerun sets `version`.
        if kind == Kind::Derived && fields.version.is_none() && fields.command.is_none() {
            recipe.insert("release".into(), env!("CARGO_PKG_VERSION").into());
        }
        if let Some(command) = &fields.command {
            recipe.insert("command".into(), Digest::hash_parts(command).to_string());
        }
        for name in &fields.env {
            recipe.insert(format!("${name}"), Digest::hash_parts(std::env::var(name)).to_string());
        }
        Ok(recipe)
    }

    fn get_setting(&self, name: &str) -> Result<(String, String)> {
        let value = self
            .settings
            .get(name)
            .ok_or_else(|| create_unknown_setting_error(name, self.settings))?;
        Ok((name.to_owned(), value.clone()))
    }

    fn find_rule(&self, name: &str, kind: Option<Kind>) -> Result<RuleId> {
        let Some((id, _, fields)) = self.file.rule.get_full(name) else {
            return Err(Error::input(format!("there is no rule named `{name}`"))
                .hint(did_you_mean(name, self.file.rule.keys().map(String::as_str))));
        };
        match kind {
            Some(kind) if fields.kind != kind => {
                let kind = format!("{kind:?}").to_lowercase();
                Err(Error::input(format!("rule `{name}` is not {kind}"))
                    .hint(format!("Name a rule whose kind is \"{kind}\".")))
            }
            _ => Ok(id),
        }
    }

    fn find_glob(&self, name: &str) -> Result<String> {
        let globs = &self.file.glob;
        globs.contains_key(name).then(|| name.to_owned()).ok_or_else(|| {
            Error::input(format!("there is no glob named `{name}`"))
                .hint(did_you_mean(name, globs.keys().map(String::as_str)))
        })
    }

    fn resolve_trigger(&self, event: &str) -> Result<RuleId> {
        let rule = event.strip_suffix(".failed");
        let rule = rule.ok_or_else(|| {
            Error::input(format!("`{event}` is not an event")).hint("Write \"RULE.failed\".")
        })?;
        self.find_rule(rule, Some(Kind::Evidence))
    }

    fn parse_input(&mut self, text: &str, is_context: bool) -> Result<Input> {
        let label = text.trim_end_matches('?');
        Ok(Input {
            source: self.resolve_source(label)?,
            label: label.to_owned(),
            is_optional: label != text,
            is_context,
        })
    }

    fn resolve_source(&mut self, label: &str) -> Result<Source> {
        if label.contains('*') {
            self.globs.insert(
                label.to_owned(),
                Glob { include: vec![label.to_owned()], ..Glob::default() },
            );
        }
        if self.globs.contains_key(label) {
            return Ok(Source::Glob(label.to_owned()));
        }
        if label.contains(['/', '{']) {
            let path = expand_settings(label, self.settings)?;
            let mut producers = self.outputs.iter().enumerate().filter_map(|(rule, outputs)| {
                Some(Source::Rule {
                    rule,
                    port: outputs.iter().position(|output| output.patterns.contains(&path))?,
                })
            });
            return Ok(producers.next().unwrap_or(Source::File(path.clone())));
        }
        let (name, port) =
            label.split_once('.').map_or((label, None), |(name, port)| (name, Some(port)));
        let Some((mut rule, _, fields)) = self.file.rule.get_full(name) else {
            let known = self.file.rule.keys().chain(self.globs.keys()).map(String::as_str);
            return Err(Error::input(format!("its input `{label}` is not a rule or a glob"))
                .hint(format!("{} For a file, write \"./{label}\".", did_you_mean(name, known))));
        };
        if let Some(revised) = &fields.revises {
            rule = self.find_rule(revised, None)?;
        }
        let names = || self.outputs[rule].iter().map(|output| output.name.as_str());
        let Some(port) = port else { return Ok(Source::Rule { rule, port: 0 }) };
        match names().position(|name| name == port) {
            Some(port) => Ok(Source::Rule { rule, port }),
            None => {
                Err(Error::input(format!("its input `{label}` is not an output of rule `{name}`"))
                    .hint(did_you_mean(port, names())))
            }
        }
    }
}

fn create_unknown_setting_error(name: &str, settings: &Settings) -> Error {
    let known = settings.keys().map(String::as_str).chain(["key"]);
    Error::input(format!("there is no setting named `{name}`")).hint(did_you_mean(name, known))
}

/// Substitutes `settings` into `template`, and leaves the per-node placeholders.
fn expand_settings(template: &str, settings: &Settings) -> Result<String> {
    let mut unknown = None;
    let path = pattern::substitute_placeholders(template, |name| {
        if !settings.contains_key(name) && pattern::resolve_key_placeholder(name, "").is_none() {
            unknown = Some(create_unknown_setting_error(name, settings));
        }
        settings.get(name)
    });
    unknown.map_or_else(|| Ok(pattern::normalize_path(&path)), Err)
}

fn parse_outputs(fields: &RuleFields, settings: &Settings) -> Result<Vec<Output>> {
    let output = |name: &str, templates: &[String]| {
        if let Some(outside) = templates
            .iter()
            .find(|path| path.starts_with('/') || path.split('/').any(|part| part == ".."))
        {
            return Err(Error::input(format!("its output {outside} is outside the project"))
                .hint("Give a path relative to the project's root, with no `..`."));
        }
        let patterns = templates
            .iter()
            .map(|template| expand_settings(template, settings))
            .collect::<Result<_>>()?;
        Ok(Output { name: name.to_owned(), patterns })
    };
    match &fields.out {
        None if is_packed(fields) => packed::OUTPUTS.iter().map(|name| output(name, &[])).collect(),
        None => Ok(vec![output("out", &[])?]),
        Some(Out::One(path)) => Ok(vec![output("out", std::slice::from_ref(path))?]),
        Some(Out::Named(named)) => named
            .iter()
            .map(|(name, paths)| match paths {
                Paths::One(path) => output(name, std::slice::from_ref(path)),
                Paths::Any(paths) => output(name, paths),
            })
            .collect(),
    }
}

fn is_packed(fields: &RuleFields) -> bool {
    fields.foreach.is_some()
        && fields.out.is_none()
        && fields.command.is_none()
        && fields.kind == Kind::Derived
}

fn validate_fields(kind: Kind, fields: &RuleFields, outputs: &[Output]) -> Result<()> {
    let patterns = || outputs.iter().flat_map(|output| &output.patterns);
    let is_search = outputs.iter().any(|output| output.patterns.len() > 1)
        || patterns().any(|path| path.contains('*'));
    let problem = match kind {
        _ if outputs.is_empty() || patterns().any(String::is_empty) => "`out` is empty",
        _ if fields.command.as_ref().is_some_and(Vec::is_empty) => "`command` is empty",
        Kind::Revision if fields.out.is_some() => {
            "a revision writes the file that it revises, so it cannot have an `out`"
        }
        Kind::Authored if outputs.len() != 1 || patterns().count() != 1 => {
            "an authored rule needs exactly one path in `out`"
        }
        Kind::Captured if outputs.iter().any(|output| output.patterns.is_empty()) => {
            "a captured rule needs a path in `out`"
        }
        _ if is_search && kind != Kind::Captured => {
            "only a captured rule may have a `*` or a list of paths in `out`"
        }
        _ if fields.cache == Some(false)
            && (kind != Kind::Derived || patterns().count() != outputs.len()) =>
        {
            "`cache = false` needs a derived rule with an `out`"
        }
        _ if fields.on.is_some() && kind != Kind::Revision => "`on` needs `revises`",
        _ => return Ok(()),
    };
    Err(Error::input(problem).hint("docs/graph.md describes each kind of rule."))
}

fn check_one_producer(rules: &[Rule]) -> Result<()> {
    let mut producers = BTreeMap::new();
    for rule in rules.iter().filter(|rule| rule.scope == Scope::Single) {
        for path in rule.patterns() {
            if let Some(first) = producers.insert(path.to_lowercase(), &rule.name) {
                return Err(crate::graph::create_output_conflict_error(first, &rule.name, path));
            }
        }
    }
    Ok(())
}

/// Connects the rules, and makes the readers of a revised file wait for its revisions.
fn build_edges(rules: &mut [Rule]) -> DiGraph<(), ()> {
    let mut order = DiGraph::new();
    let node = NodeIndex::new;
    for _ in rules.iter() {
        order.add_node(());
    }
    for (id, rule) in rules.iter().enumerate() {
        for producer in rule.list_producers().chain(rule.trigger) {
            order.update_edge(node(producer), node(id), ());
        }
    }
    // Unconditional revisions go first, so that a triggered one sees their work.
    let mut revisions: Vec<RuleId> =
        (0..rules.len()).filter(|&id| rules[id].revises.is_some()).collect();
    revisions.sort_by_key(|&id| rules[id].trigger.is_some());
    for revision in revisions {
        let changed = [rules[revision].revises, rules[revision].trigger];
        for (id, rule) in rules.iter_mut().enumerate() {
            let is_consumer =
                rule.list_producers().any(|producer| changed.contains(&Some(producer)));
            if is_consumer && !has_path_connecting(&order, node(id), node(revision), None) {
                order.update_edge(node(revision), node(id), ());
                rule.gates.push(revision);
            }
        }
    }
    order
}

/// Producers first, and otherwise in the order of the file.
fn sort_topologically(spec: &Spec) -> Result<Vec<RuleId>> {
    // A gate orders rules, but unlike an input it adds none to a build.
    let mut order = spec.order.clone();
    for (id, rule) in spec.rules.iter().enumerate() {
        rule.gates
            .iter()
            .for_each(|&gate| _ = order.update_edge(NodeIndex::new(gate), NodeIndex::new(id), ()));
    }
    let is_cycle =
        |group: &Vec<NodeIndex>| group.len() > 1 || order.contains_edge(group[0], group[0]);
    if let Some(mut cycle) = tarjan_scc(&order).into_iter().find(is_cycle) {
        cycle.sort();
        let names: Vec<String> =
            cycle.iter().map(|id| format!("`{}`", spec.rules[id.index()].name)).collect();
        return Err(Error::input(format!("these rules form a cycle: {}", names.join(", ")))
            .hint("Remove one of the inputs that lead back."));
    }
    let mut sorted = Vec::new();
    let mut search = petgraph::visit::DfsPostOrder::empty(&order);
    for start in order.node_indices() {
        search.move_to(start);
        while let Some(id) = search.next(petgraph::visit::Reversed(&order)) {
            sorted.push(id.index());
        }
    }
    Ok(sorted)
}

/// A rule has a node per key when its paths contain `{key}`, or when it has no paths and reads one that does.
fn infer_scopes(rules: &mut [Rule]) -> Result<()> {
    for id in 0..rules.len() {
        let rule = &rules[id];
        let reads_keyed_file = rule
            .inputs
            .iter()
            .any(|input| matches!(&input.source, Source::File(path) if path.contains(KEY)));
        let reads_keyed = reads_keyed_file
            || rule.list_producers().any(|producer| rules[producer].scope == Scope::Keyed);
        let scope = match rule.revises {
            Some(revised) => rules[revised].scope.clone(),
            None if rule.scope != Scope::Single => continue,
            None if rule.patterns().any(|path| path.contains(KEY)) => Scope::Keyed,
            None if reads_keyed && rule.patterns().next().is_none() => Scope::Keyed,
            None if reads_keyed_file
                || rule.patterns().any(|path| pattern::substitute_key(path, "") != path) =>
            {
                return Err(Error::input(format!("rule `{}` has an unresolved placeholder", rule.name))
                    .hint("Put {key} in its `out`, or give it a `foreach` for {path}, {dir}, {name} and {stem}."));
            }
            None => Scope::Single,
        };
        rules[id].scope = scope;
    }
    Ok(())
}
