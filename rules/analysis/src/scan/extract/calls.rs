//! Classifies calls as requests, navigations, notifications or access checks.

use oxc_ast::ast::*;

use super::text::{self, find_property, get_argument, get_last_name, starts_with_word};
use super::{FactExtractor, components, push_unique};
use crate::scan::facts::{HTTP_VERBS, Ref, RequestKind, WILDCARD};
use crate::scan::surface::{ApiCall, Guard, GuardKind, LabelKind, Link, Named};

const MUTATION_VERBS: [&str; 19] = [
    "create",
    "add",
    "update",
    "edit",
    "patch",
    "delete",
    "remove",
    "archive",
    "restore",
    "invite",
    "upload",
    "publish",
    "leave",
    "join",
    "duplicate",
    "import",
    "revoke",
    "transfer",
    "save",
];
/// Platform functions whose names start with a mutation verb.
const PLATFORM_FUNCTIONS: [&str; 9] = [
    "createElement",
    "createContext",
    "createPortal",
    "createRef",
    "createObjectURL",
    "revokeObjectURL",
    "addEventListener",
    "removeEventListener",
    "removeChild",
];
const READ_VERBS: [&str; 9] =
    ["get", "list", "retrieve", "find", "search", "fetch", "select", "me", "query"];

fn is_mutation(name: &str) -> bool {
    name.len() > 5
        && MUTATION_VERBS.iter().any(|verb| starts_with_word(name, verb))
        && !PLATFORM_FUNCTIONS.contains(&name)
}

fn contains_any(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn is_url(text: &str) -> bool {
    let rest =
        text.strip_prefix('{').and_then(|rest| rest.split_once('}')).map_or(text, |(_, rest)| rest);
    (rest.starts_with('/') || text.starts_with("http")) && !text.contains(' ')
}

fn parse_http_verb(name: &str) -> Option<&'static str> {
    HTTP_VERBS.into_iter().find(|verb| verb.eq_ignore_ascii_case(name))
}

impl<'a> FactExtractor<'a> {
    pub(super) fn read_call(&mut self, call: &CallExpression<'a>) {
        let (object, name) = match call.callee.get_inner_expression() {
            Expression::Identifier(name) => (None, name.name.as_str()),
            Expression::StaticMemberExpression(member) => {
                (Some(&member.object), member.property.name.as_str())
            }
            Expression::CallExpression(_) => return self.read_route_call(call, ""),
            _ => return,
        };
        let receiver = object.and_then(get_last_name).unwrap_or_default();
        let first = get_argument(call, 0);
        if components::is_hook(name) {
            push_unique(&mut self.current.hook_calls, name);
        }
        match (receiver, name) {
            ("", "require") if object.is_none() && call.arguments.len() == 1 => {
                if let Some(request) =
                    first.and_then(|source| self.add_load_request(source, RequestKind::Require))
                {
                    push_unique(&mut self.current.uses, Ref::Import(request, WILDCARD));
                }
            }
            ("" | "React", "createElement" | "cloneElement") | (_, "createPortal") => {
                self.current.has_jsx = true
            }
            (_, "useTranslations" | "getTranslations") => {
                self.current.text_namespace = first.and_then(text::get_string_literal)
            }
            ("", "gql" | "graphql") => {
                if let Some(Expression::TemplateLiteral(document)) = first {
                    self.read_graphql(document);
                }
            }
            ("", "navigate" | "redirect" | "permanentRedirect")
            | ("router" | "Router" | "history", "push" | "replace" | "navigate") => {
                let to = first.map(|first| {
                    find_property(first, "to")
                        .or_else(|| find_property(first, "pathname"))
                        .unwrap_or(first)
                });
                if let Some(to) = to.and_then(|to| self.evaluate_string(to)) {
                    push_unique(
                        &mut self.surface.links,
                        Link { owner: self.current.owner, to, text: None },
                    );
                }
            }
            ("toast" | "message" | "notification" | "notifications" | "notify" | "toaster", _)
            | (_, "toast" | "setToast" | "showToast" | "addToast" | "notify" | "enqueueSnackbar")
            | (_, "addNotification" | "showNotification") => self.read_message(call, name),
            ("" | "window", "confirm" | "prompt") => {
                let prompt = first.map(|first| find_property(first, "title").unwrap_or(first));
                self.add_label(
                    LabelKind::Confirm,
                    prompt.and_then(|prompt| self.extract_label(prompt)),
                );
            }
            ("z" | "zod" | "yup" | "Yup" | "v" | "Joi", "object" | "strictObject")
            | (_, "shape" | "extend") => {
                first.and_then(text::as_object).inspect(|fields| self.read_schema(fields));
            }
            (_, "createBrowserRouter" | "createRouter") => self.read_router_call(call),
            ("", "signIn" | "signOut") => self.add_api_call("ACTION", name),
            (
                "",
                "route" | "index" | "layout" | "prefix" | "flatRoutes" | "createRoute"
                | "createRootRoute",
            )
            | ("", "createFileRoute") => {
                self.read_route_call(call, name);
            }
            _ => {
                if let Some(kind) = GuardKind::from_name(name) {
                    self.add_guard(kind, name, first);
                } else if !self.read_request(call, receiver, name) && is_mutation(name) {
                    push_unique(
                        &mut self.surface.operations,
                        Named { owner: self.current.owner, name },
                    );
                }
            }
        }
    }

    pub(super) fn add_api_call(&mut self, method: &'a str, url: &'a str) {
        push_unique(
            &mut self.surface.api_calls,
            ApiCall { owner: self.current.owner, method, url, member: self.current.member },
        );
    }

    fn read_request(&mut self, call: &CallExpression<'a>, receiver: &str, name: &'a str) -> bool {
        let request = self
            .match_http_request(call, receiver, name)
            .or_else(|| self.match_client_request(call, receiver, name));
        request.inspect(|&(method, url)| self.add_api_call(method, url)).is_some()
    }

    fn match_http_request(
        &self,
        call: &CallExpression<'a>,
        receiver: &str,
        name: &str,
    ) -> Option<(&'a str, &'a str)> {
        let named_verb = parse_http_verb(name)
            .filter(|_| !receiver.is_empty() || call.callee.is_member_expression());
        let accepts_url = matches!(name, "axios" | "ky" | "api" | "http" | "request" | "ajax")
            || name.starts_with("useSWR") && name != "useSWRConfig"
            || name.ends_with("etch") && !name.ends_with("efetch")
            || name.ends_with("etcher")
            || name.ends_with("Request");
        if named_verb.is_none() && !accepts_url {
            return None;
        }
        // With a function last, `app.get("/x", handler)` serves the URL instead of requesting it.
        if named_verb.is_some() && call.arguments.last()?.as_expression()?.is_function() {
            return None;
        }
        let first = get_argument(call, 0)?;
        let options =
            get_argument(call, 1).filter(|_| text::as_object(first).is_none()).unwrap_or(first);
        let explicit_method = find_property(options, "method")
            .and_then(|method| parse_http_verb(self.evaluate_string(method)?));
        let target = find_property(first, "url").unwrap_or(first);
        let is_client = || contains_any(receiver, &["api", "axios", "http"]) || receiver == "ky";
        let url = match self.evaluate_string(target) {
            Some(url) if is_url(url) || name == "fetch" || named_verb.is_some() && is_client() => {
                url
            }
            None if name == "fetch"
                || explicit_method.is_some()
                || named_verb.is_some() && is_client() =>
            {
                self.arena.alloc_concat_strs_array([
                    "{",
                    get_last_name(target).unwrap_or("url"),
                    "}",
                ])
            }
            _ => return None,
        };
        let default = if name == "useSWRMutation" { "POST" } else { "GET" };
        Some((named_verb.or(explicit_method).unwrap_or(default), url))
    }

    /// A call through tRPC, Supabase or a generated SDK: `trpc.post.add.useMutation()`, `sdk.admin.order.list()`.
    fn match_client_request(
        &self,
        call: &CallExpression<'a>,
        receiver: &str,
        name: &'a str,
    ) -> Option<(&'a str, &'a str)> {
        let Expression::StaticMemberExpression(member) = &call.callee else { return None };
        let method = |is_read| if is_read { "QUERY" } else { "MUTATION" };
        if let Expression::CallExpression(table) = &member.object
            && let "select" | "insert" | "update" | "upsert" | "delete" = name
            && get_last_name(&table.callee) == Some("from")
        {
            let table = text::get_string_literal(get_argument(table, 0)?)?;
            return Some((
                method(name == "select"),
                self.arena.alloc_concat_strs_array([table, ".", name]),
            ));
        }
        let Expression::StaticMemberExpression(parent) = &member.object else { return None };
        let root = parent.get_first_object().get_identifier_reference()?.name.as_str();
        if !matches!(
            root,
            "sdk" | "api" | "trpc" | "client" | "apiClient" | "supabase" | "authClient"
        ) || receiver.is_empty()
        {
            return None;
        }
        let names = text::get_name_chain(&call.callee)?;
        let (names, is_read) = match name {
            "useQuery" | "useInfiniteQuery" | "useSuspenseQuery" | "query" | "queryOptions"
            | "$get" => (&names[1..names.len() - 1], true),
            "useMutation" | "mutate" | "mutationOptions" => (&names[1..names.len() - 1], false),
            "invalidate" | "prefetch" | "use" | "on" | "map" | "filter" | "includes"
            | "forEach" | "toString" => return None,
            _ => (
                &names[..],
                READ_VERBS.iter().any(|read| name == *read || starts_with_word(name, read)),
            ),
        };
        Some((method(is_read), self.arena.alloc_str(&names.join("."))))
    }

    pub(super) fn read_graphql(&mut self, document: &TemplateLiteral<'a>) {
        let text = document.quasis.iter().map(|quasi| quasi.value.raw.as_str());
        let mut words = text
            .flat_map(|text| text.split(|character: char| !character.is_alphanumeric()))
            .filter(|word| !word.is_empty());
        match (words.next(), words.next()) {
            (Some("query"), Some(name)) => self.add_api_call("QUERY", name),
            (Some("mutation"), Some(name)) => self.add_api_call("MUTATION", name),
            _ => {}
        }
    }

    /// Every export of a `"use server"` file is an endpoint.
    pub(super) fn read_server_actions(&mut self) {
        let values = self.facts.exports.iter().filter(|name| self.scope.contains_key(**name));
        let actions = values.map(|&name| {
            let is_read = READ_VERBS.iter().any(|read| starts_with_word(name, read));
            ApiCall {
                owner: name,
                method: if is_read { "QUERY" } else { "ACTION" },
                url: name,
                member: None,
            }
        });
        self.surface.api_calls = actions.collect();
    }

    fn read_message(&mut self, call: &CallExpression<'a>, name: &str) {
        if name == "promise" {
            for (key, kind) in [("success", LabelKind::Success), ("error", LabelKind::Error)] {
                let message =
                    get_argument(call, 1).and_then(|messages| find_property(messages, key));
                self.add_label(
                    kind,
                    message.and_then(|value| {
                        self.extract_label(text::get_returned_expression(value).unwrap_or(value))
                    }),
                );
            }
            return;
        }
        let Some(first) = get_argument(call, 0) else { return };
        let options = get_argument(call, 1).unwrap_or(first);
        let severity = ["type", "variant", "status", "color"]
            .into_iter()
            .find_map(|key| find_property(options, key));
        let severity = severity.map_or(name, |severity| self.get_source_text(severity));
        let kind = match () {
            () if contains_any(severity, &["error", "destructive", "danger", "red", "warn"]) => {
                LabelKind::Error
            }
            () if contains_any(severity, &["success", "green", "toast", "default"]) => {
                LabelKind::Success
            }
            () => return,
        };
        let parts = ["message", "description", "title"]
            .into_iter()
            .filter_map(|key| find_property(first, key));
        self.add_label(kind, parts.chain([first]).find_map(|part| self.extract_label(part)));
    }

    /// Records a guard, named after the role or permission in `requirement`, or else `check_name`.
    pub(super) fn add_guard(
        &mut self,
        kind: GuardKind,
        check_name: &'a str,
        requirement: Option<&Expression<'a>>,
    ) {
        let constant = |value: &Expression<'a>| {
            get_last_name(value).filter(|name| !name.contains(char::is_lowercase))
        };
        let get_name =
            |value: &Expression<'a>| text::get_string_literal(value).or_else(|| constant(value));
        let names: Vec<_> = match requirement.filter(|_| kind == GuardKind::Permission) {
            Some(Expression::ArrayExpression(list)) => {
                list.elements.iter().filter_map(|item| get_name(item.as_expression()?)).collect()
            }
            Some(requirement) => {
                get_name(find_property(requirement, "action").unwrap_or(requirement))
                    .into_iter()
                    .collect()
            }
            None => Vec::new(),
        };
        let name =
            if names.is_empty() { check_name } else { self.arena.alloc_str(&names.join(" or ")) };
        push_unique(&mut self.surface.guards, Guard { owner: self.current.owner, kind, name });
    }
}
