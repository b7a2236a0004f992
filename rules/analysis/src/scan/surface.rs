//! A file's testable elements. Each entry has an `owner`, the top-level symbol that contains it.
//!
//! The types are generic over their text so that a scan borrows it and a reader of `ast-scan.json` owns it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The URL of a form that posts to the page that it is on.
pub const THIS_PAGE: &str = "{this page}";

/// The prefix that marks a text as a translation key.
pub(crate) const TRANSLATION_KEY_MARKER: char = '\u{1}';

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "S: Deserialize<'de> + Default"))]
#[schemars(bound = "S: JsonSchema + Default + Serialize")]
pub struct Surface<S> {
    pub forms: Vec<Form<S>>,
    /// Controls outside any form element of this file.
    pub fields: Vec<Field<S>>,
    pub schemas: Vec<Schema<S>>,
    pub labels: Vec<Label<S>>,
    pub test_ids: Vec<Named<S>>,
    pub links: Vec<Link<S>>,
    pub api_calls: Vec<ApiCall<S>>,
    /// Calls named like a change of data, such as `createProject`.
    pub operations: Vec<Named<S>>,
    pub guards: Vec<Guard<S>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Form<S> {
    pub owner: S,
    pub fields: Vec<Field<S>>,
    pub submit: Option<S>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Field<S> {
    pub owner: S,
    pub name: Option<S>,
    pub label: Option<S>,
    pub placeholder: Option<S>,
    /// An input's `type`, or `select`, `textarea` or `checkbox`.
    #[serde(rename = "type")]
    pub kind: S,
    /// `required`, `optional`, `email`, `url`, `pattern`, `minLength 3`, `max 10` and the like.
    pub rules: Vec<S>,
}

/// A Zod, Yup, Joi or Valibot object.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Schema<S> {
    pub owner: S,
    /// Each field's name and rules.
    pub fields: Vec<(S, Vec<S>)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Label<S> {
    pub owner: S,
    pub kind: LabelKind,
    pub text: S,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LabelKind {
    Heading,
    Button,
    Submit,
    Label,
    Tab,
    Column,
    Empty,
    Confirm,
    Success,
    Error,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Named<S> {
    pub owner: S,
    pub name: S,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link<S> {
    pub owner: S,
    pub to: S,
    /// `None` for navigation from code, such as `router.push`.
    pub text: Option<S>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiCall<S> {
    pub owner: S,
    /// An HTTP verb, or `QUERY`, `MUTATION` or `ACTION` for GraphQL, tRPC, SDKs and server actions.
    pub method: S,
    pub url: S,
    /// The method of a class or object that makes the call.
    pub member: Option<S>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guard<S> {
    pub owner: S,
    pub kind: GuardKind,
    /// The role or permission if the code names one, else the name of the check.
    pub name: S,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GuardKind {
    Session,
    Permission,
}

impl GuardKind {
    /// The kind of check that a component or function called `name` performs.
    pub fn from_name(name: &str) -> Option<Self> {
        const PERMISSION_SUFFIXES: [&str; 10] = [
            "Authorization",
            "Authorize",
            "PermissionGuard",
            "RoleGuard",
            "RequireRole",
            "RequirePermission",
            "RequireAdmin",
            "AdminRoute",
            "PermissionGate",
            "CanAccess",
        ];
        const SESSION_SUFFIXES: [&str; 9] = [
            "ProtectedRoute",
            "PrivateRoute",
            "AuthenticatedRoute",
            "AuthRoute",
            "RequireAuth",
            "AuthGuard",
            "AuthWrapper",
            "AuthenticationWrapper",
            "ProtectedLayout",
        ];
        match name {
            "Can" | "hasPermission" | "hasRole" | "checkAccess" | "checkPermission"
            | "allowPermissions" | "requireRole" | "requireAdmin" | "requirePermission"
            | "clientAccessCheck" | "withAdmin" => Some(Self::Permission),
            "Protected"
            | "Authenticated"
            | "getServerSession"
            | "getSession"
            | "getCurrentUser"
            | "currentUser"
            | "auth"
            | "requireUser"
            | "requireUserId"
            | "requireAuth"
            | "withAuth"
            | "withSession"
            | "withPageAuthRequired" => Some(Self::Session),
            _ if name.len() < 9 || !name.starts_with(char::is_uppercase) => None,
            _ if PERMISSION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) => {
                Some(Self::Permission)
            }
            _ if SESSION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) => {
                Some(Self::Session)
            }
            _ => None,
        }
    }
}

impl<S> Surface<S> {
    pub fn is_empty(&self) -> bool {
        let Self { forms, fields, schemas, labels, test_ids, links, api_calls, operations, guards } =
            self;
        forms.len() + fields.len() + schemas.len() + labels.len() + test_ids.len() + links.len()
            == 0
            && api_calls.len() + operations.len() + guards.len() == 0
    }

    /// Calls `update` on every user-visible text, any of which may be a translation key.
    pub(crate) fn for_each_text(&mut self, mut update: impl FnMut(&mut S)) {
        let mut update_field = |field: &mut Field<S>| {
            field.label.iter_mut().chain(&mut field.placeholder).for_each(&mut update)
        };
        self.forms
            .iter_mut()
            .flat_map(|form| &mut form.fields)
            .chain(&mut self.fields)
            .for_each(&mut update_field);
        self.forms.iter_mut().filter_map(|form| form.submit.as_mut()).for_each(&mut update);
        self.links.iter_mut().filter_map(|link| link.text.as_mut()).for_each(&mut update);
        self.labels.iter_mut().for_each(|label| update(&mut label.text));
    }
}
