//! `scan`: incremental parsing and the handling of invalid input.

use std::process::Command;

use proptest::prelude::*;
use serde_json::Value;

use crate::support::{Outcome, Project};

const SCAN: &str = ".e2e-ai/ast-scan.json";

fn create_app_project() -> Project {
    let project = Project::new_bare();
    project
        .write("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }"#)
        .write("src/app/page.tsx", "import { A } from '@/a';\nexport default () => <A />;\n")
        .write("src/a.tsx", "import './a.css';\nexport const A = () => <p />;\n")
        .write("src/a.test.tsx", "export const excluded = 1;\n");
    project
}

fn read_json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

/// Runs `scan` with `flags`, and returns the total file count and the parsed file count.
#[track_caller]
fn run_scan(project: &Project, flags: &str) -> (u64, u64) {
    let outcome = project.run_without_node(format!("scan {flags}").trim()).assert_success();
    (outcome.json["files"].as_u64().unwrap(), outcome.json["parsed"].as_u64().unwrap())
}

#[test]
fn renames_reverts_and_branch_switches_parse_nothing() {
    let project = create_app_project();
    project.commit_all();
    assert_eq!(run_scan(&project, ""), (2, 2));
    let first = project.read(SCAN);
    assert_eq!(run_scan(&project, ""), (2, 0));
    assert_eq!(run_scan(&project, "--no-cache"), (2, 2));
    assert_eq!(project.read(SCAN), first, "the date is that of the last change");

    project.run_git(&["switch", "--quiet", "--create", "other"]);
    project
        .replace_text("src/a.tsx", "const A", "const B")
        .run_git(&["commit", "--quiet", "-am", "Edit"]);
    assert_eq!(project.run("status").assert_success().get_reason("facts"), "src/a.tsx changed");
    assert_eq!(run_scan(&project, ""), (2, 1));
    project.run_git(&["switch", "--quiet", "main"]);
    assert_eq!(run_scan(&project, ""), (2, 0));
    project.run_git(&["mv", "src/a.tsx", "src/b.tsx"]);
    project.write("src/twin.tsx", project.read("src/b.tsx"));
    assert_eq!(run_scan(&project, ""), (3, 0));
    assert_eq!(read_json(&project, SCAN)["components"][2]["filePath"], "src/twin.tsx");
}

#[test]
fn a_clone_with_the_cache_restored_parses_nothing() {
    let project = create_app_project();
    project.commit_all();
    run_scan(&project, "");
    let clone = project.clone_with_crlf();
    std::fs::create_dir(clone.resolve_path(".e2e-ai")).unwrap();
    let copy = Command::new("cp")
        .arg("-R")
        .args([project.resolve_path(".e2e-ai/cache"), clone.resolve_path(".e2e-ai")])
        .status();
    assert!(copy.unwrap().success());
    assert_eq!(run_scan(&clone, ""), (2, 0));
    let read_without_timestamp = |project| {
        read_json(project, SCAN).as_object().unwrap().values().skip(3).cloned().collect::<Vec<_>>()
    };
    assert_eq!(read_without_timestamp(&clone), read_without_timestamp(&project));
}

#[test]
fn the_git_index_hash_is_never_used_for_an_edited_file() {
    let project = create_app_project();
    // Only files that are older than one clock tick have their fingerprints cached.
    let wait_for_clock_tick = || std::thread::sleep(std::time::Duration::from_millis(50));
    for (version, from, to) in [("2", "A", "B"), ("4", "B", "C")] {
        wait_for_clock_tick();
        project.commit_all().run_git(&["update-index", "--index-version", version]);
        run_scan(&project, "--no-cache");
        let modified = project.resolve_path("src/a.tsx").metadata().unwrap().modified().unwrap();
        project.replace_text("src/a.tsx", from, to);
        std::fs::File::open(project.resolve_path("src/a.tsx"))
            .unwrap()
            .set_modified(modified)
            .unwrap();
        project.write("src/app/page.tsx", project.read("src/app/page.tsx"));
        wait_for_clock_tick();
        project.run_git(&["add", "src/app"]);
        assert_eq!(run_scan(&project, ""), (2, 1));
        assert_eq!(read_json(&project, SCAN)["files"][0]["exports"][0], to);
    }
}

#[test]
fn flags_and_config_choose_the_files() {
    let project = create_app_project();
    project
        .write("app/[id]/page.tsx", "export default () => null;")
        .write("app/old/x.ts", "")
        .write("app/y.mjs", "");
    assert_eq!(run_scan(&project, "--scan-dir app --exclude old --output out/my.json"), (1, 1));
    assert_eq!(read_json(&project, "out/my.json")["routes"][0]["path"], "/[id]");
    assert!(!project.exists(SCAN));
    assert_eq!(run_scan(&project, "--scan-dir ./app/ --include app/*.mjs").0, 1);
    project.write(
        ".e2e-ai/config.ts",
        "export default { scanner: { scanDir: '.', exclude: ['app/**'] } };",
    );
    assert_eq!(run_scan(&project, "").0, 3);
}

#[test]
fn a_missing_directory_fails_a_scan_and_nothing_else() {
    let project = Project::new_bare();
    project
        .run("scan")
        .assert_exit_code(2)
        .assert_output_contains("there is no directory src")
        .assert_output_contains("--scan-dir");
    project.run("build .e2e-ai/qa-map.json").assert_exit_code(2);
    project.run("build").assert_success();
    assert!(!project.exists(SCAN));
    project.write("app/page.tsx", "export default () => null;");
    run_scan(&project, "--scan-dir app");
    project.run("build").assert_success();
    project.run("explain .e2e-ai/ast-scan.json").assert_success();
    assert_eq!(read_json(&project, SCAN)["stats"]["totalFiles"], 1);
}

#[test]
fn invalid_files_are_reported_on_every_run_and_the_rest_is_scanned() {
    let project = create_app_project();
    let invalid_files = [
        ("src/broken.ts", "import './a';\nconst = ;\n".to_owned()),
        ("src/deep.ts", "[".repeat(200_000)),
        ("src/large.ts", "a;\n".repeat(3_000_000)),
        ("src/quadratic.ts", "f<".repeat(4000)),
    ];
    invalid_files.iter().for_each(|(path, text)| _ = project.write(path, text));
    project.write("src/latin1.ts", b"// caf\xe9\nexport const fine = 1;\n");
    std::os::unix::fs::symlink("..", project.resolve_path("src/app/loop")).unwrap();
    for _ in 0..2 {
        let Outcome { stderr, .. } =
            project.run_plain("scan").assert_success().assert_output_contains("7 files, 1 route,");
        assert!(
            invalid_files.iter().all(|(path, _)| stderr.contains(path))
                && stderr.matches("warning").count() == 4,
            "{stderr}"
        );
    }
    let scan = read_json(&project, SCAN);
    let partial = scan["files"].as_array().unwrap().iter().filter(|file| file["partial"] == true);
    assert_eq!(
        Vec::from_iter(partial.map(|file| file["path"].as_str().unwrap())),
        invalid_files.map(|(path, _)| path)
    );
}

#[test]
fn a_corrupt_cache_is_a_miss() {
    let project = create_app_project();
    run_scan(&project, "");
    let expected = read_json(&project, SCAN)["files"].clone();
    for directory in ["packs-v1", "blobs", ""] {
        let entries =
            std::fs::read_dir(project.resolve_path(".e2e-ai/cache").join(directory)).unwrap();
        for path in entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            let mut bytes = std::fs::read(&path).unwrap();
            bytes.iter_mut().rev().take(3).for_each(|byte| *byte ^= 1);
            std::fs::write(path, bytes).unwrap();
        }
        project.write(SCAN, "{");
        run_scan(&project, "");
        assert_eq!(read_json(&project, SCAN)["files"], expected, "{directory}");
    }
}

const PATHS: [&str; 8] = [
    "src/a.tsx",
    "src/a.ts",
    "src/b/index.tsx",
    "src/app/b/page.tsx",
    "src/a.css",
    "outside.ts",
    "tsconfig.json",
    "en.json",
];
/// Padded to one length when written, so that a file's size does not reveal an edit.
const TEXTS: [&str; 6] = [
    "import '@/a'; import './b'; import '../outside';",
    "export const A = () => <h1>{t('key')}</h1>;",
    "export const cast = <T>value;",
    r#"{ "compilerOptions": { "paths": { "@/a": ["./outside"] } } }"#,
    r#"{ "key": "Text" }"#,
    "export * from './a'; import './a.css';",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn warm_output_equals_cold_output(edits in prop::collection::vec((0..PATHS.len(), prop::option::weighted(0.8, 0..TEXTS.len())), 10)) {
        let (warm, cold) = (create_app_project(), create_app_project());
        for (path, text) in edits {
            for project in [&warm, &cold] {
                project.write(PATHS[path], format!("{:64}", text.map_or("", |text| TEXTS[text])));
                if text.is_none() {
                    project.remove(PATHS[path]);
                }
                run_scan(project, "");
            }
            let [mut warm_scan, mut cold_scan] = [&warm, &cold].map(|project| read_json(project, SCAN));
            (warm_scan["scannedAt"], cold_scan["scannedAt"]) = (Value::Null, Value::Null);
            prop_assert_eq!(warm_scan, cold_scan);
            cold.remove(".e2e-ai");
        }
    }
}

#[test]
fn a_routers_base_path_prefixes_its_routes() {
    let project = Project::new_bare();
    let page = "export default () => <p />;";
    for app in ["data", "jsx", "framework", "tanstack"] {
        project.write(&format!("{app}/package.json"), "{}");
    }
    project
        .write("data/paths.ts", "export const BASE = '/shop/';")
        .write(
            "data/main.tsx",
            "import { createBrowserRouter, createHashRouter } from 'react-router'; import { BASE } from './paths';
const routes = [{ path: '/shop', element: <p />, children: [{ path: '/shop/cart', element: <p /> }] }];
export const router = createBrowserRouter(routes, { basename: BASE });
export const plain = createBrowserRouter([{ path: '/plain', element: <p /> }]);",
        )
        .write(
            "jsx/main.tsx",
            "import { BrowserRouter } from 'react-router'; import { App } from './App';
root.render(<BrowserRouter basename=\"/admin\"><App /></BrowserRouter>);",
        )
        .write(
            "jsx/App.tsx",
            "import { Route, Routes } from 'react-router';
const Pages = () => <Routes><Route path=\"/\" element={<p />} /><Route path=\"users/:id\" element={<p />} /></Routes>;
export const App = () => <main><Pages /></main>;",
        )
        .write("framework/react-router.config.ts", "export default { basename: '/docs' } satisfies Config;")
        .write("framework/app/routes.ts", "import { route } from '@react-router/dev/routes'; export default [route('faq', 'faq.tsx')];")
        .write("framework/app/faq.tsx", page)
        .write("tanstack/main.tsx", "import { createRouter } from '@tanstack/react-router'; export const router = createRouter({ routeTree, basepath: '/blog' });")
        .write("tanstack/routes/posts.tsx", "import { createFileRoute } from '@tanstack/react-router'; export const Route = createFileRoute('/posts')({ component: () => <p /> });");
    project.run("scan --scan-dir .").assert_success();
    let scan: serde_json::Value =
        serde_json::from_str(&project.read(".e2e-ai/ast-scan.json")).unwrap();
    let routes = scan["routes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(routes.map(|route| route["path"].as_str().unwrap())),
        [
            "/plain",
            "/shop/shop",
            "/shop/shop/cart",
            "/docs/faq",
            "/admin",
            "/admin/users/:id",
            "/blog/posts"
        ]
    );
}

/// The documented CI cache, which must contain no trace.
#[test]
fn restoring_only_the_packs_directory_saves_all_parsing() {
    let project = Project::new_bare();
    project.write("src/a.ts", "export const a = 1;").commit_all();
    assert_eq!(project.run("scan").assert_success().json["parsed"], 1);
    let clone = project.clone_with_crlf();
    for path in crate::support::list_files(&project.resolve_path(".e2e-ai/cache/packs-v1")) {
        let relative_path = path.strip_prefix(&project.root).unwrap().to_str().unwrap();
        clone.write(relative_path, std::fs::read(&path).unwrap());
    }
    assert_eq!(clone.run("scan").assert_success().json["parsed"], 0);
}

#[test]
fn the_scan_of_the_whole_project_shares_its_facts_with_scan() {
    let project = create_app_project();
    project.run_without_node("report").assert_success();
    assert_eq!(run_scan(&project, "").1, 0);
    let status = project.run_without_node("status").assert_success();
    assert!(status.nodes().iter().all(|node| node["rule"] != "project-scan"));
}
