//! A scan as a graph of top-level symbols, each with its UI elements and requests.

use std::cell::OnceCell;
use std::collections::VecDeque;

use e2e_core::text;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ComponentSummary;
use super::call::Call;
use crate::qa_map::model::ComponentKind;
use crate::scan::model::{Component, Dependency, File, Scan};
use crate::scan::paths;
use crate::scan::surface::{ApiCall, Field, Form, Guard, Label, LabelKind, Link, Schema};

pub type SymbolId = usize;

/// The maximum depth of hook and function calls that is included in a component's behaviour.
const MAX_HELPER_DEPTH: u32 = 4;
/// A component with more than this many parents is shared, and is not part of any one screen.
const SHARED_COMPONENT_THRESHOLD: u32 = 6;

#[derive(Default)]
pub struct Symbol<'s> {
    pub file: &'s str,
    pub name: &'s str,
    uses: Vec<SymbolId>,
    pub component: Option<&'s Component>,
    pub forms: Vec<&'s Form<String>>,
    pub fields: Vec<&'s Field<String>>,
    pub schemas: Vec<&'s Schema<String>>,
    pub labels: Vec<&'s Label<String>>,
    pub links: Vec<&'s Link<String>>,
    pub guards: Vec<&'s Guard<String>>,
    calls: Vec<&'s ApiCall<String>>,
    operations: Vec<&'s str>,
}

impl<'s> Symbol<'s> {
    /// A default export is named after its file.
    pub fn get_display_name(&self) -> &'s str {
        match self.name {
            "default" => paths::without_extension(paths::file_name(self.file)),
            name => name,
        }
    }

    /// The fields of its forms, then those outside any form.
    pub fn iter_fields(&self) -> impl Iterator<Item = &'s Field<String>> {
        self.forms.iter().flat_map(|&form| &form.fields).chain(self.fields.iter().copied())
    }

    /// Whether this is a class or object with several requests, of which each caller sends only some.
    fn is_service(&self) -> bool {
        let is_method = |member: &str| {
            !member.ends_with("Fn") && !member.starts_with("on") && member != "loader"
        };
        self.component.is_none()
            && !self.name.starts_with("use")
            && self.calls.iter().filter_map(|call| call.member.as_deref()).any(is_method)
            && self.calls.len() > 1
    }
}

/// A symbol with the hooks and functions that it calls, up to the components that it renders.
#[derive(Default)]
pub struct Behaviour<'s> {
    /// The symbol itself first.
    pub helpers: Vec<SymbolId>,
    pub children: Vec<SymbolId>,
    pub calls: Vec<Call<'s>>,
}

pub struct SymbolGraph<'s> {
    pub symbols: Vec<Symbol<'s>>,
    files: FxHashMap<&'s str, &'s File>,
    dependencies: FxHashMap<&'s str, Vec<&'s Dependency>>,
    ids: FxHashMap<(&'s str, &'s str), SymbolId>,
    /// The requests of services, by method name.
    methods: FxHashMap<&'s str, Vec<(&'s str, &'s ApiCall<String>)>>,
    behaviours: Vec<OnceCell<Behaviour<'s>>>,
    parent_counts: Vec<u32>,
}

impl<'s> SymbolGraph<'s> {
    pub fn new(scan: &'s Scan) -> Self {
        let files = scan.files.iter().map(|file| (file.path.as_str(), file)).collect();
        let (dependencies, ids, methods) = Default::default();
        let mut graph = Self {
            symbols: Vec::new(),
            files,
            dependencies,
            ids,
            methods,
            behaviours: Vec::new(),
            parent_counts: Vec::new(),
        };
        for dependency in &scan.dependencies {
            graph.dependencies.entry(&dependency.from).or_default().push(dependency);
        }
        for component in &scan.components {
            graph.get_or_insert_symbol(&component.file_path, &component.name).component =
                Some(component);
        }
        for file in &scan.files {
            graph.add_file(file);
        }
        for id in 0..graph.symbols.len() {
            graph.symbols[id].uses = graph.resolve_uses(id);
        }
        for service in graph.symbols.iter().filter(|symbol| symbol.is_service()) {
            for call in &service.calls {
                graph
                    .methods
                    .entry(call.member.as_deref().unwrap_or_default())
                    .or_default()
                    .push((service.file, call));
            }
        }
        graph.behaviours = graph.symbols.iter().map(|_| OnceCell::new()).collect();
        let mut parent_counts = vec![0; graph.symbols.len()];
        graph
            .components()
            .flat_map(|id| &graph.get_behaviour(id).children)
            .for_each(|&child| parent_counts[child] += 1);
        Self { parent_counts, ..graph }
    }

    fn get_or_insert_symbol(&mut self, file: &'s str, name: &'s str) -> &mut Symbol<'s> {
        let id = *self.ids.entry((file, name)).or_insert(self.symbols.len());
        if id == self.symbols.len() {
            self.symbols.push(Symbol { file, name, ..Symbol::default() });
        }
        &mut self.symbols[id]
    }

    fn add_file(&mut self, file: &'s File) {
        let path = file.path.as_str();
        let names = file.exports.iter().chain(file.uses.iter().flat_map(|uses| uses.keys()));
        names.for_each(|name| _ = self.get_or_insert_symbol(path, name));
        let Some(surface) = &file.surface else { return };
        for form in &surface.forms {
            self.get_or_insert_symbol(path, &form.owner).forms.push(form);
        }
        for field in &surface.fields {
            self.get_or_insert_symbol(path, &field.owner).fields.push(field);
        }
        for schema in &surface.schemas {
            self.get_or_insert_symbol(path, &schema.owner).schemas.push(schema);
        }
        for label in &surface.labels {
            self.get_or_insert_symbol(path, &label.owner).labels.push(label);
        }
        for link in &surface.links {
            self.get_or_insert_symbol(path, &link.owner).links.push(link);
        }
        for guard in &surface.guards {
            self.get_or_insert_symbol(path, &guard.owner).guards.push(guard);
        }
        for call in &surface.api_calls {
            self.get_or_insert_symbol(path, &call.owner).calls.push(call);
        }
        for operation in &surface.operations {
            self.get_or_insert_symbol(path, &operation.owner).operations.push(&operation.name);
        }
    }

    fn resolve_uses(&self, id: SymbolId) -> Vec<SymbolId> {
        let Symbol { file, name, .. } = self.symbols[id];
        let Some(uses) = self.files.get(file).and_then(|file| file.uses.as_ref()) else {
            return self.infer_uses(id);
        };
        let targets = uses.get(name).into_iter().flatten().flat_map(|target| {
            match self.resolve_import(file, target) {
                Some((module, "*")) if name != "*" => self.find_entry_points(module, None),
                Some((module, export)) => {
                    Vec::from_iter(self.resolve_export(module, export, &mut FxHashSet::default()))
                }
                None => Vec::from_iter(self.ids.get(&(file, target.as_str())).copied()),
            }
        });
        targets.collect()
    }

    /// An older scan lists only the imports of each file, without resolved paths.
    fn infer_uses(&self, id: SymbolId) -> Vec<SymbolId> {
        let Symbol { file, name, .. } = self.symbols[id];
        let local_exports = self
            .files
            .get(file)
            .filter(|_| name == "default")
            .into_iter()
            .flat_map(|file| &file.exports);
        let local_exports =
            local_exports.filter_map(|name| self.ids.get(&(file, name.as_str())).copied());
        let imported = self.dependencies.get(file).into_iter().flatten().flat_map(|dependency| {
            let aliased = dependency.to.strip_prefix("@/").or(dependency.to.strip_prefix("~/"));
            let bases = aliased.map_or_else(
                || vec![paths::join_path(paths::get_parent(file), &dependency.to)],
                |rest| vec![format!("src/{rest}"), rest.into()],
            );
            let suffixes = [".ts", ".tsx", ".js", ".jsx", "/index.ts", "/index.tsx", "/index.js"];
            let mut candidates =
                bases.iter().flat_map(|base| suffixes.map(|suffix| format!("{base}{suffix}")));
            let module = candidates.find_map(|path| self.files.get(path.as_str()));
            dependency.specifiers.iter().filter_map(move |name| {
                self.ids.get(&(module?.path.as_str(), name.as_str())).copied()
            })
        });
        local_exports.chain(imported).collect()
    }

    /// The module and export that `N:name` refers to.
    fn resolve_import<'t>(&self, file: &str, target: &'t str) -> Option<(&'s str, &'t str)> {
        let (index, export) = target.split_once(':')?;
        Some((
            self.dependencies.get(file)?.get(index.parse::<usize>().ok()?)?.resolved.as_deref()?,
            export,
        ))
    }

    fn resolve_export(
        &self,
        module: &'s str,
        name: &str,
        visited: &mut FxHashSet<&'s str>,
    ) -> Option<SymbolId> {
        let file = self.files.get(module).filter(|_| visited.insert(module))?;
        if let Some(name) = file.exports.iter().find(|export| *export == name) {
            return self.ids.get(&(module, name.as_str())).copied();
        }
        let star_exports = file
            .uses
            .as_ref()?
            .get("*")?
            .iter()
            .filter_map(|star| self.resolve_import(module, star));
        star_exports.into_iter().find_map(|(inner, _)| self.resolve_export(inner, name, visited))
    }

    /// The symbols that a route or an `import()` uses from `module`: `name`, else the default, else every export.
    pub fn find_entry_points(&self, module: &str, name: Option<&str>) -> Vec<SymbolId> {
        let Some(file) = self.files.get(module) else { return Vec::new() };
        let id = |name: &str| self.ids.get(&(file.path.as_str(), name)).copied();
        match name.into_iter().chain(["default", "Component"]).find_map(id) {
            Some(main) => [main]
                .into_iter()
                .chain(
                    ["loader", "action", "clientLoader", "clientAction", "getServerSideProps"]
                        .into_iter()
                        .filter_map(id),
                )
                .collect(),
            None => file.exports.iter().filter_map(|name| id(name)).collect(),
        }
    }

    pub fn components(&self) -> impl Iterator<Item = SymbolId> {
        (0..self.symbols.len()).filter(|&id| self.symbols[id].component.is_some())
    }

    pub fn is_shared_component(&self, id: SymbolId) -> bool {
        self.parent_counts[id] > SHARED_COMPONENT_THRESHOLD
    }

    pub fn get_behaviour(&self, id: SymbolId) -> &Behaviour<'s> {
        self.behaviours[id].get_or_init(|| {
            let mut behaviour = Behaviour::default();
            let mut seen = FxHashSet::from_iter([id]);
            let mut queue = VecDeque::from([(id, Vec::new(), 0)]);
            while let Some((current, via, depth)) = queue.pop_front() {
                let symbol = &self.symbols[current];
                behaviour.helpers.push(current);
                behaviour.calls.extend(
                    symbol
                        .calls
                        .iter()
                        .map(|call| Call::from_api_call(call, via.clone()))
                        .filter(Call::is_reachable),
                );
                if current == id || depth == 1 && symbol.name.starts_with("use") {
                    behaviour.calls.extend(
                        symbol
                            .operations
                            .iter()
                            .filter_map(|name| self.find_method_call(symbol.file, name)),
                    );
                }
                for &next in symbol.uses.iter().filter(|&&next| seen.insert(next)) {
                    let used = &self.symbols[next];
                    // A re-export does not increase the depth.
                    let is_reexport = used.uses.len() == 1
                        && self.symbols[used.uses[0]].name == used.name
                        || used.name == "default";
                    if used.component.is_some() {
                        behaviour.children.push(next);
                    } else if !used.is_service() && (depth < MAX_HELPER_DEPTH || is_reexport) {
                        queue.push_back((
                            next,
                            [&via[..], &[used.name]].concat(),
                            depth + u32::from(!is_reexport),
                        ));
                    }
                }
            }
            // With an unrecognised client, a call such as `saveOrder()` plus a success message implies a mutation.
            let symbol = &self.symbols[id];
            let has_success_message =
                symbol.labels.iter().any(|label| label.kind == LabelKind::Success);
            if has_success_message && behaviour.calls.iter().all(|call| call.is_read) {
                behaviour.calls.extend(symbol.operations.iter().map(|&name| Call {
                    method: "",
                    url: "",
                    is_read: false,
                    via: vec![name],
                }));
            }
            behaviour
        })
    }

    /// The request of the nearest service with a method called `name`. Stores and contexts hide the call chain.
    fn find_method_call(&self, file: &str, name: &'s str) -> Option<Call<'s>> {
        let nearest = self
            .methods
            .get(name)?
            .iter()
            .rev()
            .max_by_key(|(service, _)| paths::count_common_segments(service, file))?;
        Some(Call::from_api_call(nearest.1, vec![name]))
    }

    /// The components at and below `roots`, each with its depth and its parent, nearest first.
    pub fn find_descendants(
        &self,
        roots: &[SymbolId],
        mut should_enter: impl FnMut(SymbolId, u32) -> bool,
    ) -> Vec<ReachedSymbol> {
        let mut seen: FxHashSet<SymbolId> = roots.iter().copied().collect();
        let mut reached: Vec<ReachedSymbol> =
            roots.iter().map(|&id| ReachedSymbol { id, depth: 0, parent: None }).collect();
        let mut next = 0;
        while let Some(&ReachedSymbol { id, depth, .. }) = reached.get(next) {
            let depth = depth + u32::from(self.symbols[id].component.is_some());
            let children = self
                .get_behaviour(id)
                .children
                .iter()
                .filter(|&&child| should_enter(child, depth) && seen.insert(child));
            reached.extend(children.map(|&child| ReachedSymbol {
                id: child,
                depth,
                parent: Some(id),
            }));
            next += 1;
        }
        reached
    }

    /// The distinct label texts of the given `kinds` in `ids` and their helpers.
    pub fn collect_labels(&self, ids: &[SymbolId], kinds: &[LabelKind]) -> Vec<String> {
        let helpers = ids.iter().flat_map(|&id| &self.get_behaviour(id).helpers);
        let labels = helpers
            .flat_map(|&id| &self.symbols[id].labels)
            .filter(|label| kinds.contains(&label.kind));
        text::remove_duplicates(
            labels
                .map(|label| label.text.trim())
                .filter(|text| is_readable(text))
                .map(str::to_owned),
        )
    }

    pub fn collect_guards(&self, id: SymbolId) -> impl Iterator<Item = &'s Guard<String>> {
        self.get_behaviour(id)
            .helpers
            .iter()
            .flat_map(|&id| self.symbols[id].guards.iter().copied())
    }

    pub fn summarize_component(&self, id: SymbolId) -> Option<ComponentSummary> {
        let symbol = &self.symbols[id];
        let mut props = symbol.component?.props.clone();
        props.retain(|prop| !prop.trim().is_empty());
        let name = symbol.get_display_name();
        let words = text::split_words(name);
        let has_word = |list| text::is_any_listed(&words, list);
        let kind = match () {
            () if has_word("modal dialog drawer sheet popover prompt") => ComponentKind::Modal,
            () if !symbol.forms.is_empty() || has_word("form") => ComponentKind::Form,
            () if has_word(
                "nav navbar navigation menu sidebar breadcrumb breadcrumbs tabs pagination",
            ) =>
            {
                ComponentKind::Navigation
            }
            () if has_word("layout shell header footer") => ComponentKind::Layout,
            () if has_word("toast alert banner error empty skeleton spinner loading loader") => {
                ComponentKind::Feedback
            }
            () => ComponentKind::Display,
        };
        Some(ComponentSummary { name: name.to_owned(), file: symbol.file.to_owned(), kind, props })
    }
}

#[derive(Clone, Copy)]
pub struct ReachedSymbol {
    pub id: SymbolId,
    pub depth: u32,
    pub parent: Option<SymbolId>,
}

/// False for blank text and for an unresolved translation key, which the UI does not display.
pub fn is_readable(text: &str) -> bool {
    let is_key = !text.contains(' ') && text.trim_end_matches('.').contains(['.', '_']);
    !text.trim().is_empty() && !is_key
}
