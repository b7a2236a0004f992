//! Groups URLs into features that approximate an app's navigation menu.

use std::collections::BTreeMap;

use e2e_core::text::{capitalize_first, split_words};
use e2e_core::vocabulary::Category;

use super::FeatureKind;
use crate::qa_map::words::{format_phrase, is_verb};

/// An area with at least this many multi-page sections is split into one feature per section.
const SPLIT_THRESHOLD: usize = 4;

pub struct Area {
    /// The URL segments that its pages share.
    pub prefix: Vec<String>,
    pub name: String,
    pub kind: FeatureKind,
    /// Indices into the list of URLs.
    pub pages: Vec<usize>,
}

pub fn is_parameter(segment: &str) -> bool {
    segment.starts_with(['[', ':', '$', '*', '{'])
}

pub fn get_static_segments(url: &str) -> Vec<&str> {
    url.split('/')
        .filter(|segment| !segment.is_empty() && !is_parameter(segment))
        .map(|segment| segment.trim_end_matches('?'))
        .collect()
}

/// Expands each one-letter segment from the parameter that follows it: `/t/:teamId` gives `/team/:teamId`.
pub fn expand_initials(url: &str) -> String {
    let segments: Vec<&str> = url.split('/').collect();
    let expanded = segments.iter().enumerate().map(|(index, &segment)| {
        let parameter =
            segments.get(index + 1).filter(|next| segment.len() == 1 && is_parameter(next));
        let word = parameter
            .and_then(|name| split_words(name).into_iter().next())
            .filter(|word| word.starts_with(segment));
        word.unwrap_or_else(|| segment.to_owned())
    });
    expanded.collect::<Vec<_>>().join("/")
}

/// Whether `segment` names an action, such as `create` or `edit-variant`.
pub fn is_action(segment: &str) -> bool {
    split_words(segment).first().is_some_and(|first| first == "new" || is_verb(first))
}

fn is_host(segment: &str) -> bool {
    segment.matches('.').count() > 1
}

fn is_authentication(segments: &[&str]) -> bool {
    let is_auth_segment = |segment: &&str| {
        Category::AuthenticationSegment.contains(&split_words(segment).concat())
            || segment.ends_with("-password")
    };
    !segments.iter().any(|segment| Category::SettingsSegment.occurs_in(segment))
        && segments.iter().any(is_auth_segment)
}

pub fn group_into_areas(urls: &[String]) -> Vec<Area> {
    let segments: Vec<Vec<&str>> = urls.iter().map(|url| get_static_segments(url)).collect();
    let (auth_pages, others): (Vec<usize>, _) =
        (0..urls.len()).partition(|&page| is_authentication(&segments[page]));
    let mut areas = Vec::new();
    if !auth_pages.is_empty() {
        let (prefix, name) = (vec!["authentication".into()], "Authentication".into());
        areas.push(Area { prefix, name, kind: FeatureKind::Authentication, pages: auth_pages });
    }
    split_area(&segments, others, &[], &mut areas);
    areas
}

fn split_area(segments: &[Vec<&str>], pages: Vec<usize>, prefix: &[&str], areas: &mut Vec<Area>) {
    let mut area_pages = Vec::new();
    let mut sections: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for page in pages {
        match segments[page].get(prefix.len()).filter(|next| prefix.is_empty() || !is_action(next))
        {
            Some(next) => sections.entry(next).or_default().push(page),
            None => area_pages.push(page),
        }
    }
    let is_container =
        prefix.last().is_none_or(|last| is_host(last) || Category::ContainerSegment.contains(last));
    // Form-only pages do not count towards a section's size.
    let is_large = |pages: &Vec<usize>| {
        pages
            .iter()
            .filter(|&&page| {
                !segments[page][prefix.len()..].iter().any(|segment| is_action(segment))
            })
            .count()
            > 1
    };
    let should_split = sections.values().filter(|pages| is_large(pages)).count() >= SPLIT_THRESHOLD;
    for (segment, mut pages) in sections {
        let is_settings = Category::SettingsSegment.occurs_in(segment)
            && (should_split || pages.len() > SPLIT_THRESHOLD);
        if is_container || is_settings || should_split && is_large(&pages) {
            split_area(segments, pages, &[prefix, &[segment]].concat(), areas);
        } else {
            area_pages.append(&mut pages);
        }
    }
    if !area_pages.is_empty() {
        let is_settings = prefix.iter().any(|segment| Category::SettingsSegment.occurs_in(segment));
        let kind = if is_settings { FeatureKind::Settings } else { FeatureKind::General };
        area_pages.sort_unstable();
        areas.push(Area {
            prefix: prefix.iter().map(|&segment| segment.to_owned()).collect(),
            name: format_area_name(prefix),
            kind,
            pages: area_pages,
        });
    }
}

/// `settings/regions` gives "Regions (settings)".
fn format_area_name(prefix: &[&str]) -> String {
    let format_segment = |segment: &&str| {
        format_phrase(&split_words(if is_host(segment) {
            segment.split('.').next().unwrap_or_default()
        } else {
            segment
        }))
    };
    let Some((last, parents)) = prefix.split_last() else { return "Home".into() };
    let context: Vec<String> = parents
        .iter()
        .map(format_segment)
        .filter(|name| !Category::OmittedSegment.contains(name))
        .collect();
    let name = match format_segment(last) {
        name if name.is_empty() => (*last).to_owned(),
        name if is_host(last) || name == "app" => format!("{name} home"),
        name => name,
    };
    if context.is_empty() {
        capitalize_first(&name)
    } else {
        format!("{} ({})", capitalize_first(&name), context.join(" "))
    }
}
