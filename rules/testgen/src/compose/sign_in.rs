//! Finds a recording's sign-in, and replaces its statements with a call of a helper that all tests share.

use std::ops::Range;
use std::sync::Mutex;

use e2e_core::vocabulary::Category;
use e2e_core::{Result, fs};
use e2e_engine::Job;
use e2e_javascript::quote_string;
use e2e_project::Project;
use e2e_project::conventions::{Conventions, Helper, build_relative_specifier};
use e2e_scenario::generate::SourceRenderer;
use e2e_scenario::wording::get_secret_name;
use e2e_scenario::{Operation, Scenario};

use crate::recording::Recording;
use crate::replay::Observations;
use crate::traffic::get_path;

const HELPER_NAME: &str = "signIn";
/// Scenarios are composed in parallel, and the first to need a helper writes it.
static HELPER_LOCK: Mutex<()> = Mutex::new(());

pub(super) struct SignIn {
    /// From the operation that types the username to the one that submits the form.
    pub range: Range<usize>,
    pub password_index: usize,
    pub username: String,
    /// The path of the page that has the form.
    form_path: String,
    /// The flow goes on to use another feature.
    pub is_precondition: bool,
}

/// The form of a username and a password, if it is the first that the recording fills in.
pub(super) fn find_sign_in(recording: &Recording, observations: &Observations) -> Option<SignIn> {
    let operations = &recording.operations;
    let is_password = |index: usize| {
        let recorded = recording.password_fields.get(&operations[index].line).copied();
        operations[index].is_typing()
            && recorded.or(observations.is_password_field(index)) == Some(true)
    };
    let start = operations.iter().position(Operation::is_typing)?;
    let is_submit = |it: &Operation| {
        it.role() != Some("checkbox") && (it.has_verb(&["click"]) || it.text() == "Enter")
    };
    let password_index = (start + 1..operations.len()).find(|&it| operations[it].is_typing())?;
    let end = (password_index..operations.len()).find(|&it| is_submit(&operations[it]))? + 1;
    let (form, later) = (&operations[start..end], &operations[end..]);
    let url = &observations.get_page_after(start.checked_sub(1)?)?.url;
    let submit_name = form.last()?.element_name().unwrap_or_default();
    let is_plain = |it: &Operation| {
        it.page.is_none() && !it.has_signal() && it.has_verb(&["fill", "press", "check", "click"])
    };
    let is_sign_in = is_password(password_index)
        && !is_password(start)
        && form.iter().all(is_plain)
        && form.iter().filter(|it| it.is_typing()).count() == 2
        && !Category::SignUp.occurs_in(submit_name.as_str())
        && (Category::SignIn.occurs_in(submit_name.as_str())
            || Category::SignIn.occurs_in(url.as_str()));
    let is_feature_action =
        |it: &Operation| !it.is_check() && !it.has_verb(&["goto", "reload", "code"]);
    let ends_with_sign_out = later.iter().rfind(|it| is_feature_action(it)).is_some_and(|it| {
        Category::SignOut.occurs_in(it.element_name().unwrap_or_default().as_str())
    });
    let action_count = later.iter().filter(|it| is_feature_action(it)).count();
    // A second attempt in the same field follows a wrong password.
    let is_retried = later.iter().any(|it| it.has_same_element(&operations[password_index]));
    (is_sign_in && !is_retried).then(|| SignIn {
        range: start..end,
        password_index,
        username: operations[start].text().to_owned(),
        form_path: get_path(url),
        // Signing out may take a click on the account's menu.
        is_precondition: action_count > if ends_with_sign_out { 2 } else { 0 },
    })
}

impl SignIn {
    /// Makes one range of those that the sign-in spans.
    pub fn merge_ranges(&self, ranges: &mut Vec<Range<usize>>) {
        ranges.dedup_by(|next, previous| {
            let is_inside =
                self.range.contains(&previous.start) && self.range.contains(&next.start);
            previous.end = if is_inside { next.end } else { previous.end };
            is_inside
        });
    }

    /// Replaces the actions of step `step_index`, which must be this sign-in, with a call of the helper.
    pub fn extract_helper(
        &self,
        project: &Project,
        job: &Job,
        scenario: &mut Scenario,
        step_index: usize,
    ) -> Result<()> {
        let actions = &scenario.steps[step_index].actions;
        let is_public = actions.iter().any(|it| it.is_typing() && it.text() == self.username);
        let Some(variable) = actions.iter().find_map(get_secret_name).filter(|_| is_public) else {
            return Ok(());
        };
        let (path, name) = self.find_or_write_helper(project, actions)?;
        let call = format!("await {name}(page, {}, {variable});", quote_string(&self.username));
        scenario.steps[step_index].actions = vec![Operation::new("code", None, call)];
        let specifier =
            build_relative_specifier(job.get_output_path("out").unwrap_or_default(), &path);
        let import = format!("import {{ {name} }} from {};", quote_string(&specifier));
        scenario.preamble = format!("{import}\n{}", scenario.preamble).trim_end().to_owned();
        Ok(())
    }

    /// The path and the name of the helper for this form. A file that exists belongs to the user.
    #[expect(
        clippy::disallowed_methods,
        reason = "an edit to the helper must not make a scenario stale"
    )]
    fn find_or_write_helper(
        &self,
        project: &Project,
        actions: &[Operation],
    ) -> Result<(String, String)> {
        let _guard = HELPER_LOCK.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let comment =
            format!("/** Signs in through the form at {}. */", self.form_path.replace('*', "%2A"));
        let mut number = 1;
        let new_path = loop {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let path = format!("{}/sign-in{suffix}.ts", project.config.paths.tests);
            match project.read_text(&path)? {
                Some(source) if source.contains(&comment) => return Ok((path, HELPER_NAME.into())),
                Some(_) => number += 1,
                None => break path,
            }
        };
        let opens_this_form = |helper: &Helper| {
            let source = project.read_text(&helper.path).ok().flatten().unwrap_or_default();
            let is_named_export = ["async function", "const"]
                .iter()
                .any(|it| source.contains(&format!("export {it} {}", helper.name)));
            is_named_export
                && !source.contains("/** Signs in through the form at ")
                && (!source.contains(".goto(") || source.contains(&self.form_path))
        };
        let mut helpers = Conventions::from_project(project).helpers.into_iter();
        if let Some(helper) = helpers.find(|it| has_sign_in_signature(it) && opens_this_form(it)) {
            return Ok((helper.path, helper.name));
        }
        let renderer = SourceRenderer { secrets: &["username".into(), "password".into()] };
        let statements = actions.iter().map(|action| {
            let parameter =
                if get_secret_name(action).is_some() { "${password}" } else { "${username}" };
            let value = if action.is_typing() { parameter.into() } else { action.value.clone() };
            format!("  {}\n", renderer.render_operation(&Operation { value, ..action.clone() }))
        });
        let source = format!(
            "import type {{ Page }} from '@playwright/test';\n\n{comment}\nexport async function {HELPER_NAME}(page: Page, username: string, password: string): Promise<void> {{\n{}}}\n",
            String::from_iter(statements)
        );
        fs::write_if_unchanged(&project.root.join(&new_path), None, source)?;
        Ok((new_path, HELPER_NAME.into()))
    }
}

/// Whether it is a function such as `login(page, email, password)`.
fn has_sign_in_signature(helper: &Helper) -> bool {
    let parameters = match &helper.signatures[..] {
        [signature] => signature.strip_prefix(&format!("{}(", helper.name)),
        _ => None,
    };
    let parameters = Vec::from_iter(
        parameters
            .into_iter()
            .flat_map(|it| it.split(','))
            .map(str::trim)
            .filter(|it| !it.starts_with(')')),
    );
    Category::SignIn.occurs_in(e2e_core::text::split_words(&helper.name).join(" ").as_str())
        && matches!(parameters[..], [page, _, password] if page.starts_with("page") && password.starts_with("pass"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{OperationObservation, PageState};

    #[test]
    fn only_a_sign_in_before_another_feature_is_a_precondition() {
        let click =
            |name: &str| format!("await page.getByRole('button', {{ name: '{name}' }}).click();\n");
        let password =
            "// Field type: password\nawait page.getByLabel('Password').fill('walrus');\n";
        for (path, later, expected) in [
            ("/", click("Sign in"), Some(false)),
            ("/", click("Sign in") + &click("New"), Some(true)),
            ("/login", click("Continue") + &click("New"), Some(true)),
            ("/", click("Log in") + &click("Ada") + &click("Log out"), Some(false)),
            ("/", click("Continue") + &click("New"), None),
            ("/login", click("Register") + &click("New"), None),
            ("/", click("Sign in") + password + &click("Sign in"), None),
        ] {
            let source = format!(
                "test('test', async ({{ page }}) => {{\nawait page.goto('/');\nawait page.getByLabel('User').fill('ada');\n{password}{later}}});"
            );
            let page =
                PageState { url: format!("http://app.invalid{path}"), ..PageState::default() };
            let operations =
                [(0, OperationObservation { page: Some(page), ..Default::default() })].into();
            let observations = Observations { operations, ..Observations::default() };
            let sign_in = find_sign_in(&Recording::parse("a.ts", &source).unwrap(), &observations);
            assert_eq!(sign_in.map(|it| it.is_precondition), expected, "{path} {later}");
        }
    }
}
