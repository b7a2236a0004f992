//! All scanned files, with symbol resolution across them.

use std::sync::OnceLock;

use crate::scan::extract::decode_facts;
use crate::scan::facts::{DEFAULT, Facts, Ref, WILDCARD};
use crate::scan::layout::Layout;
use crate::scan::resolve::{Resolver, Target};

/// The maximum number of lookups for one definition. It also terminates re-export cycles.
const MAX_LOOKUPS: u32 = 2000;
const MAX_HOPS: u32 = 32;

/// A scanned file, with the output of [`crate::scan::extract_facts`].
pub struct Source<'a> {
    pub path: &'a str,
    pub facts: &'a [u8],
}

/// The project's files outside the scan. The engine tracks every access, so a changed result triggers relinking.
pub trait Disk: Sync {
    fn read(&self, path: &str) -> Option<Vec<u8>>;
    fn is_file(&self, path: &str) -> bool;
}

/// A top-level name in a scanned file.
pub type SymbolKey<'a> = (usize, &'a str);

pub struct Tree<'a> {
    /// Sorted by path.
    pub sources: &'a [Source<'a>],
    pub layout: &'a Layout<'a>,
    pub resolver: &'a Resolver<'a>,
    /// Route discovery reads few files, so facts are decoded lazily.
    decoded: Vec<OnceLock<Box<Facts<'a>>>>,
}

impl<'a> Tree<'a> {
    pub fn new(
        sources: &'a [Source<'a>],
        layout: &'a Layout<'a>,
        resolver: &'a Resolver<'a>,
    ) -> Self {
        Self {
            sources,
            layout,
            resolver,
            decoded: sources.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn get_path(&self, file: usize) -> &'a str {
        self.sources[file].path
    }

    pub fn get_facts(&self, file: usize) -> &Facts<'a> {
        self.decoded[file].get_or_init(|| Box::new(decode_facts(self.sources[file].facts)))
    }

    pub fn resolve_request(&self, file: usize, request: u32) -> Option<Target> {
        let specifier = self.get_facts(file).requests[request as usize].source;
        self.resolver.resolve_specifier(self.resolver.find_origin(self.get_path(file)), specifier)
    }

    /// The definition of `name` as referenced in `file`, following imports, re-exports and wrappers.
    pub fn find_definition(&self, file: usize, name: Ref<'a>) -> Option<SymbolKey<'a>> {
        self.follow_reference(file, name, 0, &mut { MAX_LOOKUPS })
    }

    fn follow_reference(
        &self,
        file: usize,
        name: Ref<'a>,
        hops: u32,
        lookups: &mut u32,
    ) -> Option<SymbolKey<'a>> {
        *lookups = lookups.checked_sub(1).filter(|_| hops < MAX_HOPS)?;
        match name {
            Ref::Local(name) => {
                let alias = self.get_facts(file).find_symbol(name).filter(|symbol| symbol.is_alias);
                alias
                    .and_then(|alias| self.follow_reference(file, alias.uses[0], hops + 1, lookups))
                    .or(Some((file, name)))
            }
            Ref::Import(request, name) => {
                let Target::Scanned(module) = self.resolve_request(file, request)? else {
                    return None;
                };
                let facts = self.get_facts(module);
                // A lazy route's module exports `Component` instead of a default.
                let name = if name == DEFAULT && facts.has_export("Component") {
                    "Component"
                } else {
                    name
                };
                if facts.has_export(name) {
                    return self.follow_reference(module, Ref::Local(name), hops + 1, lookups);
                }
                self.iter_star_exports(module).find_map(|star| {
                    self.follow_reference(module, Ref::Import(star, name), hops + 1, lookups)
                })
            }
        }
    }

    /// The indices of the `export *` requests of `file`.
    fn iter_star_exports(&self, file: usize) -> impl Iterator<Item = u32> {
        let uses =
            self.get_facts(file).find_symbol(WILDCARD).into_iter().flat_map(|symbol| &symbol.uses);
        uses.filter_map(
            |target| if let Ref::Import(request, _) = target { Some(*request) } else { None },
        )
    }

    /// Whether `file` exports `name`, itself or through `export *`.
    pub fn has_export(&self, file: usize, name: &'a str) -> bool {
        self.get_facts(file).has_export(name)
            || self
                .iter_star_exports(file)
                .any(|star| self.find_definition(file, Ref::Import(star, name)).is_some())
    }
}
