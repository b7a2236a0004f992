//! Writes a crawl to disk. A file whose content is unchanged is not rewritten.

use std::collections::BTreeSet;

use e2e_core::{Result, fs};
use e2e_engine::ActionResult;
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use e2e_runs::triage::render::format_count;
use e2e_scenario::Scenario;
use serde_json::Value;

use super::sign_in;
use super::visit::Visit;
use crate::site::{self, Purpose, Site};
use crate::stages::{scenarios, write_if_changed};
use crate::{address, browser, view};

const RECORD_HEADER: &str = "# What the crawl did and saw on this page. The next crawl replaces it, so edit the test cases instead.\n";

pub fn save_crawl(
    project: &Project,
    mut site: Site,
    previous: &Site,
    visits: Vec<Visit>,
    session: Option<Value>,
    field_secrets: Vec<String>,
) -> Result<ActionResult> {
    let paths = &project.config.explore.paths;
    let field_redactor = Redactor::default().with_secrets(field_secrets.clone());
    let redactor = Redactor::from_project(project)?.with_secrets(field_secrets).with_secrets(
        browser::load_credentials(project)?.remove(site::PASSWORD).filter(|it| it.len() > 5),
    );
    write_gitignore(project)?;
    let mut changed = Vec::new();
    let mut names: BTreeSet<String> = previous.pages.iter().map(|page| page.name.clone()).collect();
    for mut visit in visits {
        let known = previous.pages.iter().find(|page| page.route == visit.page.route);
        let name =
            known.map(|page| page.name.clone()).filter(|name| !name.contains(['/', '\\', '.']));
        let name = name.unwrap_or_else(|| {
            address::to_file_name(&visit.page.route, |name| names.contains(name))
        });
        names.insert(name.clone());
        // With its credential masked, such an action would fail.
        visit.cases.retain(|case| {
            let mut actions = case.flow.steps.iter().flat_map(|step| &step.actions);
            actions.all(|action| {
                field_redactor.find_secrets(&browser::render_statements(action)).is_empty()
            })
        });
        if !visit.is_carried_over && !visit.cases.is_empty() {
            deduplicate_case_names(&mut visit);
            record_untested_forms(&site, &mut visit);
            visit.page.tests = visit.cases.iter().map(|case| case.to_summary()).collect();
            let mut tests: Vec<Scenario> =
                visit.cases.iter().map(|case| case.to_scenario()).collect();
            for step in tests.iter_mut().flat_map(|test| &mut test.steps) {
                step.checks.retain(|check| {
                    redactor.redact_text(&browser::render_statements(check))
                        == browser::render_statements(check)
                });
            }
            let record = redactor.redact_text(&scenarios::to_yaml(RECORD_HEADER, &tests));
            let snapshot = paths.resolve_path(&format!("snapshots/{name}.yml"));
            // A snapshot contains times and counts, so it is replaced only when the page's tests change.
            let is_changed = write_if_changed(
                project,
                &paths.resolve_path(&format!("crawl/{name}.yaml")),
                &record,
            )?;
            if is_changed || !project.root.join(&snapshot).exists() {
                write_if_changed(
                    project,
                    &snapshot,
                    &format!("{}\n", redactor.redact_text(&visit.snapshot)),
                )?;
            }
            changed.extend(is_changed.then(|| name.clone()));
        }
        site.pages.push(site::Page { name, ..visit.page });
    }
    let tested = site.pages.iter().filter(|page| !page.tests.is_empty());
    let current: BTreeSet<String> = tested.map(|page| format!("{}.yaml", page.name)).collect();
    for file in fs::list_entry_names(&project.root.join(paths.resolve_path("crawl"))) {
        if let Some(name) = file.strip_suffix(".yaml").filter(|_| !current.contains(&file)) {
            fs::remove(&project.root.join(paths.resolve_path(&format!("crawl/{file}"))))?;
            fs::remove(&project.root.join(paths.resolve_path(&format!("snapshots/{name}.yml"))))?;
        }
    }
    if let Some(session) = session {
        save_session(project, &session, previous.url == site.url && !previous.sign_in.is_empty())?;
    }
    site.app_errors.retain(|app_error| !view::has_marker(&app_error.page));
    let json = serde_json::to_string_pretty(&site).expect("a site is plain data");
    write_if_changed(
        project,
        &paths.resolve_path(site::FILE),
        &(redactor.redact_text(&json) + "\n"),
    )?;
    let change_summary = if previous.pages.is_empty() {
        String::new()
    } else {
        format!(", {} changed", changed.len())
    };
    Ok(ActionResult {
        summary: Some(format!("{}{change_summary}", format_count(site.pages.len(), "page"))),
        details: Some(serde_json::json!({ "changed": changed })),
        ..ActionResult::default()
    })
}

fn write_gitignore(project: &Project) -> Result<()> {
    let paths = &project.config.explore.paths;
    let patterns = [
        format!("/{}", sign_in::FILE),
        format!("/{}/", paths.reports),
        "/snapshots/failure-*".into(),
    ];
    e2e_project::ignores::add_patterns(
        &project.root.join(&paths.base),
        "# These can hold a session or a typed password.\n",
        patterns.iter().map(String::as_str),
    )
}

/// Each sign-in creates a new session. While the credentials are set, the first saved one is sufficient.
fn save_session(project: &Project, session: &Value, is_saved: bool) -> Result<()> {
    let path = project.root.join(project.config.explore.paths.resolve_path(sign_in::FILE));
    if is_saved && path.exists() {
        return Ok(());
    }
    fs::write(&path, session.to_string())?;
    #[cfg(unix)]
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .map_err(|error| e2e_core::Error::io("protect", &path, error))?;
    Ok(())
}

/// Playwright rejects two tests with one title.
fn deduplicate_case_names(visit: &mut Visit) {
    let mut names = BTreeSet::new();
    for case in &mut visit.cases {
        let name = case.name.clone();
        for number in 2.. {
            if names.insert(case.name.clone()) {
                break;
            }
            case.name = format!("{name} ({number})");
        }
    }
}

fn record_untested_forms(site: &Site, visit: &mut Visit) {
    for plan in visit
        .plans
        .iter()
        .filter(|plan| plan.purpose != Purpose::Search && view::is_stable(&plan.name))
    {
        let reason = match plan.purpose {
            Purpose::Risky => "it could destroy data",
            Purpose::Password => "it could lock a user out",
            _ if site.allows_writes => continue,
            _ => "that takes --allow-writes",
        };
        visit.page.untested.push(format!("\"{}\" is not carried out, since {reason}.", plan.name));
    }
    visit.page.untested =
        e2e_core::text::remove_duplicates(std::mem::take(&mut visit.page.untested));
}
