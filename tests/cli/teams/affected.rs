use serde_json::json;

use super::{collect_field, start_site, with_pages};
use crate::suites::{build_spec, get_counts};
use crate::support::{Outcome, Project};

#[test]
fn an_app_change_selects_the_tests_that_cover_it_and_their_setup() {
    let site = start_site();
    let project = with_pages(Project::new(), &["login", "cart", "old", "about", "help", "admin"])
        .with_env("BASE_URL", &site.url);
    let projects =
        "[{ name: 'setup', testMatch: /setup/ }, { name: 'shop', dependencies: ['setup'] }]";
    project
        .write("playwright.config.ts", format!("export default {{ testDir: 'specs', workers: 1, projects: {projects} }};"))
        .write("specs/auth.setup.ts", build_spec("test('signs in', ({ page }) => page.goto('/login'));"))
        .write(
            "specs/shop.spec.ts",
            build_spec(
                "test('cart (1)', ({ page }) => page.goto('/cart?token=private'));
test('old link', async ({ page }) => { await page.goto('/help'); await page.getByText('Old').click(); });",
            ),
        )
        .commit_all();
    let first = project.run("test --affected").assert_success();
    assert_eq!(get_counts(&first), &json!({ "passed": 3 }));
    assert!(!project.read(".e2e-ai/runs/visits-v1.json").contains("private"));
    project
        .run_plain("status")
        .assert_success()
        .assert_output_contains("Tests reach 5 of 6 routes")
        .assert_output_contains("Routes with no test: /admin");

    project.run_git(&["switch", "--quiet", "--create", "topic"]);
    project.replace_text("src/app/admin/page.tsx", "1", "2").commit_all();
    let unaffected_run = project.run("test --affected").assert_success();
    assert_eq!(
        (get_counts(&unaffected_run), &unaffected_run.json["run"]["outcome"]),
        (&json!({ "not-run": 3 }), &json!("not-run"))
    );

    // The test visits this page only through a clicked link.
    project.replace_text("src/app/old/page.tsx", "1", "2");
    let listed = project.run("test --affected main --list").assert_success();
    assert_eq!(
        collect_field(&listed.json["tests"], "reason"),
        ["project shop needs it", "it visits /old, which depends on src/app/old/page.tsx"]
    );
    let partial_run = project.run("test --affected --junit out/results.xml").assert_success();
    assert_eq!(get_counts(&partial_run), &json!({ "passed": 2, "not-run": 1 }));
    assert_eq!(collect_field(&partial_run.json["notRun"], "title"), ["cart (1)"]);
    assert!(
        project
            .read("out/results.xml")
            .contains(r#"<skipped message="not run: no change reaches it">"#)
    );
    project.remove("out");

    project.commit_all().replace_text("src/app/login/page.tsx", "1", "2");
    let setup_change_list = project.run("test --affected HEAD --list").assert_success();
    assert_eq!(
        collect_field(&setup_change_list.json["tests"], "reason")[1],
        "it needs project setup, where “signs in” is affected"
    );

    project
        .run("test --affected nowhere")
        .assert_exit_code(2)
        .assert_output_contains("there is no branch, tag or commit `nowhere`");
    project.run_git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", project.root.display()),
        "../shallow",
    ]);
    Outcome::from_command(
        project
            .build_command(&["test", "--affected", "main"])
            .current_dir(project.resolve_path("../shallow")),
    )
    .assert_exit_code(2)
    .assert_output_contains("this is a shallow clone")
    .assert_output_contains("fetch-depth: 0");
}

#[test]
fn an_edit_that_git_diff_omits_or_that_keeps_a_large_files_size_selects_tests() {
    const LARGE_FILE: &str = "data.bin";
    let project = Project::new();
    let flags = ["--assume-unchanged", "--skip-worktree"];
    let flagged_paths = ["assumed.txt", "skipped.txt"];
    project.write("e2e/tests/a.spec.ts", build_spec("test('adds', () => {});"));
    for path in flagged_paths.into_iter().chain(["sparse.txt"]) {
        project.write(path, "1");
    }
    project.write(LARGE_FILE, vec![0; 2 << 20]).commit_all();
    for (flag, path) in flags.into_iter().zip(flagged_paths).chain([(flags[1], "sparse.txt")]) {
        project.run_git(&["update-index", flag, path]);
    }
    project.remove("sparse.txt");
    let list_reasons = || {
        let listed = project.run("test --affected HEAD --list").assert_success();
        collect_field(&listed.json["tests"], "reason").concat()
    };

    // The run uses one version of the large file, and the next commit contains another.
    project.write(LARGE_FILE, vec![1; 2 << 20]).run("test").assert_success();
    project.write(LARGE_FILE, vec![2; 2 << 20]).commit_all();
    let mut reasons = vec![(LARGE_FILE, list_reasons())];
    project.write(LARGE_FILE, vec![1; 2 << 20]).commit_all();
    assert_eq!(list_reasons(), "");
    for path in flagged_paths {
        project.write(path, "2");
        reasons.push((path, list_reasons()));
        project.write(path, "1");
    }
    assert!(reasons.iter().all(|(path, reason)| reason.contains(path)), "{reasons:?}");
}
