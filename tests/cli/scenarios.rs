//! Parsing recordings, editing scenarios, and the content of the generated test and document. No browser.

use crate::support::{Project, wrap_recording};

const SCENARIO: &str = "e2e/tests/A-1/A-1.yaml";
const TEST: &str = "e2e/tests/A-1/A-1.test.ts";

fn build_from_recording(recording: &str) -> Project {
    let project = Project::new_bare();
    project
        .write_recording("A-1", 1, recording)
        .run_without_node("build --skip test")
        .assert_success();
    project
}

#[test]
fn every_statement_that_codegen_emits_reaches_the_test() {
    let statements = [
        "await page.getByText('a').dblclick();",
        "await page.getByText('b').click({ button: 'right', modifiers: ['Shift'], position: { x: 1, y: 2.5 } });",
        "await page.getByTitle('c').hover();",
        "await page.getByLabel('d').uncheck();",
        "await page.getByLabel('e').selectOption(['x', '007']);",
        "await page.getByLabel('f').setInputFiles([]);",
        "await page.locator('div').filter({ hasText: /^Total$/i }).nth(2).click();",
        "await page.frameLocator('#pay').getByPlaceholder('g').fill('line\\none \\\\ ${x} `y`');",
        "const page1 = await context.newPage();",
        "await page1.goto('https://other.test/');",
        "await expect(page1.getByLabel('h')).not.toBeChecked();",
        "await expect(page1.getByLabel('i')).toBeEmpty();",
        "await expect(page).toHaveURL(/\\/done$/);",
        "await page1.close();",
        "const count = await page.getByRole('row').count();",
        "await page.mouse.wheel(0, 300);",
        "await page.getByText('j').click();",
        "expect(count).toBe(2);",
    ];
    let source = wrap_recording(&format!(
        "await page.goto('http://app.test/a?b=1#c');\n{}",
        statements.join("\n")
    ));
    let source = source.replace("test('test', async ({ page })", "test.use({ ...devices['iPhone 13'], locale: 'fr' });\ntest('test', async ({ page, context })");
    let project = build_from_recording(&source);
    let test = project.read(TEST);
    let mut rest = test.as_str();
    for expected in [
        "expect, devices }",
        "...devices['iPhone 13'],",
        "locale: 'fr',",
        "({ page, context })",
        "goto('/a?b=1#c')",
    ]
    .into_iter()
    .chain(statements)
    {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("{expected} is missing or out of order in:\n{test}"))
            .1;
    }
    assert!(
        test.contains("const page1 = await test.step(")
            && test.contains("const count = await test.step("),
        "{test}"
    );

    let saved_on_windows =
        build_from_recording(&format!("\u{feff}{}", source.replace('\n', "\r\n")));
    assert_eq!(saved_on_windows.read(SCENARIO), project.read(SCENARIO));
}

#[test]
fn no_occurrence_of_a_password_is_committed() {
    let project = build_from_recording(&wrap_recording(
        "await page.goto('http://ada:basic-s3cret@app.test/');
         await page.getByRole('textbox', { name: 'Mot de passe' }).fill('it\\'s #s3cret');
         await page.fill('#pwd2', 'letmein');
         await page.getByRole('textbox', { name: 'Door' }).fill('Zq9!s3cret');
         await page.keyboard.type('it\\'s #s3cret');
         await expect(page.getByRole('textbox', { name: 'Mot de passe' })).toHaveValue('it\\'s #s3cret');
         await expect(page.getByRole('form')).toMatchAriaSnapshot(`\n  - textbox \"Again\": letmein\n  - button \"Go\"\n`);",
    ));
    for secret in ["s3cret", "letmein"] {
        assert_eq!(project.find_committable_files_with(secret), [""; 0]);
    }
    assert_eq!(
        e2e_project::secrets::load(&project.root).unwrap()["E2E_A_1_PASSWORD_2"],
        "it's #s3cret"
    );
    assert!(project.read(TEST).contains("page.keyboard.type(E2E_A_1_PASSWORD_2)"));
}

#[test]
fn a_hand_written_scenario_keeps_its_values_verbatim_and_its_text_is_escaped() {
    let project = Project::new_bare();
    let scenario = "name: It's <b>bold</b> | `x`\nsteps:\n  - action: Pay */ now\n    selector: '#amount'\n    expectedResult: |\n      one\n      throw 1;\n    do:\n      - fill: 1.50\n      - fill: +0044\n        selector: getByLabel('Phone')\n    checks:\n      - toHaveValue: 1.50\n";
    project.write("drafts/pay.yaml", scenario).run("generate drafts/pay.yaml").assert_success();
    let test = project.read("e2e/tests/pay/pay.test.ts");
    for expected in
        ["page.locator('#amount').fill('1.50')", "fill('+0044')", "// Expected: one throw 1;\n"]
    {
        assert!(test.contains(expected), "{test}");
    }
    project.write(SCENARIO, scenario).run("build qa/A-1.md --skip test").assert_success();
    assert!(
        project.read("qa/A-1.md").starts_with("# A-1: It's &lt;b&gt;bold&lt;/b&gt; \\| \\`x\\`\n")
    );
}

#[test]
fn an_invalid_scenario_is_an_error_with_its_line_and_the_test_is_unchanged() {
    let project = build_from_recording(&wrap_recording("await page.goto('/');"));
    let test = project.read(TEST);
    for (steps, message) in [
        ("  - action: [a\n", "A-1.yaml:"),
        ("  - action: a\n    do: [clik]\n", "Did you mean `click`?"),
        (
            "  - action: a\n    do: [reload]\n    check: [toBeVisible]\n",
            "A-1.yaml:5: there is no field `check`",
        ),
        (
            "  - do: [reload]\n  - action: a\n    do: [click]\n",
            "A-1.yaml:4: step 2: `click` has no element",
        ),
        ("  - do:\n      - click: getByText('a'\n", "is not a valid locator"),
        ("  - do:\n      - code: await (\n", "step 1: its code:1:"),
        (
            "  - do:\n      - reload:\n        page: page2\n",
            "no earlier step opens the tab `page2`",
        ),
        ("  - do:\n      - toHaveTitle: Order #12\n", "A-1.yaml:4: this `#` starts a comment"),
        ("  - do:\n      - toHaveTitle:\n", "`toHaveTitle` has no value"),
        ("  - selector: a\n    do:\n      - toBeChecked: false\n", "write `not: true`"),
        ("  - action: Buy a teapot\n", "step 1: \\\"Buy a teapot\\\" is only prose"),
    ] {
        project
            .write(SCENARIO, format!("version: 1\nsteps:\n{steps}"))
            .run("build --skip test")
            .assert_exit_code(2)
            .assert_output_contains(message);
        assert_eq!(project.read(TEST), test);
    }
}

#[test]
fn the_document_follows_an_edited_test_and_not_its_outdated_comment() {
    let project = build_from_recording(&wrap_recording(
        "await page.goto('/');\nawait expect(page.getByRole('status')).toHaveText('Saved');",
    ));
    project
        .replace_text(TEST, "toHaveText('Saved')", "toHaveText('Stored')")
        .run("build --skip test")
        .assert_success();
    let document = project.read("qa/A-1.md");
    assert!(
        document.contains("| 1 | Open the home page | The message reads \"Stored\" |"),
        "{document}"
    );
}

#[test]
fn a_test_that_we_did_not_generate_gets_a_document_too() {
    let project = Project::new_bare();
    let source = "import { test, expect } from '@playwright/test';
        test.describe('Account', () => {
          test.beforeEach(async ({ page }) => { await page.goto('/login'); });
          test('signs in', async ({ page }) => {
            await page.getByLabel('User').fill('ada');
            await page.getByLabel('Password').fill('hunter2');
            await page.getByRole('button', { name: 'Log in' }).click();
            await expect(page).toHaveURL('/home');
          });
        });";
    project.write(TEST, source).run("qa --key A-1").assert_success();
    let document = project.read("qa/A-1.md");
    for expected in [
        "# A-1: Account › signs in",
        "Beforehand: Open /login.",
        "| 1 | Sign in as \"ada\"",
        "The URL is /home",
        "not verified",
    ] {
        assert!(document.contains(expected), "{expected} is not in:\n{document}");
    }
    assert!(!document.contains("hunter2"));
}

#[test]
fn plain_and_encoded_passwords_are_redacted_and_a_proposal_has_a_separate_variable() {
    let build_recording = |password: &str, encoded: &str| {
        wrap_recording(&format!(
            "await page.getByLabel('Password').click();\nawait page.keyboard.type('{password}');\nawait page.goto('/x?pw={encoded}');
             await expect(page.getByRole('checkbox')).toBeChecked({{ checked: false }});"
        ))
    };
    let project = build_from_recording(&build_recording("sunshine", "sunshine"));
    assert_eq!(project.find_committable_files_with("sunshine"), [""; 0]);
    assert!(project.read("qa/A-1.md").contains("The checkbox is not checked"));

    project.replace_text(SCENARIO, "/x?pw=", "/mine?pw=").write_recording(
        "A-1",
        2,
        &build_recording("a&b#c+d9", "a%26b%23c%2Bd9"),
    );
    project.run("build --skip test").assert_exit_code(3);
    assert_eq!(e2e_project::secrets::load(&project.root).unwrap()["E2E_A_1_PASSWORD"], "sunshine");
    project.run("accept A-1").assert_success();
    project.run("build --skip test").assert_success();
    assert!(project.read(TEST).contains("`/x?pw=${encodeURIComponent(E2E_A_1_TAKE2_PASSWORD)}`"));
}
