//! The flaky tests of the retained runs, and the quarantine.

use e2e_playwright::quarantine::Quarantine;
use e2e_runs::Flake;
use maud::{Html, html};

use super::{render_badge, render_note};

pub fn render_section(flakes: &[Flake], quarantine: &Quarantine) -> Html {
    html! {
        @if flakes.is_empty() {
            (render_note("No test has both failed and passed on the same code in the runs on record."))
        } @else {
            div.card {
                table aria-label="Flake rates" {
                    @for flake in flakes {
                        tr {
                            td { (render_badge("warn", &flake.format_rate())) }
                            td { (flake.format_name()) }
                            td.dim { (flake.format_cause()) }
                        }
                    }
                }
            }
        }
        @if !quarantine.tests.is_empty() {
            div.card {
                table aria-label="Quarantine" {
                    @for entry in &quarantine.tests {
                        tr {
                            td { (render_badge(if entry.is_expired() { "bad" } else { "warn" }, "quarantined")) }
                            td { (entry.file) " › " (entry.title) }
                            td.dim { (entry.describe_terms()) }
                        }
                    }
                }
            }
        }
    }
}
