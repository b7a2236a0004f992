//! A test under construction. Each action and check is run before it is added.

use e2e_page::Locator;
use e2e_scenario::{Operation, Scenario, Step, wording};

use crate::browser::{PageResult, Session, THROWAWAY, Tab, UNIQUE, render_statements};
use crate::site::{PASSWORD, TestSummary, USERNAME};
use crate::view::{self, PageSnapshot};

pub const SMOKE: &str = "@smoke";
pub const REGRESSION: &str = "@regression";
pub const WRITES: &str = "@writes";
pub const SIGNED_OUT: &str = "@signed-out";
/// For a check on a page that is already stable.
const STABLE_CHECK_TIMEOUT_MS: u64 = 1500;
/// As in a real test.
pub const CHECK_TIMEOUT_MS: u64 = 5000;
const WAIT_FOR_LOAD: &str = "await page.waitForLoadState();";

#[derive(Debug, Clone, Default)]
pub struct Flow {
    pub steps: Vec<Step>,
    pub session: Session,
    /// The last step loaded a document, whose scripts the next one has to wait for.
    is_loading: bool,
}

#[derive(Debug, Clone)]
pub struct Case {
    pub name: String,
    pub requirement: String,
    pub tags: Vec<&'static str>,
    pub flow: Flow,
    /// Identifies a component that all pages share, which only one of them tests.
    pub shared_key: Option<String>,
}

impl Flow {
    pub fn from_address(address: &str, session: Session) -> Self {
        let mut flow = Self { session, ..Self::default() };
        flow.push_step(format!("Open {address}"), vec![Operation::new("goto", None, address)]);
        flow
    }

    pub fn address(&self) -> &str {
        self.steps[0].actions[0].text()
    }

    /// For a page whose `load` event never comes.
    pub fn stop_waiting_for_load(&mut self) {
        self.steps[0].actions[0].options =
            Some(serde_json::json!({ "waitUntil": "domcontentloaded" }));
    }

    pub fn push_step(&mut self, action: String, mut actions: Vec<Operation>) {
        if std::mem::take(&mut self.is_loading) {
            actions.insert(0, Operation::new("code", None, WAIT_FOR_LOAD));
        }
        self.steps.push(Step { action, actions, ..Step::default() });
    }

    /// Adds checks that are known to pass.
    pub fn add_checks(&mut self, checks: impl IntoIterator<Item = Operation>) {
        let existing = &mut self.steps.last_mut().expect("a flow starts with a step").checks;
        for check in checks {
            if !existing.contains(&check) {
                existing.push(check);
            }
        }
    }

    /// Adds the `checks` that pass, and returns whether any did.
    pub fn add_passing_checks(&mut self, tab: &mut Tab, mut checks: Vec<Operation>) -> bool {
        // An element that was just located is known to be visible.
        checks.retain(|check| {
            check.has_verb(&["toBeVisible"])
                || tab.run_operation(check, STABLE_CHECK_TIMEOUT_MS).is_ok()
        });
        let has_any = !checks.is_empty();
        self.add_checks(checks);
        has_any
    }

    /// Performs one more step. With no `action`, its last operation names it.
    pub fn run_step(
        &mut self,
        tab: &mut Tab,
        action: Option<String>,
        actions: Vec<Operation>,
    ) -> PageResult<PageSnapshot> {
        actions.iter().try_for_each(|operation| tab.run_operation(operation, CHECK_TIMEOUT_MS))?;
        let view = tab.capture_snapshot()?;
        let default_name = || actions.last().map(describe_action);
        let is_goto = actions.last().is_some_and(|last| last.has_verb(&["goto", "reload"]));
        self.push_step(action.or_else(default_name).unwrap_or_default(), actions);
        self.is_loading = !view.state.documents.is_empty() && view.state.is_loaded && !is_goto;
        Ok(view)
    }

    /// Makes the last step wait for its write's response, if no check does. Continuing at once would abort the request.
    pub fn await_last_write(&mut self, after: &PageSnapshot) {
        let step = self.steps.last_mut().expect("a flow starts with a step");
        if step.checks.is_empty()
            && !after.state.write_statuses.is_empty()
            && after.state.documents.is_empty()
        {
            let wait = "const answer = page.waitForResponse((response) => response.request().method() !== 'GET');";
            step.actions.insert(0, Operation::new("code", None, wait));
            step.actions.push(Operation::new("code", None, "await answer;"));
        }
    }

    pub fn navigate_to(&mut self, tab: &mut Tab, address: &str) -> PageResult<PageSnapshot> {
        self.run_step(tab, None, vec![Operation::new("goto", None, address)])
    }

    /// Runs the flow's actions in `tab`, without capturing a snapshot.
    pub fn replay_actions(&self, tab: &mut Tab) -> PageResult<()> {
        self.open_first_page(tab)?;
        let mut actions = self.steps[1..].iter().flat_map(|step| &step.actions);
        actions.try_for_each(|operation| tab.run_operation(operation, CHECK_TIMEOUT_MS))
    }

    fn open_first_page(&self, tab: &mut Tab) -> PageResult<()> {
        tab.open(self.address(), self.session)?.error.map_or(Ok(()), Err)?;
        match self.steps[0].actions[0].options {
            Some(_) => {
                tab.run("await page.waitForLoadState('domcontentloaded');", CHECK_TIMEOUT_MS)
            }
            None => tab.run(WAIT_FOR_LOAD, CHECK_TIMEOUT_MS),
        }
    }

    pub fn replay_and_capture(&self, tab: &mut Tab) -> PageResult<PageSnapshot> {
        self.replay_actions(tab)?;
        tab.capture_snapshot()
    }

    /// Runs the flow as its test will run, and drops the checks that fail. A failing action is an error.
    pub fn verify_steps(&mut self, tab: &mut Tab) -> PageResult<PageSnapshot> {
        self.open_first_page(tab)?;
        for (index, step) in self.steps.iter_mut().enumerate() {
            let mut actions = step.actions.iter().skip(usize::from(index == 0));
            actions.try_for_each(|operation| tab.run_operation(operation, CHECK_TIMEOUT_MS))?;
            // After one check has timed out, the remaining ones use the shorter timeout.
            let mut timeout = CHECK_TIMEOUT_MS;
            step.checks.retain(|check| {
                tab.run_operation(check, timeout)
                    .inspect_err(|_| timeout = STABLE_CHECK_TIMEOUT_MS)
                    .is_ok()
            });
        }
        let view = tab.capture_snapshot()?;
        if self.has_final_check() {
            Ok(view)
        } else {
            Err("it does not end in the same way twice".into())
        }
    }

    fn has_final_check(&self) -> bool {
        self.steps.last().is_some_and(|step| !step.checks.is_empty())
    }

    /// Drops the checks on rows below one that a test created, since later runs will push them off the page.
    /// Returns whether the flow is still a valid test.
    pub fn drop_displaced_row_checks(&mut self, end: &PageSnapshot) -> bool {
        let rows = end.rows().into_iter().skip_while(|row| !view::is_test_data(*row));
        let keys = Vec::from_iter(
            rows.filter(|row| !view::is_test_data(*row)).filter_map(view::get_row_key),
        );
        let mentions_key = |operation: &Operation| {
            let (plain, code) = (simplify_pattern(operation), render_statements(operation));
            keys.iter().any(|key| code.contains(key) || plain.text().contains(key))
        };
        self.steps.iter_mut().for_each(|step| step.checks.retain(|check| !mentions_key(check)));
        self.has_final_check()
            && !self.steps[1..].iter().flat_map(|step| &step.actions).any(mentions_key)
    }

    pub fn into_case(self, name: impl Into<String>, requirement: impl Into<String>) -> Case {
        let signed_out = (self.session == Session::SignedOut).then_some(SIGNED_OUT);
        let tags = [REGRESSION].into_iter().chain(signed_out).collect();
        Case {
            name: name.into(),
            requirement: requirement.into(),
            tags,
            flow: self,
            shared_key: None,
        }
    }
}

impl Case {
    #[must_use]
    pub fn with_tag(mut self, tag: &'static str) -> Self {
        self.tags.insert(if tag == SMOKE { 0 } else { self.tags.len() }, tag);
        self
    }

    pub fn to_summary(&self) -> TestSummary {
        let tags = self.tags.iter().map(|tag| tag.to_string()).collect();
        TestSummary { name: self.name.clone(), tags, requirement: self.requirement.clone() }
    }

    pub fn to_scenario(&self) -> Scenario {
        let mut steps = self.flow.steps.clone();
        for step in &mut steps {
            let expected =
                wording::describe_checks(&Vec::from_iter(step.checks.iter().map(simplify_pattern)));
            step.expected_result =
                hide_placeholders(&expected.unwrap_or("The page responds".into()));
            step.action = hide_placeholders(&step.action);
        }
        let operations = || steps.iter().flat_map(Step::operations);
        let is_filled = |name: &&str| {
            operations().any(|it| it.is_typing() && wording::get_secret_name(it) == Some(name))
        };
        let is_used = |name: &&str| {
            operations().any(|it| render_statements(it).contains(&format!("${{{name}}}")))
        };
        Scenario {
            name: self.name.clone(),
            description: self.requirement.clone(),
            precondition: if self.tags.contains(&SIGNED_OUT) { "Nobody is signed in." } else { "" }
                .into(),
            tags: self.to_summary().tags,
            secrets: [USERNAME, PASSWORD].into_iter().filter(is_filled).map(String::from).collect(),
            fixtures: [UNIQUE, THROWAWAY].into_iter().filter(is_used).map(String::from).collect(),
            steps,
            ..Scenario::default()
        }
    }
}

/// A step's name, derived from its last `action`, whose locator may contain a placeholder.
pub fn describe_action(action: &Operation) -> String {
    let locator = action
        .locator
        .as_ref()
        .and_then(|it| Locator::parse(&hide_placeholders(&it.source())).ok());
    wording::capitalize_first(&wording::describe_action(&Operation { locator, ..action.clone() }))
}

/// Replaces each placeholder in `text` with an ellipsis, for documents.
pub fn hide_placeholders(text: &str) -> String {
    [UNIQUE, THROWAWAY]
        .iter()
        .fold(text.into(), |text, name| text.replace(&format!("${{{name}}}"), "…"))
}

/// `check` with its regular expression converted to readable text.
fn simplify_pattern(check: &Operation) -> Operation {
    let Some(regex) = e2e_javascript::Regex::from_value(&check.value) else { return check.clone() };
    let replacements = [
        (r"^[^/]+\/\/[^/]+", ""),
        (r"\/?([?#]|$)", ""),
        ("[^/]+", "…"),
        ("[?&]", "…?"),
        ("[^&]", "…"),
        (r"[\s\S]*", " … "),
        ("\\", ""),
    ];
    let text = replacements
        .iter()
        .fold(regex.pattern.to_owned(), |text, (from, to)| text.replace(from, to));
    Operation { value: if text.is_empty() { "/".into() } else { text.into() }, ..check.clone() }
}
