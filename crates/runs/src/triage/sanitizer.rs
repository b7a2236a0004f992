//! Sanitizes text from a run for publication. No setting disables it.

use std::path::Path;
use std::sync::LazyLock;

use e2e_core::Result;
use e2e_core::redaction::{MASK, mask_credentials};
use e2e_project::Project;
use e2e_project::secrets::Redactor;
use regex::Regex;

/// The first capture group of each match is preserved, and the rest is masked.
static PRIVATE_PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r#"(?i)((?:authorization|cookie|x-api-key|x-[a-z-]*token)["']?\s*[:=]\s*)[^\n]+"#,
        r#"(?i)((?:session|sid|csrf|auth|signature|credential)[\w-]*["']?\s*[:=]\s*["']?)[^\s"'&,;]+"#,
        r#"([?&#][\w.%\[\]-]+=)[^\s&"'”]+"#,
        r"()[\w.+%-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+",
        r"()\b(?:[0-9a-fA-F]{24,}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})\b",
        // Text that a test enters may be personal data.
        r"((?:fill|type|pressSequentially) [^\n“]*“)[^\n]*",
        r#"((?:fill|type|pressSequentially)\()["'`][^\n]*"#,
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("the pattern is valid")).collect()
});

/// A shorter value in `.env` is a flag or a port.
const MIN_SECRET_LENGTH: usize = 8;

pub struct Sanitizer {
    redactor: Redactor,
    roots: [String; 2],
}

impl Sanitizer {
    pub fn new(project: &Project, root: &Path) -> Result<Self> {
        let suite_values =
            project.config.suites.values().flat_map(|suite| suite.env.values().cloned());
        let values = project
            .env
            .file_variables()
            .values()
            .cloned()
            .chain(suite_values)
            .filter(|value| value.len() >= MIN_SECRET_LENGTH);
        Ok(Self {
            redactor: Redactor::from_project(project)?.with_secrets(values),
            roots: [root, &project.root].map(|root| format!("{}/", root.display())),
        })
    }

    pub fn sanitize_text(&self, text: &str) -> String {
        let text = self
            .roots
            .iter()
            .fold(self.redactor.redact_text(text), |text, root| text.replace(root, ""));
        mask_private(&text)
    }
}

/// Masks text that matches a pattern for credentials or personal data.
pub(crate) fn mask_private(text: &str) -> String {
    let mask = |text: String, pattern: &Regex| {
        pattern.replace_all(&text, format!("${{1}}{MASK}")).into_owned()
    };
    PRIVATE_PATTERNS.iter().fold(mask_credentials(text), mask)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_data_patterns_are_masked() {
        let sanitizer = Sanitizer {
            redactor: Redactor::default(),
            roots: ["/home/ada/".into(), "/home/ada/".into()],
        };
        for (text, private) in [
            ("Authorization: Basic YWRhOnB3", "YWRhOnB3"),
            ("set-cookie: id=abc123; HttpOnly", "abc123"),
            ("GET /reset?code=91827&x=1 → 500", "91827"),
            ("{\"sessionId\":\"zzz9\"}", "zzz9"),
            ("Welcome, ada.l+x@example.test", "ada.l"),
            ("fill role=textbox[name=\"PIN\"] “4321”", "4321"),
            ("/home/ada/app/a.ts", "ada"),
        ] {
            assert!(!sanitizer.sanitize_text(text).contains(private), "{text}");
        }
        assert_eq!(
            sanitizer.sanitize_text("POST /api/coupon answered 500"),
            "POST /api/coupon answered 500"
        );
    }
}
