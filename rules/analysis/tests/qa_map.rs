//! The QA map of small Next.js apps, from source text to scenarios.

use std::collections::BTreeMap;

use e2e_analysis::qa_map::{QaMap, draft_feature_map, outline};
use e2e_analysis::scan::{Dialect, Disk, LinkOutput, Source, extract_facts, link_facts};
use serde_json::{Value, json};

struct Files(BTreeMap<String, String>);

impl Disk for Files {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.0.get(path).map(|text| text.clone().into_bytes())
    }

    fn is_file(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }
}

/// `pages` holds each page's URL and JSX. Every map must pass the integrity rules.
fn build_map(base_path: &str, pages: &[(&str, &str)]) -> QaMap {
    let pages = pages.iter().map(|(url, jsx)| {
        let path = format!("app{}/page.tsx", url.trim_end_matches('/'));
        (path, format!("export default function Page() {{ return {jsx}; }}"))
    });
    let mut files = Files(pages.collect());
    let facts: Vec<_> = (files.0.iter())
        .map(|(path, text)| {
            (path.clone(), extract_facts(text.as_bytes(), Dialect::from_path(path)))
        })
        .collect();
    let sources: Vec<_> = facts.iter().map(|(path, facts)| Source { path, facts }).collect();
    files.0.insert("package.json".into(), json!({ "dependencies": { "next": "16" } }).to_string());
    files
        .0
        .insert("next.config.js".into(), format!("export default {{ basePath: '{base_path}' }};"));
    let body = link_facts(&sources, &["next.config.js", "package.json"], &files).body.concat();
    let scan = serde_json::from_slice(
        &[LinkOutput::format_header("now", "id").into_bytes(), body].concat(),
    );
    let map = QaMap::merge_feature_maps(
        outline::build_outlines(&scan.unwrap()).iter().map(draft_feature_map),
    );
    assert_eq!(map.find_validation_errors(), [""; 0]);
    map
}

#[test]
fn pages_are_grouped_into_features_by_url_under_any_base_path() {
    for (urls, expected) in [
        ("/ /orders /orders/[id] /orders/new", "Home: 1, Orders: 3"),
        ("/login /sign-up /forgot-password /about", "Authentication: 3, About: 1"),
        ("/settings/profile /settings/password", "Password (settings): 1, Profile (settings): 1"),
        ("/[locale]/orders /[locale]/users", "Orders: 1, Users: 1"),
        ("/dashboard /dashboard/api-keys", "API keys: 1, Dashboard: 1"),
        ("/größen /注文", "Größen: 1, 注文: 1"),
        ("/ /home", "Home: 2"),
        ("/user-list /user_list", "User list: 2"),
    ] {
        let pages: Vec<_> = urls.split(' ').map(|url| (url, "<p />")).collect();
        for base_path in ["", "/shop"] {
            let map = build_map(base_path, &pages);
            let features = map
                .features
                .iter()
                .map(|feature| format!("{}: {}", feature.name, feature.routes.len()));
            let [mut actual, mut expected] =
                [features.collect(), Vec::from_iter(expected.split(", ").map(String::from))];
            actual.sort();
            expected.sort();
            assert_eq!(actual, expected, "{urls} under {base_path:?}");
            assert!(
                map.features
                    .iter()
                    .flat_map(|feature| &feature.routes)
                    .all(|route| route.starts_with(base_path))
            );
        }
    }
}

#[test]
fn a_pages_controls_decide_its_scenarios_and_their_priorities() {
    let build_form = |endpoint: &str, fields: &str, button: &str| {
        format!(
            "<form onSubmit={{() => fetch('/api/{endpoint}', {{ method: 'POST' }})}}>{fields}<button>{button}</button></form>"
        )
    };
    let required_field = r#"<Input label="Title" name="title" required />"#;
    let password_field = r#"<Input label="Password" name="password" type="password" />"#;
    let delete_button = "<button onClick={() => confirm('Sure?') && fetch('/api/notes/1', { method: 'DELETE' })}>Delete note</button>";
    let mut mismatches = Vec::new();
    for (url, jsx, expected) in [
        ("/about", "<h1>About</h1>".to_owned(), vec!["Medium HappyPath: View the about page"]),
        (
            "/login",
            build_form("session", password_field, "Sign in"),
            vec![
                "Critical HappyPath: Sign in",
                "Critical Error: Sign in with a wrong password",
                "High Error: Sign in when the server fails",
            ],
        ),
        (
            "/notes/new",
            build_form("notes", required_field, "Save"),
            vec![
                "High HappyPath: Create note",
                "Medium Validation: Create note without the required fields",
                "Medium Error: Create note when the server fails",
            ],
        ),
        (
            "/checkout",
            build_form("orders", required_field, "Pay"),
            vec![
                "Critical HappyPath: Create order",
                "High HappyPath: View the checkout page",
                "High Validation: Create order without the required fields",
                "High Error: Create order when the server fails",
            ],
        ),
        (
            "/settings",
            build_form("profile/update", r#"<Input label="Nickname" name="nickname" />"#, "Save"),
            vec!["Medium HappyPath: View the settings page", "Medium HappyPath: Update profile"],
        ),
        (
            "/notes/[id]",
            delete_button.to_owned(),
            vec![
                "High HappyPath: View the note details page",
                "High HappyPath: Delete note",
                "Medium EdgeCase: A link to an unknown note",
                "Medium EdgeCase: Delete note and back out",
                "Medium Error: Delete note when the server fails",
            ],
        ),
        (
            "/notizen",
            build_form(
                "notiz",
                r#"<Input label="Überschrift" required /><Input label="件名" required />"#,
                "Speichern",
            ),
            vec![
                "High HappyPath: Create notiz",
                "Medium HappyPath: View the notizen page",
                "Medium Validation: Create notiz without the required fields",
                "Medium Error: Create notiz when the server fails",
            ],
        ),
    ] {
        let scenarios = build_map("", &[(url, &jsx)]).scenarios;
        let actual = scenarios.iter().map(|scenario| {
            format!("{:?} {:?}: {}", scenario.priority, scenario.category, scenario.name)
        });
        let (actual, expected): (Vec<String>, Vec<&str>) = (actual.collect(), expected);
        mismatches.extend((actual != expected).then(|| format!("{url}: {actual:?}")));
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn each_broken_reference_duplicate_id_and_empty_string_is_a_problem() {
    let valid = json!(build_map("", &[("/notes", "<p />"), ("/users", "<p />")]));
    for (pointer, value, expected) in [
        ("/features/1/id", valid["features"][0]["id"].clone(), "two features have the id"),
        ("/features/0/workflowIds/0", json!("x"), "references the unknown workflow \"x\""),
        ("/workflows/0/featureId", json!("x"), "references the unknown feature \"x\""),
        (
            "/workflows/0/steps/0/componentIds",
            json!(["x"]),
            "references the unknown component \"x\"",
        ),
        ("/scenarios/0/workflowStepIds", json!(["x"]), "references the unknown step \"x\""),
        ("/scenarios/1/name", json!(" "), "scenarios[1].name is empty"),
    ] {
        let mut damaged: Value = valid.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        let problems = serde_json::from_value::<QaMap>(damaged).unwrap().find_validation_errors();
        assert!(
            problems.iter().any(|problem| problem.contains(expected)),
            "{pointer}: {problems:?}"
        );
    }
}
