//! A page's scenarios: those of the crawl, and those proposed by a model that pass in the browser.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use e2e_clients::agents::Agents;
use e2e_clients::llm::Agent;
use e2e_core::{Error, Result, fs};
use e2e_engine::{Action, ActionResult, Job};
use e2e_page::{Element, Locator};
use e2e_project::Project;
use e2e_scenario::wording::quote_text;
use e2e_scenario::{Operation, Scenario};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::address::Routes;
use crate::browser::{self, PageResult, Policy, Session, Tab};
use crate::flow::{Case, Flow, SIGNED_OUT, WRITES};
use crate::form::Form;
use crate::safety::navigation::{ButtonKind, LinkKind, PageStructure};
use crate::safety::{self, Effect};
use crate::site::{Purpose, Site};
use crate::{locate, pattern, view};

const HEADER: &str = "# Edit freely: `e2e-ai explore` regenerates the spec from `do` and `checks`, and never overwrites an edit.\n";
const MAX_PROPOSALS: usize = 3;
const MAX_CONTROLS: usize = 60;
const MAX_STEPS: usize = 12;
const MAX_SNAPSHOT_CHARS: usize = 12_000;

/// Several scenarios as one YAML stream.
pub fn to_yaml(header: &str, scenarios: &[Scenario]) -> String {
    let documents = scenarios.iter().map(|scenario| {
        let yaml = scenario.to_yaml();
        let is_noise = |line: &&str| {
            line.starts_with('#')
                || ["issueKey: ''\n", "precondition: ''\n", "    selector: ''\n"].contains(line)
        };
        format!(
            "---\n{}",
            yaml.split_inclusive('\n').filter(|line| !is_noise(line)).collect::<String>()
        )
    });
    header.to_owned() + &documents.collect::<String>()
}

/// Each document of the stream, after as many blank lines as keep its line numbers.
pub fn split_documents(stream: &str) -> Vec<String> {
    let mut documents = vec![String::new()];
    for (index, line) in stream.lines().enumerate() {
        match (line.trim_end(), documents.last_mut()) {
            ("---", _) | (_, None) => documents.push("\n".repeat(index + 1)),
            (_, Some(last)) => last.extend([line, "\n"]),
        }
    }
    documents.retain(|document| pattern!(r"(?m)^\s*[^#\s]").is_match(document));
    documents
}

pub fn parse(path: &str, stream: &str) -> Result<Vec<Scenario>> {
    split_documents(stream).iter().map(|document| Scenario::parse(path, document)).collect()
}

/// The name of the page that a file is for.
pub fn get_page_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

#[derive(Deserialize, JsonSchema)]
struct Proposals {
    tests: Vec<Proposal>,
}

#[derive(Deserialize, JsonSchema)]
struct Proposal {
    name: String,
    steps: Vec<ProposedStep>,
    expects: String,
}

#[derive(Deserialize, JsonSchema)]
struct ProposedStep {
    control: usize,
    verb: String,
    value: String,
}

struct AvailableControl {
    locator: Locator,
    is_possible_action: bool,
}

pub struct Scenarios {
    pub project: Arc<Project>,
    pub agents: Agents,
}

impl Action for Scenarios {
    fn run_batch(&self, jobs: &[Job]) -> Vec<Result<ActionResult>> {
        let site = Site::load_file(&self.project)
            .unwrap_or_default()
            .filter(|_| self.agents.models().is_some());
        let Some(site) = site else {
            return jobs
                .iter()
                .map(|job| {
                    Ok(ActionResult::from_bytes(to_yaml(HEADER, &read_recorded_scenarios(job)?)))
                })
                .collect();
        };
        let may_write = site.allows_writes && self.project.config.explore.allow_writes;
        let results = browser::with_tabs(&self.project, &jobs[0], &site, |tabs| {
            if may_write {
                tabs[0].set_policy(&Policy::read_write(&site));
            }
            let count = if may_write { 1 } else { tabs.len() };
            Ok(browser::map_in_parallel(&mut tabs[..count], jobs, |tab, job| {
                self.add_proposed_tests(tab, job, may_write)
            }))
        });
        results.unwrap_or_else(|error| jobs.iter().map(|_| Err(error.clone())).collect())
    }

    fn get_recipe(&self) -> BTreeMap<String, String> {
        self.agents.extend_recipe(BTreeMap::new(), &[Agent::QaEngineer])
    }
}

fn read_recorded_scenarios(job: &Job) -> Result<Vec<Scenario>> {
    let (path, bytes) = job.read_required_file("item")?;
    parse(path, &fs::decode_text(bytes, path)?)
}

impl Scenarios {
    fn add_proposed_tests(
        &self,
        tab: &mut Tab,
        job: &Job,
        may_write: bool,
    ) -> Result<ActionResult> {
        let mut scenarios = read_recorded_scenarios(job)?;
        let (Some(first), Some(mut session)) = (scenarios.first(), self.agents.start_session(job))
        else {
            return Err(Error::input(format!("{} contains no scenario", job.key()))
                .hint("Run `e2e-ai explore` again."));
        };
        let is_signed_out = first.tags.iter().any(|tag| tag == SIGNED_OUT);
        let address = first.operations().next().map_or("/", Operation::text);
        let entry = Flow::from_address(
            address,
            if is_signed_out { Session::SignedOut } else { Session::Shared },
        );
        let Ok(view) = entry.replay_and_capture(tab) else {
            return Ok(ActionResult::from_bytes(to_yaml(HEADER, &scenarios)));
        };
        // The model cannot submit a form that deletes, or that edits a record which no test created.
        let forms = Form::find_all(&view);
        let routes = Routes::default();
        let structure = PageStructure::new(&view, &routes, &BTreeSet::new());
        let may_only_read = |control: Element| match view::get_href(control) {
            Some(url) => structure.classify_link(control, &url) == LinkKind::Navigation,
            None => {
                safety::get_control_effect(control) == Effect::None
                    && structure.classify_button(control) != ButtonKind::UnknownLanguage
            }
        };
        let is_available = |element: &Element| {
            let is_protected = |form: &Form| {
                form.submit == Some(*element)
                    && matches!(form.purpose, Purpose::Edit | Purpose::Risky | Purpose::Password)
            };
            (view::is_clickable(*element) || view::is_field(*element))
                && view::is_usable(*element)
                && !forms.iter().any(is_protected)
                && match may_write {
                    true => safety::get_control_effect(*element) <= Effect::Changes,
                    false => may_only_read(*element),
                }
        };
        let elements = Vec::from_iter(view.content().filter(is_available).take(MAX_CONTROLS));
        let is_possible_action = |control: Element| {
            !may_write
                && view::get_href(control).is_none()
                && structure.classify_button(control) == ButtonKind::PossibleAction
        };
        let located = elements.iter().zip(locate::find_locators(tab, &elements));
        let controls = Vec::from_iter(located.filter_map(|(element, locator)| {
            let locator = locator.filter(|it| tab.redact(&it.source()) == it.source())?;
            Some(AvailableControl { locator, is_possible_action: is_possible_action(*element) })
        }));
        let snapshot = tab.capture_aria_snapshot().unwrap_or_default();
        let names: Vec<&str> = scenarios.iter().map(|scenario| scenario.name.as_str()).collect();
        let input = json!({
            "title": tab.redact(&view.title()),
            "allowsWrites": may_write,
            "tests": names,
            "snapshot": tab.redact(&snapshot).chars().take(MAX_SNAPSHOT_CHARS).collect::<String>(),
            "controls": Vec::from_iter(controls.iter().enumerate().map(|(index, control)| json!({ "index": index, "what": control.locator.describe() }))),
        });
        let may_press_enter = forms.iter().all(|form| {
            !matches!(form.purpose, Purpose::Edit | Purpose::Risky | Purpose::Password)
        });
        let added = session.query_or_warn(Agent::QaEngineer, input, |answer: Proposals| {
            let mut cases: Vec<Case> = Vec::new();
            for proposal in answer.tests.iter().take(MAX_PROPOSALS) {
                let name = e2e_core::text::collapse_to_line(&proposal.name);
                let is_duplicate =
                    names.contains(&name.as_str()) || cases.iter().any(|case| case.name == name);
                let result = match is_duplicate || !view::is_stable(&name) || name.contains('@') {
                    true => Err("it needs a short, new name".into()),
                    false => {
                        verify_proposal(tab, entry.clone(), &controls, proposal, may_press_enter)
                    }
                };
                let case = result.map_err(|reason| {
                    format!(
                        "the test \"{name}\" does not hold: {}",
                        reason.lines().next().unwrap_or_default()
                    )
                })?;
                cases.push(Case { name, ..case });
            }
            Ok(cases)
        })?;
        scenarios.extend(added.iter().flatten().map(Case::to_scenario));
        Ok(ActionResult {
            warnings: session.warnings,
            ..ActionResult::from_bytes(to_yaml(HEADER, &scenarios))
        })
    }
}

fn verify_proposal(
    tab: &mut Tab,
    mut flow: Flow,
    controls: &[AvailableControl],
    proposal: &Proposal,
    may_press_enter: bool,
) -> PageResult<Case> {
    let mut view = flow.replay_and_capture(tab)?;
    let expected = view::normalize_whitespace(&proposal.expects);
    if !view::is_stable(&expected) || view.has_text(&expected) || proposal.steps.len() > MAX_STEPS {
        return Err("it must expect, within a few steps, a persistent text that the page does not show at first".into());
    }
    let mut has_written = false;
    for ProposedStep { control, verb, value } in &proposal.steps {
        let available = controls.get(*control).ok_or(format!("there is no control {control}"))?;
        tab.block_record_actions(available.is_possible_action)?;
        let control = available.locator.clone();
        let operation = match verb.as_str() {
            _ if value.contains("${") => return Err("a value may name no variable".into()),
            "click" | "check" => locate::build_operation(verb, control),
            "fill" | "selectOption" if safety::classify_text(value) < Effect::Destroys => {
                Operation::new(verb, Some(control), value.as_str())
            }
            "press" if may_press_enter => Operation::new(verb, Some(control), value.as_str()),
            _ => return Err(format!("`{verb}` with that value is not on offer")),
        };
        let is_on_start_page = crate::address::to_url_pattern(&view.url)
            == crate::address::to_url_pattern(
                &view.url.join(flow.address()).map_err(|error| error.to_string())?,
            );
        if !is_on_start_page {
            return Err("it goes on after it has left the page".into());
        }
        view = flow.run_step(tab, None, vec![operation])?;
        if view.state.blocked_action_count > 0
            || view
                .state
                .blocked_requests
                .iter()
                .any(|request| request.contains(&view.url.origin().ascii_serialization()))
        {
            return Err("it would change something".into());
        }
        has_written |= !view.state.write_statuses.is_empty();
    }
    let check = view
        .visible_elements()
        .find(|element| element.own_text().contains(&expected))
        .map(|element| locate::build_visible_text_check(&view, element, &expected));
    if !flow.add_passing_checks(tab, Vec::from_iter(check)) {
        return Err(format!("the page does not show {}", quote_text(&expected)));
    }
    flow.verify_steps(tab)?;
    let case = flow.into_case(
        "",
        format!("The page then shows {}. A model proposed this test.", quote_text(&expected)),
    );
    Ok(if has_written { case.with_tag(WRITES) } else { case })
}
