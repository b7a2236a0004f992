//! Normalizes spoken and written English into comparable words.

use e2e_core::vocabulary::Category;

const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                     sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

pub fn is_filler(word: &str) -> bool {
    Category::Filler.contains(word)
}

/// Lower-case words. Numbers are normalized: "ninety", "90" and "$90.00" all give `90`.
pub fn split_words(text: &str) -> Vec<String> {
    let characters: Vec<char> =
        text.to_lowercase().replace("n't", " not").replace("n’t", " not").chars().collect();
    let is_digit = |index: Option<usize>| {
        index.and_then(|index| characters.get(index)).is_some_and(char::is_ascii_digit)
    };
    let mut words = vec![String::new()];
    for (index, &character) in characters.iter().enumerate() {
        let in_number = is_digit(index.checked_sub(1)) && is_digit(Some(index + 1));
        let groups_thousands = in_number
            && (2..=3).all(|offset| is_digit(Some(index + offset)))
            && !is_digit(Some(index + 4));
        let word = words.last_mut().expect("starts with one");
        match character {
            ',' if groups_thousands => {}
            '.' | ',' if in_number => word.push('.'),
            _ if character.is_alphanumeric() => word.push(character),
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    for word in words.iter_mut().filter(|word| word.contains('.') && is_number(word)) {
        *word = word.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    convert_number_words(words)
}

pub fn is_number(word: &str) -> bool {
    word.starts_with(|character: char| character.is_ascii_digit()) && word.parse::<f64>().is_ok()
}

fn convert_number_words(words: Vec<String>) -> Vec<String> {
    let position = |list: &str, word: &str| {
        list.split(' ').position(|listed| listed == word).map(|index| index as u64)
    };
    let parse_small_number = |word: &str| {
        position(UNITS, word).or_else(|| position(TENS, word).map(|index| 20 + 10 * index))
    };
    let mut result = Vec::new();
    let mut index = 0;
    while index < words.len() {
        let Some(mut group) = parse_small_number(&words[index]) else {
            result.push(words[index].clone());
            index += 1;
            continue;
        };
        let mut thousands = 0;
        index += 1;
        while let Some(word) = words.get(index) {
            let after_scale = group % 100 == 0 && thousands + group > 0;
            let after_tens = group % 100 >= 20 && group % 10 == 0;
            match (word.as_str(), parse_small_number(word)) {
                ("hundred", _) if (1..100).contains(&group) => group *= 100,
                ("thousand", _) if thousands == 0 => thousands = std::mem::take(&mut group) * 1000,
                ("and", _)
                    if after_scale
                        && words
                            .get(index + 1)
                            .is_some_and(|next| parse_small_number(next).is_some()) => {}
                (_, Some(number @ 1..)) if after_scale || (after_tens && number < 10) => {
                    group += number
                }
                _ => break,
            }
            index += 1;
        }
        result.push((thousands + group).to_string());
    }
    result
}

/// Whether `a` and `b` differ at most in a suffix or one character. Numbers must be equal.
pub fn is_similar(a: &str, b: &str) -> bool {
    let is_word = |word: &str| word.chars().all(char::is_alphabetic);
    a == b
        || (is_word(a)
            && is_word(b)
            && (get_stem(a) == get_stem(b)
                || (a.len().min(b.len()) > 5 && strsim::levenshtein(a, b) == 1)))
}

pub fn get_stem(word: &str) -> &str {
    let strip_suffix = |suffix| {
        word.strip_suffix(suffix).filter(|stem: &&str| stem.len() >= 3 && !word.ends_with("ss"))
    };
    ["ing", "ed", "es", "s", "e"].into_iter().find_map(strip_suffix).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_normalized() {
        for (text, expected) in [
            ("Total: $90.00", "total 90"),
            ("the total is ninety.", "the total is 90"),
            ("1,200.50 and 4,50 €", "1200.5 and 4.5"),
            ("two thousand one hundred and twenty-five mugs", "2125 mugs"),
            ("one two three and four", "1 2 3 and 4"),
            ("It isn't 100", "it is not 100"),
        ] {
            assert_eq!(split_words(text).join(" "), expected);
        }
    }

    #[test]
    fn similarity_ignores_suffixes_but_not_digits() {
        assert!(
            is_similar("saved", "save")
                && is_similar("addresses", "address")
                && is_similar("delivery", "delivary")
        );
        assert!(!is_similar("1000001", "1000002") && !is_similar("cart", "card"));
    }
}
