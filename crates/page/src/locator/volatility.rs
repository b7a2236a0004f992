//! Detects texts and identifiers that change between runs or builds.

use std::sync::LazyLock;

use regex::Regex;

static VOLATILE_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
    let patterns = [
        // Times, dates and years.
        r"[0-9]:[0-9]{2}|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9] ?[年月日년월일]",
        r"(?-u:\b)(19|20)[0-9]{2}(?-u:\b)|[0-9] ?ms\b|\b(ago|just now)\b",
        &format!(r"\b{month}[a-z]*\.? [0-9]{{1,2}}\b|\b[0-9]{{1,2}}\.? {month}[a-z]*\b"),
        // Record ids and hashes.
        r"[0-9]{5}|#[0-9]|\b[0-9a-f]{8,}\b",
        // Counters: "Basket (3)" and "3 items".
        r"[(\[（][0-9]+\+?[)\]）]|^[0-9]+ \p{L}",
    ];
    Regex::new(&format!("(?i){}", patterns.join("|"))).expect("the pattern is valid")
});

/// Whether `text` contains a date, a time, a record id or a counter.
pub fn is_volatile_text(text: &str) -> bool {
    VOLATILE_TEXT.is_match(text)
}

/// Whether `c` is in a private-use range, where icon fonts have their glyphs.
pub fn is_icon_glyph(c: char) -> bool {
    matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..)
}

/// Whether an id, class, field name or test id contains a sequence number, a timestamp or a hash.
pub fn is_generated_identifier(identifier: &str) -> bool {
    static FRAMEWORK_FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        // React's `useId`, and the prefixes of hashes that may consist of letters alone.
        Regex::new(r"[:«]|(^|[-_])_[rR]_|^(css|sc|svelte|jsx|radix)-|^(ember|jss)[0-9]")
            .expect("the pattern is valid")
    });
    let is_generated_token = |token: &str| {
        let stem = token.strip_suffix(|c: char| c.is_ascii_digit()).unwrap_or(token);
        let case_change_count = token
            .as_bytes()
            .windows(2)
            .filter(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase())
            .count();
        // `phone2` and `e2e` are handwritten.
        let has_number = match stem.bytes().filter(u8::is_ascii_digit).count() {
            0 => stem.is_empty(),
            _ => !matches!(token, "e2e" | "i18n" | "a11y" | "2fa"),
        };
        has_number || (case_change_count > 1 && case_change_count * 3 >= token.len())
    };
    FRAMEWORK_FORMAT.is_match(identifier)
        || (identifier.split(|c: char| !c.is_alphanumeric()))
            .any(|token| !token.is_empty() && is_generated_token(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_identifiers_are_distinguished_from_handwritten_ones() {
        let generated = "mui-18 mui-1 _r_2n_ _r_a_ :r2: «r1» radix-_r_b_ radix-vue-dialog ember5 v-0 css-qwerty \
            sc-bdVaJa bdVaJa react-select-2-input row-1712345678901 Button_root__3xK9a ext-gen1024";
        for identifier in generated.split_whitespace() {
            assert!(is_generated_identifier(identifier), "{identifier}");
        }
        for identifier in
            "phone2 id_title saveButton card__title user[email] e2e-save größe".split(' ')
        {
            assert!(!is_generated_identifier(identifier), "{identifier}");
        }
    }

    #[test]
    fn dates_ids_and_counters_are_volatile() {
        for text in
            ["January 2, 2027", "2. Januar", "1月2日", "10:42", "Basket (3)", "3 items", "Order #7"]
        {
            assert!(is_volatile_text(text), "{text}");
        }
        for text in ["Address line 2", "2", "Today", "保存", "Decade"] {
            assert!(!is_volatile_text(text), "{text}");
        }
    }
}
