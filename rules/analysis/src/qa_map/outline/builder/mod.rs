//! Assigns a scan's pages, tasks, endpoints and files to features.

mod endpoints;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use e2e_core::text::{capitalize_first, is_any_listed, split_words, to_singular, to_slug};
use e2e_core::vocabulary::Category;
use rustc_hash::{FxHashMap, FxHashSet};

use super::screens::{build_screen, derive_title};
use super::symbol_graph::{ReachedSymbol, SymbolGraph, SymbolId};
use super::tasks::extract_tasks;
use super::{Access, FeatureKind, Outline, PageLocation, Task, areas};
use crate::qa_map::words::format_phrase;
use crate::scan::model::{Route, Scan};
use crate::scan::paths;
use crate::scan::surface::{GuardKind, THIS_PAGE};

/// A symbol reachable from more features than this belongs to none of them, unless its name matches one.
const MAX_OWNERS: usize = 3;
/// The maximum component depth that is searched for a page's headings, tables and requests.
const MAX_SCREEN_DEPTH: u32 = 3;
/// Added to the depth of a layout's components, so that they rank after those of the page.
const LAYOUT_DEPTH_OFFSET: u32 = 100;

struct Page<'s> {
    feature: usize,
    route: Option<&'s Route>,
    roots: Vec<SymbolId>,
    layouts: Vec<SymbolId>,
    location: PageLocation,
}

struct TaskAssignment<'s> {
    feature: usize,
    score: u32,
    file: &'s str,
    task: Task,
}

struct OutlineBuilder<'s> {
    graph: SymbolGraph<'s>,
    outlines: Vec<Outline>,
    /// For each feature, its app and the word stems of its name.
    topics: Vec<(&'s str, Vec<String>)>,
    pages: Vec<Page<'s>>,
}

pub fn build_outlines(scan: &Scan) -> Vec<Outline> {
    let mut builder = OutlineBuilder {
        graph: SymbolGraph::new(scan),
        outlines: Vec::new(),
        topics: Vec::new(),
        pages: Vec::new(),
    };
    let mut apps: BTreeMap<&str, Vec<&Route>> = BTreeMap::new();
    scan.routes
        .iter()
        .filter(|route| !route.path.trim().is_empty())
        .for_each(|route| apps.entry(&route.app).or_default().push(route));
    for (app, routes) in &apps {
        builder.add_pages(
            app,
            &Vec::from_iter(routes.iter().copied().filter(|route| route.method.is_none())),
        );
    }
    if scan.routes.iter().all(|route| route.method.is_some() || route.relative_path() == "/*") {
        builder.add_directory_features();
    }
    let reachable: Vec<Vec<ReachedSymbol>> =
        builder.pages.iter().map(|page| builder.find_reachable_symbols(page)).collect();
    builder.add_screens(&reachable);
    builder.add_tasks(&reachable);
    for (app, routes) in &apps {
        builder.add_endpoints(
            app,
            &Vec::from_iter(routes.iter().copied().filter(|route| route.method.is_some())),
        );
    }
    for (outline, (app, _)) in builder.outlines.iter_mut().zip(&builder.topics) {
        outline.source_files.retain(|file| !file.trim().is_empty());
        outline.source_files.sort();
        outline.source_files.dedup();
        if apps.len() > 1 && !app.is_empty() {
            outline.name = format!("{}: {}", paths::file_name(app), outline.name);
        }
    }
    builder.outlines.retain(|outline| {
        outline.screens.len() + outline.tasks.len() + outline.endpoints.len() > 0
    });
    builder.outlines
}

fn split_into_stems(text: &str) -> Vec<String> {
    split_words(text).iter().map(|word| to_singular(word)).collect()
}

impl<'s> OutlineBuilder<'s> {
    /// The index of the feature for `app` and `prefix`, which is inserted if it does not exist.
    fn get_or_insert_feature(
        &mut self,
        app: &'s str,
        prefix: &[String],
        name: String,
        kind: FeatureKind,
    ) -> usize {
        let path = if prefix.is_empty() { "home".to_owned() } else { prefix.join("/") };
        let id = format!("feature-{}", to_slug(&format!("{app}/{path}")));
        self.outlines.iter().position(|outline| outline.id == id).unwrap_or_else(|| {
            let topic = if kind == FeatureKind::Authentication {
                "auth sign login password register"
            } else {
                prefix.last().map_or("", String::as_str)
            };
            self.topics.push((app, split_into_stems(topic)));
            self.outlines.push(Outline { id, name, kind, ..Outline::default() });
            self.outlines.len() - 1
        })
    }

    fn add_pages(&mut self, app: &'s str, routes: &[&'s Route]) {
        let areas = areas::group_into_areas(&Vec::from_iter(
            routes.iter().map(|route| areas::expand_initials(route.relative_path())),
        ));
        let has_accounts = areas.iter().any(|area| area.kind == FeatureKind::Authentication);
        for area in areas {
            let feature =
                self.get_or_insert_feature(app, &area.prefix, area.name.clone(), area.kind);
            for route in area.pages.iter().map(|&page| routes[page]) {
                let roots =
                    self.graph.find_entry_points(&route.file_path, route.component.as_deref());
                let layouts = route.layout_file.iter().chain(route.outer_layouts.iter().rev());
                let layouts: Vec<SymbolId> =
                    layouts.flat_map(|file| self.graph.find_entry_points(file, None)).collect();
                let nearby_symbols = self
                    .graph
                    .find_descendants(&[&roots[..], &layouts].concat(), |_, depth| depth == 0);
                let has_session_guard = nearby_symbols.iter().any(|symbol| {
                    self.graph
                        .collect_guards(symbol.id)
                        .any(|guard| guard.kind == GuardKind::Session)
                });
                let is_private = |text: &str| Category::PrivateSegment.occurs_in(text);
                let access = match () {
                    () if area.kind == FeatureKind::Authentication => Access::Open,
                    () if route.guard.is_some()
                        || has_session_guard
                            && (has_accounts || is_private(route.relative_path())) =>
                    {
                        Access::Guarded
                    }
                    () if has_accounts
                        && (is_private(route.relative_path()) || is_private(&route.file_path)) =>
                    {
                        Access::LikelySignedIn
                    }
                    () => Access::Open,
                };
                let location = PageLocation {
                    route: Some(route.path.clone()),
                    title: derive_title(&areas::expand_initials(route.relative_path())),
                    access,
                };
                self.pages.push(Page { feature, route: Some(route), roots, layouts, location });
            }
        }
    }

    /// Without pages, each component directory is a feature, and its outermost components are the screens.
    fn add_directory_features(&mut self) {
        let graph = &self.graph;
        let directory = |id: SymbolId| {
            let mut names = graph.symbols[id].file.split('/').map(paths::without_extension);
            let is_generic = |name: &&str| {
                is_any_listed(
                    &[name.to_lowercase()],
                    "src app apps packages components features modules views screens pages ui lib",
                )
            };
            names.find(|name| !is_generic(name)).unwrap_or("app")
        };
        let children = graph.components().flat_map(|id| {
            graph
                .get_behaviour(id)
                .children
                .iter()
                .filter(move |&&child| directory(child) == directory(id))
        });
        let inner: FxHashSet<SymbolId> = children.copied().collect();
        let is_example = |id: SymbolId| {
            is_any_listed(
                &split_words(graph.symbols[id].file),
                "stories story example examples demos mocks",
            )
        };
        let outermost: Vec<_> = graph
            .components()
            .filter(|id| !inner.contains(id) && !is_example(*id))
            .map(|id| (id, directory(id)))
            .collect();
        for (id, directory) in outermost {
            let name = Some(format_phrase(&split_words(directory)))
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| "app".into());
            let feature = self.get_or_insert_feature(
                "",
                &[directory.to_owned()],
                capitalize_first(&name),
                FeatureKind::General,
            );
            let title = self
                .graph
                .summarize_component(id)
                .map_or(name, |summary| format_phrase(&split_words(&summary.name)));
            self.pages.push(Page {
                feature,
                route: None,
                roots: vec![id],
                layouts: Vec::new(),
                location: PageLocation { title, ..PageLocation::default() },
            });
        }
    }

    fn find_reachable_symbols(&self, page: &Page) -> Vec<ReachedSymbol> {
        let mut reached = self.graph.find_descendants(&page.roots, |_, _| true);
        let page_symbols: FxHashSet<SymbolId> = reached.iter().map(|symbol| symbol.id).collect();
        let layout_symbols =
            self.graph.find_descendants(&page.layouts, |id, _| !page_symbols.contains(&id));
        reached.extend(
            layout_symbols.into_iter().map(|symbol| ReachedSymbol {
                depth: symbol.depth + LAYOUT_DEPTH_OFFSET,
                ..symbol
            }),
        );
        reached
    }

    /// Scores how well the feature's name matches `name` and `file`.
    fn compute_affinity(&self, feature: usize, name: &str, file: &str) -> u32 {
        let topic = &self.topics[feature].1;
        let score_text = |text: &str| {
            let words = split_into_stems(text);
            let has = |word| words.contains(word);
            u32::from(if self.outlines[feature].kind == FeatureKind::Authentication {
                topic.iter().any(has)
            } else {
                !topic.is_empty() && topic.iter().all(has)
            })
        };
        2 * score_text(name) + score_text(file)
    }

    fn add_screens(&mut self, reachable: &[Vec<ReachedSymbol>]) {
        let mut owners: FxHashMap<SymbolId, BTreeSet<usize>> = FxHashMap::default();
        for (page, reached) in self.pages.iter().zip(reachable) {
            reached
                .iter()
                .filter(|symbol| symbol.depth < LAYOUT_DEPTH_OFFSET)
                .for_each(|symbol| _ = owners.entry(symbol.id).or_default().insert(page.feature));
        }
        for (page, reached) in self.pages.iter().zip(reachable) {
            let graph = &self.graph;
            let belongs_to_feature = |id: SymbolId| {
                let has_few_owners =
                    owners.get(&id).is_some_and(|owners| owners.len() <= MAX_OWNERS)
                        && !graph.is_shared_component(id);
                has_few_owners
                    || self.compute_affinity(page.feature, "", graph.symbols[id].file) > 0
            };
            let is_overlay = |id: SymbolId| {
                is_any_listed(
                    &split_words(graph.symbols[id].name),
                    "modal dialog drawer sheet menu",
                )
            };
            let nearby_symbols = graph.find_descendants(&page.roots, |id, depth| {
                depth <= MAX_SCREEN_DEPTH && belongs_to_feature(id) && !is_overlay(id)
            });
            let screen = build_screen(
                graph,
                &page.location,
                page.route.map_or("", Route::relative_path),
                &page.roots,
                &Vec::from_iter(nearby_symbols.iter().map(|symbol| symbol.id)),
            );
            let files = reached
                .iter()
                .filter(|symbol| {
                    symbol.depth < LAYOUT_DEPTH_OFFSET && belongs_to_feature(symbol.id)
                })
                .map(|symbol| graph.symbols[symbol.id].file);
            let files: Vec<String> = files
                .chain(page.route.map(|route| route.file_path.as_str()))
                .map(str::to_owned)
                .collect();
            self.outlines[page.feature].source_files.extend(files);
            self.outlines[page.feature].screens.push(screen);
        }
    }

    fn add_tasks(&mut self, reachable: &[Vec<ReachedSymbol>]) {
        let mut occurrences: BTreeMap<SymbolId, Vec<(usize, ReachedSymbol)>> = BTreeMap::new();
        for (page, reached) in reachable.iter().enumerate() {
            reached
                .iter()
                .for_each(|symbol| occurrences.entry(symbol.id).or_default().push((page, *symbol)));
        }
        let extracted = occurrences.iter().map(|(&id, symbol_occurrences)| {
            (
                id,
                extract_tasks(
                    &self.graph,
                    id,
                    symbol_occurrences
                        .iter()
                        .min_by_key(|(_, reached)| reached.depth)
                        .and_then(|(_, reached)| reached.parent),
                ),
            )
        });
        let extracted: Vec<_> = extracted.collect();
        let absorbed: FxHashSet<SymbolId> =
            extracted.iter().flat_map(|(_, extracted)| extracted.absorbed.clone()).collect();
        let mut assignments = Vec::new();
        for (id, extracted) in extracted.into_iter().filter(|(id, _)| !absorbed.contains(id)) {
            assignments.extend(
                extracted
                    .tasks
                    .into_iter()
                    .filter_map(|task| self.assign_task(id, task, &occurrences[&id])),
            );
        }
        // Several controls may send the same mutation. Prefer one with a form, then the highest affinity score.
        assignments.sort_by_key(|entry| {
            Reverse((
                !entry.task.fields.is_empty(),
                entry.score,
                entry.task.fields.len(),
                entry.task.confirmation.is_some(),
                entry.task.button.is_some(),
            ))
        });
        let mut assigned_calls: FxHashSet<(&str, String)> = FxHashSet::default();
        for TaskAssignment { feature, file, task, .. } in assignments {
            let app = self.topics[feature].0;
            let is_duplicate = !task.calls.is_empty()
                && task.calls.iter().all(|call| assigned_calls.contains(&(app, call.clone())));
            assigned_calls.extend(
                task.calls
                    .iter()
                    .filter(|call| !call.ends_with("{url}"))
                    .map(|call| (app, call.clone())),
            );
            let outline = &mut self.outlines[feature];
            outline.source_files.extend(
                task.components.iter().map(|summary| summary.file.clone()).chain([file.to_owned()]),
            );
            if !(is_duplicate && task.fields.is_empty()
                || outline
                    .tasks
                    .iter()
                    .any(|existing| existing.key == task.key || existing.name == task.name))
            {
                outline.tasks.push(task);
            }
        }
        for outline in &mut self.outlines {
            let verb_rank = |task: &Task| {
                ["sign", "create", "add", "edit", "update"]
                    .iter()
                    .position(|verb| task.key.starts_with(verb))
            };
            outline.tasks.sort_by_cached_key(|task| {
                (
                    task.key.starts_with("delete"),
                    verb_rank(task).unwrap_or(usize::MAX),
                    task.key.clone(),
                )
            });
        }
    }

    /// Assigns `task` to the best-matching page: by name affinity first, and then by lowest component depth.
    fn assign_task(
        &mut self,
        id: SymbolId,
        mut task: Task,
        occurrences: &[(usize, ReachedSymbol)],
    ) -> Option<TaskAssignment<'s>> {
        let file = self.graph.symbols[id].file;
        let features: BTreeSet<usize> =
            occurrences.iter().map(|(page, _)| self.pages[*page].feature).collect();
        let scores: BTreeMap<usize, u32> = features
            .iter()
            .map(|&index| (index, self.compute_affinity(index, &task.name, file)))
            .collect();
        let is_signing_out = task.key == "sign-out";
        let rank = |(page, reached): &&(usize, ReachedSymbol)| {
            let page = &self.pages[*page];
            let score =
                if is_signing_out { page.location.access as u32 } else { scores[&page.feature] };
            (Reverse(score), reached.depth, page.route.map(|route| route.path.len()))
        };
        let &(page, reached) = occurrences.iter().min_by_key(rank)?;
        let Page { mut feature, ref location, .. } = self.pages[page];
        let (app, mut score) = (self.topics[feature].0, scores[&feature]);
        task.location = location.clone();
        task.calls.iter_mut().for_each(|call| {
            *call = call.replace(THIS_PAGE, location.route.as_deref().unwrap_or("/"))
        });
        if is_signing_out {
            score = task.location.access as u32;
            task.location.access = task.location.access.max(Access::LikelySignedIn);
            feature = self.get_or_insert_feature(
                app,
                &["authentication".into()],
                "Authentication".into(),
                FeatureKind::Authentication,
            );
        } else if score == 0
            && (features.len() > MAX_OWNERS
                || features.len() > 1 && reached.depth >= LAYOUT_DEPTH_OFFSET)
        {
            feature = self.get_or_insert_feature(
                app,
                &["across-the-app".into()],
                "Across the app".into(),
                FeatureKind::Shared,
            );
        }
        Some(TaskAssignment { feature, score, file, task })
    }
}
