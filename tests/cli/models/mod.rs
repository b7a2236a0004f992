//! Model-backed agents, against a mock of the hosted providers.

mod agents;
mod costs;
mod invalid_answers;
#[cfg(feature = "local-model-test")]
mod local;
pub mod mock_provider;
mod providers;

use serde_json::{Value, json};

use self::mock_provider::{KEY, Prompt};
use crate::support::loopback::Server;
use crate::support::{Project, wrap_recording};

pub const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
pub const TEST: &str = "e2e/tests/A-1/A-1.test.ts";
pub const PASSWORD: &str = "correct-horse-9";

/// Signs up on the recordings' app. Its five actions and one check need no replay.
pub fn build_sign_up_recording(origin: &str) -> String {
    wrap_recording(&format!(
        "await page.goto('{origin}/');
await page.getByRole('textbox', {{ name: 'Full name' }}).fill('Ada Lovelace');
await page.getByRole('textbox', {{ name: 'Password' }}).fill('{PASSWORD}');
await page.getByRole('checkbox', {{ name: 'I accept the terms' }}).check();
await page.getByRole('button', {{ name: 'Sign up' }}).click();
await expect(page.getByRole('status')).toContainText('Welcome, Ada Lovelace');"
    ))
}

/// Creates a project with a recording, whose provider is `server`. Tests that use it do not need the app.
pub fn create_model_project(server: &Server) -> Project {
    let project = with_model(Project::new(), server);
    project.write_recording("A-1", 1, &build_sign_up_recording("http://127.0.0.1:47311"));
    project
}

pub fn with_model(project: Project, server: &Server) -> Project {
    project
        .with_env("OPENAI_API_KEY", KEY)
        .with_env("OPENAI_BASE_URL", &format!("{}/v1", server.url))
        .with_env("ANTHROPIC_BASE_URL", &server.url)
}

/// Adds a page object with a base class, its fixture, and helpers that must never match the recorded steps.
fn add_helpers(project: &Project) {
    project.write("e2e/pages/base.ts", "import type { Page } from '@playwright/test';\nexport class Base { constructor(protected readonly page: Page) {} }");
    project.write(
        "e2e/pages/sign-up.ts",
        "import { Base } from './base';
export class SignUp extends Base {
  readonly name = this.page.locator('#name');
  get message() { return this.page.getByRole('status'); }
  async identify({ name, password }: { name: string; password: string }) {
    await this.name.fill(name);
    await this.page.getByLabel('Password').fill(password);
  }
  async useEmail(text: string) { await this.page.fill('#email', text); }
  async submit(label = 'Sign up') { await this.page.getByRole('button', { name: label }).click(); }
  async submitIfThere() { if (await this.name.isVisible()) await this.submit(); }
  async submitQuietly() { await this.submit().catch(() => {}); }
  async submitTwice() { await this.submit(); await this.submit(); }
  async asAdmin() { await this.name.fill('built-in-secret'); }
}",
    );
    project.write(
        "e2e/fixtures.ts",
        "import { test as base } from '@playwright/test';
import { SignUp } from './pages/sign-up';
export const test = base.extend<{ signUp: SignUp; opened: SignUp }>({
  signUp: async ({ page }, use) => { await use(new SignUp(page)); },
  opened: async ({ page, signUp }, use) => { await page.goto('/list'); await use(signUp); },
});
export { expect } from '@playwright/test';",
    );
}

/// Returns a valid answer to `prompt` that makes minimal changes.
pub fn build_valid_answer(prompt: &Prompt) -> Value {
    let facts = &prompt.facts;
    match prompt.agent() {
        "scenario" => {
            let mut steps = facts["draft"]["steps"].clone();
            steps.as_array_mut().unwrap().iter_mut().for_each(|step| step["criteria"] = json!([]));
            json!({ "name": "A visitor signs up", "description": "Signing up greets the user.", "precondition": "", "steps": steps })
        }
        "refactor" => json!({ "imports": [], "fixtures": [], "setup": [], "edits": [] }),
        "qa" => {
            json!({ "objective": "Shows that anyone can join.", "preconditions": [], "results": [] })
        }
        other => panic!("the test did not expect the {other} agent"),
    }
}

pub fn start_valid_provider() -> Server {
    mock_provider::start(|prompt| prompt.respond(build_valid_answer(prompt)))
}
