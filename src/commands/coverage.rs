//! Coverage, as `status` prints it.

use e2e_runs::coverage::{Coverage, CoverageLevel};
use serde_json::json;

use crate::output::{Output, sanitize_text};

const MAX_LISTED_NAMES: usize = 8;

pub fn append_coverage(output: &mut Output, coverage: &Coverage, lists_all: bool) {
    let routes = coverage.routes.iter().filter(|route| route.test_count == 0);
    let routes: Vec<&str> = routes.map(|route| route.name.as_str()).collect();
    let workflows = |reached| {
        Vec::from_iter(
            coverage
                .workflows
                .iter()
                .filter(move |it| it.level == reached)
                .map(|it| it.name.as_str()),
        )
    };
    let [unreached, partly, reached] =
        [CoverageLevel::Uncovered, CoverageLevel::Partial, CoverageLevel::Covered].map(workflows);
    output.json["coverage"] = json!({
        "tests": coverage.test_count,
        "routes": { "total": coverage.routes.len(), "reached": coverage.routes.len() - routes.len(), "unreached": routes },
        "workflows": { "total": coverage.workflows.len(), "reached": reached.len(), "partly": partly, "unreached": unreached },
    });
    let mut text = format!(
        "\nTests reach {} of {} routes",
        coverage.routes.len() - routes.len(),
        coverage.routes.len()
    );
    text += &match (coverage.workflows.len(), partly.len()) {
        _ if coverage.test_count == 0 => {
            return output.text +=
                "\nNo test has a trace yet. `e2e-ai test` shows which routes the tests reach.\n";
        }
        (0, _) => ".\n".into(),
        (total, 0) => format!(" and {} of {total} workflows.\n", reached.len()),
        (total, partly) => {
            format!(" and {} of {total} workflows, and {partly} more in part.\n", reached.len())
        }
    };
    for (label, names) in [("Routes", &routes), ("Workflows", &unreached)] {
        let listed =
            &names[..if lists_all { names.len() } else { names.len().min(MAX_LISTED_NAMES) }];
        let suffix = if listed.len() < names.len() {
            format!(", and {} more", names.len() - listed.len())
        } else {
            String::new()
        };
        text.extend(
            (!listed.is_empty())
                .then(|| format!("  {label} with no test: {}{suffix}\n", listed.join(", "))),
        );
    }
    output.text += &sanitize_text(&text);
}
