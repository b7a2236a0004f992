//! Assigns each endpoint to the feature that calls it or has a matching name, or else to a new API feature.

use std::collections::{BTreeMap, BTreeSet};

use e2e_core::text::{capitalize_first, remove_duplicates, split_words};

use super::{OutlineBuilder, split_into_stems};
use crate::qa_map::outline::areas::{get_static_segments, is_parameter};
use crate::qa_map::outline::{Endpoint, FeatureKind};
use crate::qa_map::words::format_phrase;
use crate::scan::model::Route;

/// The segments of `url` with each parameter replaced by `*`, so that a call can be compared with a route.
fn normalize_segments(url: &str) -> Vec<&str> {
    url.split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| if is_parameter(segment) { "*" } else { segment })
        .collect()
}

impl<'s> OutlineBuilder<'s> {
    pub(super) fn add_endpoints(&mut self, app: &'s str, routes: &[&Route]) {
        let mut callers: BTreeMap<Vec<String>, BTreeSet<usize>> = BTreeMap::new();
        for (feature, outline) in
            self.outlines.iter().enumerate().filter(|(feature, _)| self.topics[*feature].0 == app)
        {
            let calls = outline
                .tasks
                .iter()
                .flat_map(|task| &task.calls)
                .chain(outline.screens.iter().flat_map(|screen| &screen.reads));
            for (_, url) in calls.filter_map(|call| call.split_once(' ')) {
                callers
                    .entry(normalize_segments(url).into_iter().map(str::to_owned).collect())
                    .or_default()
                    .insert(feature);
            }
        }
        for route in routes {
            let is_prefix = |segment: &&str| {
                *segment == "api"
                    || segment
                        .strip_prefix('v')
                        .is_some_and(|version| version.parse::<u8>().is_ok())
            };
            let resource = get_static_segments(route.relative_path())
                .into_iter()
                .find(|segment| !is_prefix(segment) && !split_words(segment).is_empty())
                .unwrap_or("root");
            let same_name_features = (0..self.outlines.len()).filter(|&index| {
                let is_auth =
                    self.outlines[index].kind == FeatureKind::Authentication && resource == "auth";
                self.topics[index].0 == app
                    && (is_auth || self.topics[index].1 == split_into_stems(resource))
            });
            let same_name_feature =
                same_name_features.min_by_key(|&index| (self.outlines[index].id.len(), index));
            let callers = callers.get(&Vec::from_iter(
                normalize_segments(&route.path).into_iter().map(str::to_owned),
            ));
            let only_caller =
                callers.filter(|callers| callers.len() == 1).and_then(BTreeSet::first).copied();
            let feature = only_caller
                .filter(|&index| self.outlines[index].kind != FeatureKind::Shared)
                .or(same_name_feature)
                .unwrap_or_else(|| {
                    let name =
                        format!("{} API", capitalize_first(&format_phrase(&split_words(resource))));
                    self.get_or_insert_feature(
                        app,
                        &["api".into(), resource.into()],
                        name,
                        FeatureKind::Api,
                    )
                });
            let method = route
                .method
                .clone()
                .filter(|method| method != "handler" && !method.trim().is_empty())
                .unwrap_or_else(|| "ANY".into());
            let graph = &self.graph;
            let handlers = graph.find_entry_points(&route.file_path, Some(&method));
            let is_guarded = handlers.iter().any(|&id| graph.collect_guards(id).next().is_some());
            let helpers = handlers
                .iter()
                .flat_map(|&id| &graph.get_behaviour(id).helpers)
                .map(|&id| &graph.symbols[id]);
            let schemas = helpers
                .filter(|symbol| symbol.file == route.file_path)
                .flat_map(|symbol| &symbol.schemas);
            let fields = remove_duplicates(
                schemas.flat_map(|schema| &schema.fields).map(|(name, _)| name.clone()),
            );
            self.outlines[feature].source_files.push(route.file_path.clone());
            self.outlines[feature].endpoints.push(Endpoint {
                method,
                path: route.path.clone(),
                is_guarded,
                fields,
            });
        }
    }
}
