//! Reading and writing JavaScript and TypeScript source.

mod chain;
mod edits;
mod imports;
pub mod limits;
mod literal;
mod parse;
mod property;

pub use chain::{Chain, Link};
pub use edits::{Edits, get_indent, get_line_number};
pub use imports::{Resolver, SCRIPT_EXTENSIONS, collect_specifiers, is_script};
pub use literal::{
    Regex, escape_template, evaluate_literal, format_value, is_identifier, quote_string,
};
pub use parse::{parse, parse_expression};
pub use property::{get_property_name, get_property_names};
