//! A summary of each feature's user-visible behaviour, extracted from the scan.
//!
//! An outline is its feature's cache key. It has no line counts, styles or helper names, so most edits don't change it.

mod areas;
mod builder;
mod call;
mod naming;
mod screens;
mod symbol_graph;
mod tasks;

pub use builder::build_outlines;
use serde::{Deserialize, Serialize};

use crate::qa_map::model::ComponentKind;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub id: String,
    pub name: String,
    pub kind: FeatureKind,
    pub screens: Vec<Screen>,
    pub tasks: Vec<Task>,
    pub endpoints: Vec<Endpoint>,
    pub source_files: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FeatureKind {
    #[default]
    #[serde(rename = "Ordinary")]
    General,
    Authentication,
    Settings,
    /// Controls that appear on many screens, such as a menu or a command palette.
    Shared,
    /// Endpoints that belong to no screen.
    Api,
}

/// A page or, in an app without routes, an outermost component of a directory.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Screen {
    #[serde(rename = "place")]
    pub location: PageLocation,
    pub is_dynamic: bool,
    /// The page only contains a form, as `/customers/create` does.
    #[serde(rename = "is_for_a_task")]
    pub is_form_page: bool,
    pub is_fallback: bool,
    pub headings: Vec<String>,
    pub columns: Vec<String>,
    pub tabs: Vec<String>,
    pub empty_message: Option<String>,
    /// The label or placeholder of its search box.
    pub search: Option<String>,
    pub has_filters: bool,
    pub reads: Vec<String>,

    #[serde(rename = "parts")]
    pub components: Vec<ComponentSummary>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct PageLocation {
    pub route: Option<String>,
    pub title: String,
    pub access: Access,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    #[default]
    Open,
    /// The route or file path suggests that a session is required, but no guard was found.
    LikelySignedIn,
    Guarded,
}

/// One user action: a form submission, or a control that mutates data.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Task {
    /// Derived from identifiers in the code, so that rewording a heading does not change the ids.
    pub key: String,
    pub name: String,

    #[serde(rename = "place")]
    pub location: PageLocation,
    pub opener: Option<String>,
    pub fields: Vec<Input>,
    /// The tabs or steps that its form is spread over.
    pub stages: Vec<String>,
    pub button: Option<String>,
    pub confirmation: Option<String>,
    pub calls: Vec<String>,
    pub success: Option<String>,
    pub failure: Option<String>,

    #[serde(rename = "leads_to")]
    pub destination: Option<String>,
    /// `Some("")` when a permission check was found that does not name the required permission.
    pub permission: Option<String>,

    #[serde(rename = "parts")]
    pub components: Vec<ComponentSummary>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    pub label: String,
    pub kind: String,
    pub rules: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub method: String,
    pub path: String,
    pub is_guarded: bool,
    /// The fields that the handler validates.
    pub fields: Vec<String>,
}

/// A component's name, file, kind and props.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ComponentSummary {
    pub name: String,
    pub file: String,
    pub kind: ComponentKind,
    pub props: Vec<String>,
}
