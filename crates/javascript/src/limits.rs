//! Size and depth limits that are checked before every parse.
//!
//! The parser recurses once per level of nesting, and a stack overflow cannot be caught. It also rereads what follows
//! each `<` that might open type arguments, so `f<f<f<…` takes quadratic time and memory, and
//! `f<(a = f<(a = …`, where each contains an expression, takes exponential time.

use std::fmt;
use std::sync::Mutex;

pub const MAX_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 500;
/// The most tokens that the parser may have to reread, summed over every `<` that is still open.
const MAX_REREADS: usize = 2_000_000;
/// Up to this many open `<` are ordinary generics and comparisons.
const ANGLE_THRESHOLD: usize = 8;
/// Up to this many doublings occur in ordinary JSX, whose attributes have similar syntax but cause no rereads.
const DOUBLING_THRESHOLD: u32 = 8;

/// The maximum stack that the parser or a visitor uses per bracket, and per other byte.
const STACK_PER_BRACKET: usize = if cfg!(debug_assertions) { 16 << 10 } else { 3 << 10 };
const STACK_PER_BYTE: usize = if cfg!(debug_assertions) { 2 << 10 } else { 384 };
const MAX_STACK: usize = if cfg!(debug_assertions) { 16 << 30 } else { 3 << 30 };
/// Sources that could need more stack than this are parsed one at a time, which bounds total memory across threads.
const MAX_CONCURRENT_STACK: usize = 192 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitError {
    TooLarge,
    TooDeep,
}

impl fmt::Display for LimitError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooLarge => {
                write!(
                    formatter,
                    "too large to parse (the limit is {} MiB, or less if minified)",
                    MAX_BYTES >> 20
                )
            }
            Self::TooDeep => {
                write!(formatter, "nested too deeply to parse (the limit is {MAX_DEPTH} levels)")
            }
        }
    }
}

/// Runs `parse` on a stack that `source` cannot overflow, unless `source` exceeds a limit.
///
/// Visit the tree inside `parse` too: a chain such as `a + a + …` has no brackets, and is as deep as it is long.
pub fn run_within_limits<T>(source: &str, parse: impl FnOnce() -> T) -> Result<T, LimitError> {
    static LARGE_STACK_LOCK: Mutex<()> = Mutex::new(());
    thread_local!(static HOLDS_LOCK: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let bytes = source.as_bytes();
    if bytes.len() > MAX_BYTES {
        return Err(LimitError::TooLarge);
    }
    let count = |byte| bytecount::count(bytes, byte);
    let angles = count(b'<');
    let brackets = angles + count(b'(') + count(b'[') + count(b'{');
    if (brackets > MAX_DEPTH || angles > ANGLE_THRESHOLD) && is_too_deep(bytes) {
        return Err(LimitError::TooDeep);
    }
    // Regular expressions and JSX text can make the depth estimate wrong. They do not affect this bound.
    let stack = (1 << 20) + brackets * STACK_PER_BRACKET + bytes.len() * STACK_PER_BYTE;
    if stack > MAX_STACK {
        return Err(LimitError::TooLarge);
    }
    let lock_guard = (stack > MAX_CONCURRENT_STACK && !HOLDS_LOCK.replace(true))
        .then(|| LARGE_STACK_LOCK.lock());
    let parsed = stacker::maybe_grow(stack, stack, parse);
    if lock_guard.is_some() {
        HOLDS_LOCK.set(false);
    }
    Ok(parsed)
}

/// The `<` that are open at an offset.
#[derive(Clone, Copy, Default)]
struct Angles {
    count: usize,
    /// How many of them contain an expression that contains the next `<`.
    doublings: u32,
    is_in_expression: bool,
}

/// Tracks brackets and `<` outside strings and comments.
fn is_too_deep(bytes: &[u8]) -> bool {
    const IS_DELIMITER: [bool; 256] = {
        let (mut table, delimiters, mut index) = ([false; 256], b"()[]{}<>=@;,|&'\"/", 0);
        while index < delimiters.len() {
            table[delimiters[index] as usize] = true;
            index += 1;
        }
        table
    };
    // For each open bracket, the angles that were open before it.
    let mut open: Vec<Angles> = Vec::new();
    let (mut angles, mut rereads, mut offset) = (Angles::default(), 0, 0);
    while let Some(skipped) = bytes[offset..].iter().position(|&byte| IS_DELIMITER[byte as usize]) {
        let delimiter = bytes[offset + skipped];
        offset += skipped + 1;
        let (outer, rest) = (open.last().copied().unwrap_or_default(), &bytes[offset..]);
        match (delimiter, rest.first()) {
            (b'(' | b'[' | b'{', _) => {
                open.push(angles);
                angles.is_in_expression |= delimiter == b'[' && angles.count > 0;
            }
            (b')' | b']' | b'}', _) => angles = open.pop().unwrap_or_default(),
            (b'=', Some(b'>')) | (b'<', Some(b'=')) => offset += 1,
            (b'=' | b'@', _) => angles.is_in_expression |= outer.count > 0,
            (b'<', _) => {
                let doublings = angles.doublings + u32::from(angles.is_in_expression);
                angles = Angles { count: angles.count + 1, doublings, is_in_expression: false };
            }
            (b'>', _) if angles.count > outer.count + 1 => angles.count -= 1,
            (b'>' | b';', _) | (b'&', Some(b'&')) | (b'|', Some(b'|')) => angles = outer,
            (b'/', Some(b'/')) => offset += memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
            (b'/', Some(b'*')) => {
                offset += memchr::memmem::find(rest, b"*/").map_or(rest.len(), |end| end + 2)
            }
            (b'\'' | b'"', _) => offset += measure_string(delimiter, rest),
            _ => {}
        }
        let doubled =
            if angles.doublings > DOUBLING_THRESHOLD { 1 << angles.doublings.min(24) } else { 0 };
        rereads += (angles.count.saturating_sub(ANGLE_THRESHOLD) + doubled) * (skipped + 1);
        if open.len() + angles.count > MAX_DEPTH || rereads > MAX_REREADS {
            return true;
        }
    }
    false
}

/// The byte count up to and including the closing `quote`, or 0 if the line has none (an apostrophe in JSX text).
fn measure_string(quote: u8, rest: &[u8]) -> usize {
    let mut offset = 0;
    while let Some(match_offset) =
        rest.get(offset..).and_then(|rest| memchr::memchr3(quote, b'\\', b'\n', rest))
    {
        match rest[offset + match_offset] {
            b'\\' => offset += match_offset + 2,
            b'\n' => return 0,
            _ => return offset + match_offset + 1,
        }
    }
    // The last line is not read twice, or escaped quotes would make this quadratic.
    rest.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_limit_error(source: &str) -> Option<LimitError> {
        let arena = oxc_allocator::Allocator::default();
        run_within_limits(source, || {
            _ = oxc_parser::Parser::new(&arena, source, oxc_span::SourceType::tsx()).parse()
        })
        .err()
    }

    #[test]
    fn deep_and_quadratic_sources_are_rejected() {
        for level in ["(", "[", "{a:", "`${", "f<", "<a b={", "f<a,"] {
            assert_eq!(
                find_limit_error(&format!("x = {}", level.repeat(5000))),
                Some(LimitError::TooDeep),
                "{level}"
            );
        }
        assert_eq!(
            find_limit_error(&format!("{};", "f<".repeat(400)).repeat(200)),
            Some(LimitError::TooDeep)
        );
        for level in ["f<(a=", "f<{[a"] {
            assert_eq!(find_limit_error(&level.repeat(30)), Some(LimitError::TooDeep), "{level}");
        }
        assert_eq!(find_limit_error(&" ".repeat(MAX_BYTES + 1)), Some(LimitError::TooLarge));
    }

    #[test]
    fn nesting_without_brackets_gets_enough_stack() {
        for level in ["!", "a=", "a=>", "a?b:", "new ", "<a>", "(/[)]/,"] {
            let outcome = find_limit_error(&format!("x = {}1", level.repeat(10_000)));
            assert_ne!(outcome, Some(LimitError::TooLarge), "{level}");
        }
    }

    #[test]
    fn long_flat_sources_pass() {
        for line in [
            "if (a < b) f('(((', \"[[\") // {{\n",
            "x = <p>it's {a < b}</p>;\n",
            "let m: Map<A, Set<B>>\n",
        ] {
            assert_eq!(find_limit_error(&line.repeat(3000)), None, "{line}");
        }
    }
}
