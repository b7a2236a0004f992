//! The deserialized form of `ast-scan.json`. Fields that are absent from older scans are empty.
//!
//! Fields that no step reads are skipped, and exist only for the npm package's types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scan::surface::Surface;

pub const VERSION: &str = "1.0";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    pub version: String,
    #[serde(skip_deserializing)]
    pub language: String,
    #[serde(skip_deserializing)]
    pub scanned_at: String,
    #[serde(skip_deserializing)]
    pub content_id: String,
    #[serde(skip_deserializing)]
    pub stats: Stats,
    #[serde(skip_deserializing)]
    pub hooks: Vec<Hook>,
    pub files: Vec<File>,
    pub routes: Vec<Route>,
    pub components: Vec<Component>,
    #[serde(default)]
    pub dependencies: Vec<Dependency>,
}

#[derive(Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub total_files: usize,
    pub total_lines: u64,
}

#[derive(Debug, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub name: String,
    pub file_path: String,
    pub is_custom: bool,
    pub dependencies: Vec<String>,
}

#[derive(Debug, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    pub source: String,
    pub specifiers: Vec<String>,
    pub is_default: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct File {
    pub path: String,
    #[serde(skip_deserializing)]
    pub language: String,
    #[serde(skip_deserializing)]
    pub lines: u32,
    #[serde(skip_deserializing)]
    pub imports: Vec<Import>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub partial: Option<bool>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(default)]
    pub exports: Vec<String>,
    /// For each top-level name, what its code mentions: a name of this file, or `N:name`, an export of the file that
    /// this file's dependency number `N` resolves to.
    pub uses: Option<BTreeMap<String, Vec<String>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surface: Option<Box<Surface<String>>>,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub path: String,
    pub file_path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default)]
    pub is_dynamic: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout_file: Option<String>,
    /// The layouts around `layout_file`, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outer_layouts: Vec<String>,
    /// The name in `file_path` that renders it, unless that is the default export.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
    /// The nearest wrapper that restricts access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<String>,
    /// The directory of the package that serves it, unless that is the root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub app: String,
    #[serde(default)]
    pub router: String,
    /// The prefix of `path` under which the router is mounted, such as `/shop`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub base_path: String,
}

impl Route {
    /// `path` without `base_path`.
    pub fn relative_path(&self) -> &str {
        match self.path.strip_prefix(&self.base_path) {
            Some("") => "/",
            relative => relative.unwrap_or(&self.path),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    pub name: String,
    pub file_path: String,
    #[serde(default)]
    pub props: Vec<String>,
    #[serde(default)]
    pub hook_calls: Vec<String>,
    #[serde(skip_deserializing)]
    pub is_exported: bool,
    #[serde(skip_deserializing, rename = "hasJSX")]
    pub has_jsx: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Dependency {
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub specifiers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<String>,
    /// Absent for a plain import.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub kind: Option<crate::scan::RequestKind>,
}
