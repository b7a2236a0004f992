//! The last check before a patch is run, independent of how the patch was built: excluding locators,
//! added waits and comments, the file must be unchanged. A proposed step must leave every assertion unchanged.

use e2e_page::Locator;
use oxc_span::Span;

use super::SourceFile;

/// `selectors` are the strings, as they are written, that may differ.
pub fn validate_patch(
    path: &str,
    before: &str,
    after: &str,
    selectors: &[&str],
) -> Result<(), String> {
    let read = |text| normalize_source(path, text, selectors).map_err(|error| error.message);
    let ((old, old_waits), (new, new_waits)) = (read(before)?, read(after)?);
    if old != new || new_waits < old_waits {
        return Err(format!("the repair would change more of {path} than its locators and waits"));
    }
    Ok(())
}

/// For a patch that adds, removes or replaces steps, or replaces the locator that an assertion receives.
pub fn validate_assertions(path: &str, before: &str, after: &str) -> Result<(), String> {
    let list_assertions = |text| {
        let file = SourceFile::parse(path, text).map_err(|error| error.message)?;
        let matchers = file.calls.iter().filter(|call| call.is_matcher());
        let sources = matchers.map(|call| {
            let subject = call.subject.unwrap_or(call.span);
            [Span::new(call.receiver.start, subject.start), Span::new(subject.end, call.span.end)]
                .map(|span| file.get_text(span).to_owned())
        });
        Ok::<_, String>(Vec::from_iter(sources))
    };
    match list_assertions(before)? == list_assertions(after)? {
        true => Ok(()),
        false => Err(format!("the repair would change an assertion in {path}")),
    }
}

/// The code without white space and the parts that may differ, and its number of waits.
fn normalize_source(
    path: &str,
    text: &str,
    selectors: &[&str],
) -> e2e_core::Result<(String, usize)> {
    let file = SourceFile::parse(path, text)?;
    let mut excluded: Vec<Span> = e2e_javascript::parse(path, text, |program| {
        program.comments.iter().map(|comment| comment.span).collect()
    })?;
    let mut waits = 0;
    for call in &file.calls {
        let call_span = Span::new(call.receiver.start, call.span.end);
        let is_wait = call.method == "waitForURL"
            || (call.dynamic_arguments.as_ref().is_some_and(Vec::is_empty)
                && (call.method == "waitFor"
                    || file.get_text(call.span).starts_with("click({ trial: true")));
        let is_standalone = |statement: &Span| {
            file.get_text(*statement).trim_end_matches(';').strip_prefix("await ")
                == Some(file.get_text(call_span))
        };
        if let Some(statement) =
            file.find_statement(call.span).filter(|statement| is_wait && is_standalone(statement))
        {
            waits += 1;
            excluded.push(statement);
        } else if Locator::is_method(&call.method) {
            excluded.push(Span::new(call.receiver.end, call.span.end));
        }
    }
    let is_expected = |span: &Span| {
        file.calls.iter().any(|call| call.is_matcher() && call.span.contains_inclusive(*span))
    };
    let strings = || file.strings.iter().map(|(span, _)| *span);
    excluded.extend(
        strings().filter(|span| selectors.contains(&file.get_text(*span)) && !is_expected(span)),
    );
    let mut is_included = Vec::from_iter(text.bytes().map(|byte| !byte.is_ascii_whitespace()));
    strings().for_each(|span| is_included[span.start as usize..span.end as usize].fill(true));
    excluded
        .iter()
        .for_each(|span| is_included[span.start as usize..span.end as usize].fill(false));
    Ok((
        text.char_indices()
            .filter(|(index, _)| is_included[*index])
            .map(|(_, letter)| letter)
            .collect(),
        waits,
    ))
}

#[cfg(test)]
mod tests {
    const TEST: &str = "test('a', async ({ page }) => {
  await page.locator('#a').waitFor();
  await page.getByText('Save').click();
  await expect(page.locator('.sum')).toHaveText('4 2');
});";

    fn is_allowed(from: &str, to: &str) -> bool {
        assert!(TEST.contains(from));
        super::validate_patch("a.ts", TEST, &TEST.replace(from, to), &[]).is_ok()
    }

    #[test]
    fn locators_waits_and_comments_may_change() {
        assert!(is_allowed("getByText('Save')", "getByRole('row').getByText('Create')"));
        assert!(is_allowed(
            "  await expect",
            "  // HEALED: slow\n  await page.locator('.sum').waitFor({ timeout: 9 });\n  await expect"
        ));
    }

    #[test]
    fn other_changes_are_rejected() {
        for (from, to) in [
            ("'4 2'", "'42'"),
            ("toHaveText", "toContainText"),
            ("expect(", "expect.soft("),
            ("  await expect", "  // await expect"),
            ("click()", "click({ force: true })"),
            ("click()", "click().catch(() => {})"),
            ("test(", "test.skip("),
            (
                "await page.getByText('Save').click();",
                "try { await page.getByText('Save').click(); } catch {}",
            ),
            ("await page.locator('#a').waitFor();", ""),
            ("  await expect", "  await page.waitForTimeout(500);\n  await expect"),
            ("});", "}"),
        ] {
            assert!(!is_allowed(from, to), "{to}");
        }
    }
}
