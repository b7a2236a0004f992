//! `test_plan.md`: priorities from each page's content, and the untested features.

use std::collections::{BTreeMap, BTreeSet};

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::Result;
use e2e_core::markdown::{escape_text, format_code_span};
use e2e_core::text::{format_list, split_words, to_singular};
use e2e_core::vocabulary::Category;
use e2e_engine::{Action, ActionResult, Job};
use e2e_runs::triage::render::format_count;
use serde_json::json;

use super::analyst::{DISCOVERED, EXISTING};
use super::format_code_cell;
use super::suggestions::Suggestions;
use crate::flow::SMOKE;
use crate::pattern;
use crate::site::{Page, Purpose, Site};

pub struct Planner {
    pub agents: Agents,
}

/// From 1, the highest, to 3, with the reasons.
pub fn compute_priority(page: &Page) -> (u8, Vec<String>) {
    let has_purpose = |purpose| page.forms.iter().any(|form| form.purpose == purpose);
    let write_forms = || page.forms.iter().filter(|form| form.purpose != Purpose::Search);
    let fields: usize = write_forms().map(|form| form.fields.len()).sum();
    let has_payment_form = write_forms().any(|form| {
        Category::PaymentForm.occurs_in(&format!(
            "{} {} {}",
            page.title,
            form.button,
            form.fields.join(" ")
        ))
    });
    let signals = [
        (has_purpose(Purpose::SignIn), 4, "it signs users in".to_owned()),
        (page.depth == 0, 4, "it is where users start".into()),
        (has_payment_form, 4, "money or an order is at stake".into()),
        (
            has_purpose(Purpose::Create) || has_purpose(Purpose::Edit),
            if fields > 2 { 4 } else { 3 },
            format!("it saves data from {}", format_count(fields, "field")),
        ),
        (has_purpose(Purpose::Password), 3, "it changes a password".into()),
        (has_purpose(Purpose::Risky), 1, "it can destroy data".into()),
        (has_purpose(Purpose::Action), 2, "a button changes data".into()),
        (page.has_list, 1, "it lists records".into()),
        (has_purpose(Purpose::Search), 1, "it has a search".into()),
    ];
    let (weights, reasons): (Vec<u8>, Vec<String>) = signals
        .into_iter()
        .filter(|signal| signal.0)
        .map(|(_, weight, reason)| (weight, reason))
        .unzip();
    let priority = match weights.iter().sum::<u8>() {
        4.. => 1,
        2.. => 2,
        _ => 3,
    };
    (priority, if reasons.is_empty() { vec!["it only shows content".into()] } else { reasons })
}

impl Action for Planner {
    fn run(&self, job: &Job) -> Result<ActionResult> {
        let site = Site::from_job(job)?;
        let suggestions =
            Suggestions::query_model(&self.agents, job, Agent::QaPlanner, &site, json!({}))?;
        let priority = |page: &Page| {
            suggestions.priorities.get(&page.name).copied().unwrap_or(compute_priority(page).0)
        };
        let mut pages: Vec<&Page> = site.pages.iter().collect();
        pages.sort_by_key(|page| priority(page));
        let smoke = site
            .pages
            .iter()
            .flat_map(|page| &page.tests)
            .filter(|test| test.tags.iter().any(|tag| tag == SMOKE))
            .count();
        let writes = match site.allows_writes {
            true => {
                "Tests tagged `@writes` change data. They make their own records, and delete them where the site allows."
            }
            false => {
                "No test changes data. `--allow-writes` adds those that create, edit and validate."
            }
        };
        let mut plan = format!(
            "# Test plan\n\n{} on {} of {}. All are tagged `@regression`, and {smoke} also `@smoke`. {writes} Any test also fails on a new page error or failed request.\n{}{}",
            format_count(site.test_count(), "test"),
            format_count(pages.len(), "page"),
            format_code_span(&site.url),
            suggestions.overview,
            super::render_limitations(&site),
        );
        let risks = pages.iter().map(|page| {
            let reason = format!(
                "{}. {}",
                escape_text(&e2e_core::text::capitalize_first(&format_list(
                    compute_priority(page).1,
                    8
                ))),
                suggestions.notes.get(&page.name).map_or("", String::as_str)
            );
            vec![
                format!("P{}", priority(page)),
                escape_text(&page.title),
                format_code_cell(&page.route),
                reason.trim_end().to_owned(),
                page.tests.len().to_string(),
            ]
        });
        plan += &super::render_table(
            "## Priorities",
            &["Priority", "Page", "Route", "Why", "Tests"],
            risks,
        );
        let traced = parse_user_requirements(&job.read_text("analyst")?.unwrap_or_default())
            .into_iter()
            .map(|line| {
                vec![
                    escape_text(&line),
                    find_closest_test(&site, &line)
                        .map_or("**None.** Write one by hand.".into(), |test| escape_text(&test)),
                ]
            });
        plan += &super::render_table(
            "## Existing requirements\n\nMatched by their words alone, so check each.",
            &["Requirement", "Closest test"],
            traced,
        );
        let tests = pages.iter().flat_map(|page| {
            page.tests.iter().map(|test| {
                vec![
                    format!("P{}", priority(page)),
                    escape_text(&page.name),
                    escape_text(&test.name),
                    test.tags.join(" "),
                ]
            })
        });
        plan += &super::render_table("## Tests", &["Priority", "File", "Test", "Tags"], tests);
        plan += &super::render_list(
            "## Not tested",
            pages.iter().flat_map(|page| {
                page.untested.iter().map(|untested| {
                    format!("{}: {}", format_code_span(&page.route), escape_text(untested))
                })
            }),
        );
        Ok(ActionResult {
            warnings: suggestions.warnings.clone(),
            ..ActionResult::from_bytes(plan)
        })
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::QaPlanner])
    }
}

/// The user's own list items or, if there are none, lines.
fn parse_user_requirements(requirements: &str) -> Vec<String> {
    let section = requirements
        .split_once(EXISTING)
        .and_then(|(_, rest)| rest.rsplit_once(DISCOVERED))
        .map_or("", |(section, _)| section);
    let lines: Vec<&str> = section
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with('#') && split_words(line).len() > 2)
        .collect();
    let bullet = pattern!(r"^([-*+]|[0-9]+[.)]) +");
    let has_items = lines.iter().any(|line| bullet.is_match(line));
    lines
        .into_iter()
        .filter(|line| !has_items || bullet.is_match(line))
        .map(|line| bullet.replace(line, "").into_owned())
        .collect()
}

fn find_closest_test(site: &Site, requirement: &str) -> Option<String> {
    let words = |text: &str| {
        BTreeSet::from_iter(
            split_words(text)
                .iter()
                .map(|word| to_singular(word))
                .filter(|word| word.len() > 2 && !Category::RequirementStopWord.occurs_in(word)),
        )
    };
    let requirement_words = words(requirement);
    let tests = site.pages.iter().flat_map(|page| page.tests.iter().map(move |test| (page, test)));
    let scored = tests.map(|(page, test)| {
        (
            words(&format!("{} {}", page.title, test.name))
                .intersection(&requirement_words)
                .count(),
            format!("{}: {}", page.name, test.name),
        )
    });
    scored
        .rev()
        .max_by_key(|(overlap, _)| *overlap)
        .filter(|(overlap, _)| *overlap > 0 && 2 * overlap >= requirement_words.len())
        .map(|(_, test)| test)
}
