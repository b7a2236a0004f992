//! Top-level strings, which URLs and the paths of routes are built from.

use oxc_ast::ast::*;

use super::FactExtractor;
use super::text::{self, get_argument, get_last_name};

impl<'a> FactExtractor<'a> {
    /// Records top-level strings: all of them for this file's URLs, and possible route paths for other files.
    pub(super) fn read_constants(&mut self, declaration: &Declaration<'a>) {
        let is_for_routes = |name: &str| {
            let name = name.to_ascii_lowercase();
            name.contains("path")
                || name.contains("route")
                || name.contains("url")
                || name.contains("page")
        };
        match declaration {
            Declaration::VariableDeclaration(variables) if variables.kind.is_const() => {
                for variable in &variables.declarations {
                    if let (BindingPattern::BindingIdentifier(binding), Some(value)) =
                        (&variable.id, &variable.init)
                        && !value.is_function()
                    {
                        let name = binding.name.as_str();
                        self.strings.extend(
                            self.evaluate_string(value)
                                .filter(|text| text.len() < 256)
                                .map(|text| (name, text)),
                        );
                        self.read_constant(&mut vec![name], value, is_for_routes(name));
                    }
                }
            }
            Declaration::TSEnumDeclaration(list) => {
                for member in &list.body.members {
                    let mut names = vec![
                        list.id.name.as_str(),
                        member.id.static_name().as_str().unwrap_or_default(),
                    ];
                    let is_for_routes = is_for_routes(names[0]);
                    member
                        .initializer
                        .as_ref()
                        .inspect(|value| self.read_constant(&mut names, value, is_for_routes));
                }
            }
            _ => {}
        }
    }

    fn read_constant(
        &mut self,
        names: &mut Vec<&'a str>,
        value: &Expression<'a>,
        is_for_routes: bool,
    ) {
        match value.get_inner_expression() {
            Expression::ObjectExpression(object) if names.len() < 6 => {
                for (key, value) in text::iter_properties(object) {
                    names.push(key);
                    self.read_constant(names, value, is_for_routes);
                    names.pop();
                }
            }
            Expression::CallExpression(call) if get_last_name(&call.callee) == Some("freeze") => {
                get_argument(call, 0)
                    .inspect(|inner| self.read_constant(names, inner, is_for_routes));
            }
            value => {
                let is_route_path = |text: &&str| {
                    (is_for_routes || text.starts_with('/'))
                        && text.len() < 256
                        && !text.contains(' ')
                };
                if let Some(text) = self.evaluate_string(value).filter(is_route_path) {
                    self.facts.constants.push((self.arena.alloc_str(&names.join(".")), text));
                }
            }
        }
    }
}
