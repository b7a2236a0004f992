//! Read-only workflows: browsing a feature's pages and searching its lists.

use e2e_core::text::{capitalize_first, format_list, quote_text, to_singular};

use super::{
    Case, Draft, Step, compute_url_key, create_branch, describe_open_action, list_preconditions,
};
use crate::qa_map::model::{BranchKind, Category, Priority, WorkflowKind};
use crate::qa_map::outline::{Access, FeatureKind, Screen};

fn compute_screen_key(screen: &Screen) -> String {
    let file = screen.components.first().map(|part| format!("{} {}", part.name, part.file));
    compute_url_key(
        screen.location.route.as_ref().or(file.as_ref()).unwrap_or(&screen.location.title),
    )
}

fn describe_screen_content(screen: &Screen) -> String {
    let format_list = |singular_noun: &str, plural_noun: &str, texts: &[String]| {
        let noun = if texts.len() == 1 { singular_noun } else { plural_noun };
        (!texts.is_empty())
            .then(|| format!("{noun} {}", format_list(texts.iter().map(quote_text), 8)))
    };
    let descriptions = [
        format_list("the heading", "the headings", &screen.headings),
        format_list("the tab", "the tabs", &screen.tabs),
        format_list("a table with the column", "a table with the columns", &screen.columns),
    ];
    let descriptions: Vec<String> = descriptions.into_iter().flatten().collect();
    match screen.reads.first() {
        _ if !descriptions.is_empty() => format!("It shows {}", descriptions.join("; ")),
        Some(read) => format!("It shows the data from {read}"),
        None => format!("The {} content appears, with no error", screen.location.title),
    }
}

fn build_visit_step(screen: &Screen) -> Step<'_> {
    let guard = (screen.location.access == Access::Guarded).then(|| {
        create_branch(
            BranchKind::Permission,
            "The visitor is not signed in",
            "The page is withheld",
        )
    });
    let empty = screen.empty_message.as_ref().map(|message| {
        create_branch(
            BranchKind::BusinessLogic,
            "There is nothing to list",
            format!("{} appears", quote_text(message)),
        )
    });
    Step {
        components: &screen.components,
        calls: &screen.reads,
        branches: guard.into_iter().chain(empty).collect(),
        ..Step::new(
            compute_screen_key(screen),
            describe_open_action(&screen.location),
            describe_screen_content(screen),
        )
    }
}

/// Whether the URL identifies a single record, as `/orders/:id` does.
fn is_detail(screen: &Screen) -> bool {
    screen.location.title.ends_with(" details")
}

impl Draft<'_> {
    pub(super) fn add_browse_workflow(&mut self) {
        let outline = self.outline;
        let has_task = |screen: &Screen| {
            outline.tasks.iter().any(|task| {
                task.location.route.is_some() && task.location.route == screen.location.route
            })
        };
        let is_covered = |screen: &Screen| {
            has_task(screen) && (screen.is_form_page || outline.kind == FeatureKind::Authentication)
        };
        let mut screens: Vec<&Screen> =
            outline.screens.iter().filter(|screen| !is_covered(screen)).collect();
        screens.sort_by_cached_key(|screen| {
            (
                screen.is_fallback,
                screen.location.route.as_ref().map(|route| route.matches('/').count()),
                compute_screen_key(screen),
            )
        });
        screens.dedup_by_key(|screen| compute_screen_key(screen));
        let Some(&first) = screens.first() else { return };
        let subject = self.get_subject();
        let steps: Vec<Step> = screens.iter().map(|screen| build_visit_step(screen)).collect();
        let pairs = || screens.iter().copied().zip(&steps);

        let name = match screens.len() {
            1 if first.columns.is_empty() => format!(
                "View the {} {}",
                first.location.title,
                if first.location.route.is_some() { "page" } else { "component" }
            ),
            _ if outline.kind == FeatureKind::Authentication => {
                "Open the account access pages".into()
            }
            _ => format!("Browse {subject}"),
        };
        let has_data = screens.iter().any(|screen| !screen.reads.is_empty() || screen.is_dynamic);
        let priority = if self.is_critical("") || has_data && !outline.tasks.is_empty() {
            Priority::High
        } else {
            Priority::Medium
        };
        let happy_path_steps: Vec<Step> = pairs()
            .filter(|(screen, _)| !screen.is_fallback)
            .map(|(_, step)| step.clone())
            .collect();
        let mut cases = Vec::from_iter((!happy_path_steps.is_empty()).then(|| {
            Case::new("works", name.clone(), Category::HappyPath, priority, happy_path_steps)
        }));

        if let Some((screen, step)) =
            pairs().find(|(screen, _)| screen.location.access == Access::Guarded)
        {
            let steps = vec![step.create_variant(
                describe_open_action(&screen.location),
                "The visitor is asked to sign in, and sees none of the page's data",
            )];
            let name = format!("A signed-out visitor cannot see {subject}");
            cases.push(
                Case::new("signed-out", name, Category::Permission, Priority::High, steps)
                    .with_precondition("The visitor is signed out"),
            );
        }
        if let Some((screen, step)) = pairs().find(|(screen, _)| {
            screen.empty_message.is_some() || !screen.columns.is_empty() && !is_detail(screen)
        }) {
            let result = screen
                .empty_message
                .as_ref()
                .map_or("The table says that it is empty".into(), |message| {
                    format!("{} appears", quote_text(message))
                });
            let name = format!("The {} page with nothing to list", screen.location.title);
            cases.push(
                Case::new(
                    "empty",
                    name,
                    Category::Precondition,
                    Priority::Low,
                    vec![step.create_variant(describe_open_action(&screen.location), result)],
                )
                .with_precondition("No records exist yet"),
            );
        }
        if let Some((screen, step)) =
            pairs().find(|(screen, _)| is_detail(screen) && !screen.is_fallback)
        {
            let record = to_singular(screen.location.title.trim_end_matches(" details"));
            let step = step.create_variant(
                format!(
                    "{} with an id that does not exist",
                    describe_open_action(&screen.location)
                ),
                "A not-found message appears, not a blank page or a crash",
            );
            cases.push(Case::new(
                "unknown-id",
                format!("A link to an unknown {record}"),
                Category::EdgeCase,
                Priority::Medium,
                vec![step],
            ));
        }
        if let Some((screen, step)) = pairs().find(|(screen, _)| !screen.reads.is_empty()) {
            let step = step.create_variant(
                describe_open_action(&screen.location),
                "An error appears in place of the data, and the rest of the app still works",
            );
            let name = format!("The {} page when its data cannot be loaded", screen.location.title);
            cases.push(
                Case::new("load-fails", name, Category::Error, Priority::Low, vec![step])
                    .with_precondition(format!("{} fails", screen.reads[0])),
            );
        }
        if let Some((_, step)) = pairs().find(|(screen, _)| screen.is_fallback) {
            let step = step.create_variant(
                "Open a URL that no page has",
                format!("The not-found page appears. {}", step.result),
            );
            cases.push(Case::new(
                "unknown-url",
                "An unknown URL",
                Category::EdgeCase,
                Priority::Low,
                vec![step],
            ));
        }
        self.add_workflow(
            "browse",
            name,
            WorkflowKind::Navigation,
            list_preconditions(&first.location),
            &steps,
            cases,
        );
    }

    pub(super) fn add_search_workflow(&mut self) {
        let searchable = self.outline.screens.iter().filter(|screen| {
            self.outline.kind != FeatureKind::Authentication
                && !screen.is_form_page
                && (screen.search.is_some() || screen.has_filters)
        });
        let Some(screen) =
            searchable.min_by_key(|screen| screen.location.route.as_ref().map(String::len))
        else {
            return;
        };
        let subject = self.get_subject();
        let mut steps = vec![Step {
            components: &screen.components,
            ..Step::new(
                "open",
                describe_open_action(&screen.location),
                describe_screen_content(screen),
            )
        }];
        let mut verbs = Vec::new();
        if let Some(label) = &screen.search {
            let field = if label.is_empty() { "the search box".into() } else { quote_text(label) };
            steps.push(Step {
                calls: &screen.reads,
                ..Step::new(
                    "search",
                    format!("Type part of a known name into {field}"),
                    "Only matching entries are listed",
                )
            });
            verbs.push("search");
        }
        if screen.has_filters {
            steps.push(Step {
                calls: &screen.reads,
                ..Step::new("filter", "Apply a filter", "Only entries that meet it are listed")
            });
            verbs.push("filter");
        }
        steps.push(Step::new(
            "clear",
            format!("Clear the {}", format_list(&verbs, 2)),
            "The full list returns",
        ));
        let name = format!("{} {subject}", capitalize_first(&format_list(&verbs, 2)));
        let no_match_step = steps[1].create_variant(
            format!("{} for something that no entry matches", capitalize_first(verbs[0])),
            "The list says that nothing was found",
        );
        let cases = vec![
            Case::new("works", name.clone(), Category::HappyPath, Priority::Medium, steps.clone())
                .with_precondition("Several entries exist"),
            Case::new(
                "no-match",
                format!("{name} with no match"),
                Category::EdgeCase,
                Priority::Low,
                vec![steps[0].clone(), no_match_step],
            ),
        ];
        self.add_workflow(
            "search",
            name,
            WorkflowKind::SearchFilter,
            list_preconditions(&screen.location),
            &steps,
            cases,
        );
    }
}
