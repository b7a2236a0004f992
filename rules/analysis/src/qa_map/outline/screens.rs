//! Summarizes the visible content of a page.

use e2e_core::text::{is_any_listed, remove_duplicates, split_words, to_singular};

use super::areas::{get_static_segments, is_action, is_parameter};
use super::call::Call;
use super::symbol_graph::{SymbolGraph, SymbolId, is_readable};
use super::tasks::is_search;
use super::{PageLocation, Screen};
use crate::qa_map::words::format_phrase;
use crate::scan::surface::LabelKind;

/// `/orders/:id/returns` gives "order returns", and `/orders/:id` "order details".
pub fn derive_title(url: &str) -> String {
    let mut parts = Vec::new();
    for segment in url.split('/').filter(|segment| !segment.is_empty()) {
        match parts.last_mut() {
            Some((_, has_parameter)) if is_parameter(segment) => *has_parameter = true,
            _ if is_parameter(segment) => {}
            _ => parts.push((format_phrase(&split_words(segment)), false)),
        }
    }
    match &parts[..] {
        [] if url.contains('*') => "fallback".into(),
        [] => "home".into(),
        [.., (name, true)] => format!("{} details", to_singular(name)),
        [.., (owner, _), (verb, false)] if !verb.contains(' ') && is_action(verb) => {
            format!("{verb} {}", to_singular(owner))
        }
        [.., (owner, true), (name, false)] => format!("{} {name}", to_singular(owner)),
        [.., (name, false)] => name.clone(),
    }
}

/// `url` has no base path. `near` are the page's own components, from its `roots` down.
pub fn build_screen(
    graph: &SymbolGraph,
    location: &PageLocation,
    url: &str,
    roots: &[SymbolId],
    nearby_symbols: &[SymbolId],
) -> Screen {
    let symbols = || nearby_symbols.iter().map(|&id| &graph.symbols[id]);
    // A form's heading describes its task, not the page.
    let label_sources: Vec<SymbolId> = nearby_symbols
        .iter()
        .copied()
        .filter(|&id| graph.symbols[id].forms.is_empty() || roots.contains(&id))
        .collect();
    let labels = |kind, limit| {
        Vec::from_iter(
            graph
                .collect_labels(&label_sources, &[kind])
                .into_iter()
                .filter(|label| !label.contains('{'))
                .take(limit),
        )
    };
    let mut fields = symbols().flat_map(|symbol| symbol.iter_fields());
    let search = fields.find(|field| is_search(field)).map(|field| {
        field.label.clone().or(field.placeholder.clone()).filter(|text| is_readable(text))
    });
    let behaviours = || nearby_symbols.iter().map(|&id| graph.get_behaviour(id));
    let used: Vec<String> = behaviours()
        .flat_map(|behaviour| behaviour.helpers.iter().chain(&behaviour.children))
        .map(|&id| split_words(graph.symbols[id].name).join(" "))
        .collect();
    let uses = |suffixes: &[&str]| {
        used.iter().any(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)))
    };
    let reads = behaviours()
        .flat_map(|behaviour| &behaviour.calls)
        .filter(|call| call.is_read && call.via.len() < 4 && !call.url.ends_with("{url}"));
    let is_fallback = url.ends_with("/*") && get_static_segments(url).is_empty()
        || is_any_listed(&[split_words(url).concat()], "404 notfound");
    let (empty_headings, headings): (Vec<_>, Vec<_>) =
        labels(LabelKind::Heading, 10).into_iter().partition(|heading| heading.starts_with("No "));
    Screen {
        location: location.clone(),
        is_dynamic: url.split('/').any(is_parameter),
        is_form_page: get_static_segments(url).iter().skip(1).any(|segment| is_action(segment)),
        is_fallback,
        headings: headings.into_iter().take(5).collect(),
        columns: labels(LabelKind::Column, 8),
        tabs: labels(LabelKind::Tab, 8),
        empty_message: labels(LabelKind::Empty, 1).into_iter().chain(empty_headings).next(),
        search: search
            .or_else(|| {
                uses(&[" search", "search box", "search input", "search bar", "search field"])
                    .then_some(None)
            })
            .map(Option::unwrap_or_default),
        has_filters: uses(&["filter", "filters", "filters dropdown", "filter bar"]),
        reads: remove_duplicates(reads.filter_map(Call::text)).into_iter().take(5).collect(),
        components: nearby_symbols
            .iter()
            .filter_map(|&id| graph.summarize_component(id))
            .take(6)
            .collect(),
    }
}
