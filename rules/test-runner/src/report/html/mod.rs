//! The report: one HTML file with no script, which loads nothing.

mod coverage;
mod flakes;
mod graph;
mod heals;
mod run;

use std::path::Path;

use e2e_engine::{NodeReport, Spec, State};
use e2e_playwright::quarantine::Quarantine;
use e2e_playwright::report::Outcome;
use e2e_runs::coverage::Coverage;
use e2e_runs::triage::Triage;
use e2e_runs::{Flake, Record};
pub use heals::Heal;
use maud::{DOCTYPE, Html, ToHtml, html};
use serde::{Deserialize, Serialize};

const STYLE: &str = include_str!("style.css");
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub struct Page<'p> {
    pub root: &'p Path,
    pub run: Option<&'p Record>,
    pub triage: Option<&'p Triage>,
}

/// [`ProjectState`] as HTML.
#[derive(Default, Serialize, Deserialize)]
pub struct ProjectSections {
    tiles: String,
    sections: String,
}

/// The project as it is now, which is not a function of the run.
pub struct ProjectState<'p> {
    pub flakes: &'p [Flake],
    pub quarantine: &'p Quarantine,
    pub heals: &'p [Heal],
    pub coverage: Option<&'p Coverage>,
    pub spec: &'p Spec,
    pub nodes: &'p [NodeReport],
}

/// `status_class` is `good`, `warn`, `bad` or `idle`.
fn render_badge(status_class: &str, label: &str) -> Html {
    html! { span class={ "badge " (status_class) } { (label) } }
}

fn render_section(id: &str, title: &str, body: Html) -> Html {
    html! { section id=(id) { h2 { (title) } (body) } }
}

fn render_note(content: impl ToHtml) -> Html {
    html! { p.note { (content) } }
}

fn render_tile(section: &str, status_class: &str, value: impl ToHtml, label: &str) -> Html {
    html! { a class={ "tile " (status_class) } href={ "#" (section) } { b { (value) } (label) } }
}

impl Page<'_> {
    pub fn render_html(&self, project: ProjectSections) -> String {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) ": e2e-ai report" }
                link rel="icon" href="data:,";
                // A Windows checkout has CRLF line endings, and CR is replaced below.
                style { (Html::from_already_escaped(STYLE.replace('\r', ""))) }
                main {
                    header {
                        h1 { (name) " " @if let Some(run) = self.run { (run::render_verdict(run)) } }
                        @if let Some(run) = self.run { (run::render_metadata(run)) }
                        nav { (self.render_tiles()) (Html::from_already_escaped(project.tiles)) }
                    }
                    (render_section("failures", "Failures by cause", run::render_failures(self)))
                    (Html::from_already_escaped(project.sections))
                    (render_section("tests", "Tests", run::render_tests(self.run)))
                }
            }
        };
        document.into_string().replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
    }

    fn render_tiles(&self) -> Html {
        html! {
            @for (outcome, count) in self.triage.iter().flat_map(|triage| &triage.counts.0) {
                @let is_failure = matches!(outcome, Outcome::Failed | Outcome::Flaky);
                @let section = if is_failure { "failures" } else { "tests" };
                (render_tile(section, run::get_status_class(*outcome), count, outcome.name()))
            }
        }
    }
}

impl ProjectState<'_> {
    pub fn render_sections(&self) -> ProjectSections {
        let sections = html! {
            (render_section("flakes", "Flaky tests", flakes::render_section(self.flakes, self.quarantine)))
            (render_section("heals", "Heals", heals::render_section(self.heals)))
            (render_section("coverage", "What no test reaches", coverage::render_section(self.coverage)))
            (render_section("graph", "Build graph", graph::render_section(self.spec, self.nodes)))
        };
        ProjectSections {
            tiles: self.render_tiles().into_string(),
            sections: sections.into_string(),
        }
    }

    fn render_tiles(&self) -> Html {
        let status_class =
            |count: usize, status_class| if count == 0 { "idle" } else { status_class };
        let render_ratio = |section, count: usize, total: usize, label| {
            render_tile(section, status_class(count, "warn"), format!("{count} of {total}"), label)
        };
        let heal_count = self.heals.iter().filter(|heal| heal.is_applied).count();
        let heal_label = if heal_count == 1 { "heal" } else { "heals" };
        let stale_count = self.nodes.iter().filter(|node| node.state > State::Fresh).count();
        html! {
            (render_tile("heals", status_class(heal_count, "good"), heal_count, heal_label))
            @if let Some(Coverage { routes, .. }) = self.coverage {
                @let uncovered_count = routes.iter().filter(|route| route.test_count == 0).count();
                (render_ratio("coverage", uncovered_count, routes.len(), "routes untested"))
            }
            (render_ratio("graph", stale_count, self.nodes.len(), "steps stale"))
        }
    }
}
