//! Derives task names from identifiers, requests and headings.

use e2e_core::text::{is_any_listed, split_words, to_singular};

use super::areas::{get_static_segments, is_parameter};
use super::call::Call;
use crate::qa_map::words::{extract_domain_words, is_verb, to_imperative};

/// The conventional name of the authentication task that `words` describe, if any.
pub fn find_authentication_name(words: &[String]) -> Option<Vec<String>> {
    let joined = words.concat();
    let has = |parts: &[&str]| parts.iter().any(|part| joined.contains(part));
    let name = match () {
        () if has(&["forgotpassword", "requestpasswordreset"]) => "request a password reset",
        () if has(&["resetpassword"]) => "reset password",
        () if has(&["logout", "signout"]) => "sign out",
        () if has(&["signup"])
            || joined == "createaccount"
            || words.first().is_some_and(|word| word == "register")
                && words.get(1).is_none_or(|word| word == "with" || word == "user") =>
        {
            "sign up"
        }
        () if has(&["login", "signin", "userauth"]) || words == ["auth"] => "sign in",
        () => return None,
    };
    Some(split_words(name))
}

/// A command with a subject, if the identifier has one: `CustomerEditForm`, `useDeleteRegion`.
pub fn from_identifier(name: &str) -> Option<Vec<String>> {
    let mut words = extract_domain_words(name);
    words
        .first_mut()
        .filter(|first| *first == "new")
        .into_iter()
        .for_each(|first| *first = "create".into());
    find_authentication_name(&words).or_else(|| {
        to_imperative(words)
            .filter(|command| command.len() > 1 && command[1] != "or" || command.len() > 3)
    })
}

/// Names a request from its call chain, or else from its URL.
pub fn from_call(call: &Call) -> Option<Vec<String>> {
    call.via.iter().find_map(|name| from_identifier(name)).or_else(|| {
        let url = Some(call.url).filter(|url| *url != crate::scan::surface::THIS_PAGE)?;
        let segments = match url.contains('/') {
            true => get_static_segments(url),
            false => url.split('.').filter(|part| !is_parameter(part)).collect(),
        };
        // A number is a record's id, and names nothing.
        let names = segments.into_iter().filter(|segment| segment.contains(char::is_alphabetic));
        let mut segments: Vec<_> =
            names.map(extract_domain_words).filter(|words| !words.is_empty()).collect();
        let last = segments.pop()?;
        let subject = |mut words: Vec<String>| {
            words.last_mut().into_iter().for_each(|last| *last = to_singular(last));
            words
        };
        find_authentication_name(&last).or_else(|| {
            match to_imperative(last.clone()).filter(|_| call.method != "DELETE") {
                Some(verb) if verb.len() == 1 => Some([verb, subject(segments.pop()?)].concat()),
                Some(command) => Some(command),
                None => Some([split_words(infer_verb(call)), subject(last)].concat()),
            }
        })
    })
}

pub fn infer_verb(call: &Call) -> &'static str {
    match call.method {
        "DELETE" => "delete",
        "POST" if !is_any_listed(&split_words(call.url), "search query") => "create",
        "PUT" | "PATCH" => "update",
        _ => "submit",
    }
}

/// An imperative heading is the preferred name, because it is the text that the user sees.
pub fn from_heading(heading: &str) -> Option<Vec<String>> {
    let words = split_words(heading);
    let is_command =
        words.first().is_some_and(|first| is_verb(first)) && (2..=5).contains(&words.len());
    (is_command && !heading.contains(['{', '?'])).then_some(words)
}
