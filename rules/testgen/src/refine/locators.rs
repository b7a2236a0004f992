//! Replaces CSS with the role or label locator that every traced use of it proves equivalent.

use std::collections::{HashMap, HashSet};

use e2e_javascript::{Chain, Link};
use e2e_page::Locator;
use e2e_scenario::generate::LocatorSwap;
use oxc_ast::ast::{Expression, Program};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use super::{Changes, RefineTarget};
use crate::replay::find_proven_locator;

/// Methods of a page that take the selector first, and that a locator has too.
const PAGE_SHORTHANDS: [&str; 8] =
    ["click", "dblclick", "hover", "check", "uncheck", "fill", "press", "selectOption"];

pub(super) fn replace_css_locators(
    program: &Program,
    subject: &RefineTarget,
    changes: &mut Changes,
) {
    let mut finder = CallSiteFinder { subject, sites: Vec::new() };
    finder.visit_program(program);
    changes.needs_trace |= !finder.sites.is_empty();
    for (site, proven) in finder.sites.iter().zip(prove_sites(&finder.sites, subject)) {
        let Some(proven) = proven else { continue };
        let proven = match subject.reader.get_text(site.span).split_once('(') {
            Some((_, arguments)) if arguments.starts_with('"') && !proven.contains(['"', '\\']) => {
                proven.replace('\'', "\"")
            }
            _ => proven,
        };
        changes.swaps.push(LocatorSwap {
            locator: format!("locator({})", e2e_javascript::quote_string(&site.css)),
            replacement: proven.clone(),
        });
        let replacement = site
            .shorthand
            .as_ref()
            .map_or_else(|| proven.clone(), |method| format!("{proven}.{method}("));
        changes.edits.replace(site.span, replacement);
    }
}

struct CallSite {
    css: String,
    /// The `locator('…')`, or a shorthand up to its next argument.
    span: Span,
    shorthand: Option<String>,
    lines: std::ops::RangeInclusive<u32>,
}

struct CallSiteFinder<'f> {
    subject: &'f RefineTarget<'f>,
    sites: Vec<CallSite>,
}

impl<'a> Visit<'a> for CallSiteFinder<'_> {
    fn visit_expression(&mut self, expression: &Expression<'a>) {
        let Some(chain) = Chain::from_expression(expression) else {
            return walk::walk_expression(self, expression);
        };
        self.sites.extend(self.parse_call_site(&chain, expression.span()));
        let arguments = std::iter::once(&chain.root)
            .chain(&chain.links)
            .filter(|link| !Locator::is_method(link.name));
        arguments
            .filter_map(|link| link.arguments)
            .flatten()
            .for_each(|argument| self.visit_argument(argument));
    }
}

impl CallSiteFinder<'_> {
    fn parse_call_site(&self, chain: &Chain, expression_span: Span) -> Option<CallSite> {
        let names: Vec<&Link> = std::iter::once(&chain.root).chain(&chain.links).collect();
        let page = names.iter().position(|link| {
            link.arguments.is_none() && link.name.to_lowercase().contains("page")
        })?;
        let (call, rest) = names[page + 1..].split_first()?;
        let (span, shorthand) = match call.name {
            // A chained locator method may depend on this locator matching several elements.
            "locator"
                if call.arguments?.len() == 1
                    && rest.first().is_none_or(|next| !Locator::is_method(next.name)) =>
            {
                (call.span, None)
            }
            method if PAGE_SHORTHANDS.contains(&method) => (
                Span::new(
                    call.span.start,
                    call.get_argument(1).map_or(call.span.end - 1, |next| next.span().start),
                ),
                Some(method.to_owned()),
            ),
            _ => return None,
        };
        let reader = &self.subject.reader;
        Some(CallSite {
            css: call.get_string_argument(0)?,
            span,
            shorthand,
            lines: reader.get_line_number(expression_span.start)
                ..=reader.get_line_number(expression_span.end),
        })
    }
}

/// For each site, the locator that every traced use of its CSS proves equivalent.
fn prove_sites(sites: &[CallSite], subject: &RefineTarget) -> Vec<Option<String>> {
    let name = subject.path.rsplit('/').next().unwrap_or_default();
    // By CSS and line. A locator kept in a variable is used on lines that have no site, which share the key `None`.
    let mut proofs: HashMap<(&str, Option<u32>), Option<String>> = HashMap::new();
    let site_lines: HashSet<(&str, u32)> = sites
        .iter()
        .flat_map(|site| site.lines.clone().map(|line| (site.css.as_str(), line)))
        .collect();
    let all_css: HashSet<&str> = site_lines.iter().map(|(css, _)| *css).collect();
    for trace in subject.traces {
        for call in &trace.calls {
            let Some(selector) = call.params["selector"].as_str() else { continue };
            let line = call.stack.first().filter(|(file, _)| file.ends_with(name)).map(|it| it.1);
            let prefixes = selector.match_indices(" >> ").map(|(end, _)| &selector[..end]);
            for css in prefixes.chain([selector]).filter(|css| all_css.contains(css)) {
                // A use that narrows the locator proves nothing.
                let proof = (css == selector).then(|| find_proven_locator(trace, call)).flatten();
                let line = line.filter(|&line| site_lines.contains(&(css, line)));
                let common_locator = proofs.entry((css, line)).or_insert_with(|| proof.clone());
                common_locator.take_if(|common_locator| Some(&*common_locator) != proof.as_ref());
            }
        }
    }
    let prove = |site: &CallSite| {
        let lines = site.lines.clone().map(Some).chain([None]);
        let mut uses = lines.filter_map(|line| proofs.get(&(site.css.as_str(), line)));
        let first = uses.next()?;
        first.clone().filter(|_| uses.all(|other| other == first))
    };
    sites.iter().map(prove).collect()
}
