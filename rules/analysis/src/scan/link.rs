//! Links the facts of all files into `ast-scan.json`: one entry per line, serialized in parallel.

use rayon::prelude::*;
use serde::Serialize;

use crate::scan::catalog::Catalogs;
use crate::scan::extract::decode_facts;
use crate::scan::facts::{Facts, Ref, RequestKind};
use crate::scan::layout::Layout;
use crate::scan::resolve::{Resolver, SequentialResolver, Target};
use crate::scan::surface::TRANSLATION_KEY_MARKER;
use crate::scan::tree::Tree;
use crate::scan::{Dialect, Disk, Source, model, routes};

const FILES_PER_CHUNK: usize = 128;

pub struct LinkOutput {
    /// The document from `stats` onwards, in chunks. [`LinkOutput::format_header`] precedes them.
    pub body: Vec<Vec<u8>>,
    pub route_count: usize,
    pub component_count: usize,
    pub warnings: Vec<String>,
}

impl LinkOutput {
    pub fn format_header(scanned_at: &str, content_id: &str) -> String {
        let version = model::VERSION;
        format!(
            r#"{{"version":"{version}","language":"typescript","scannedAt":"{scanned_at}","contentId":"{content_id}","#
        )
    }
}

/// `sources` are sorted by path. `companion_files` are all of the project's manifests, configs and catalogs.
pub fn link_facts(sources: &[Source], companion_files: &[&str], disk: &dyn Disk) -> LinkOutput {
    let layout = Layout::read(companion_files, disk);
    let resolver = Resolver::new(sources, &layout, disk);
    let catalogs = Catalogs::new(companion_files, &layout, disk);
    let quoted: Vec<JsonWriter> =
        sources.par_iter().map(|source| JsonWriter::from_string(source.path)).collect();
    let write = |(chunk_index, files): (usize, &[Source])| {
        let (mut chunk, mut resolver) =
            (Chunk::for_files(files), SequentialResolver::new(&resolver));
        for (offset, source) in files.iter().enumerate() {
            chunk.add_file(
                chunk_index * FILES_PER_CHUNK + offset,
                decode_facts(source.facts),
                source.path,
                &quoted,
                &mut resolver,
                &catalogs,
            );
        }
        chunk
    };
    let mut chunks: Vec<Chunk> =
        sources.par_chunks(FILES_PER_CHUNK).enumerate().map(write).collect();

    let route_files: Vec<usize> =
        chunks.iter().flat_map(|chunk| chunk.route_files.iter().copied()).collect();
    let routes = routes::find_routes(
        &Tree::new(sources, &layout, &resolver),
        &route_files,
        companion_files,
        disk,
    );
    let mut route_lines = JsonWriter::default();
    routes.iter().for_each(|route| _ = route_lines.write_raw(",\n").write_value(route));

    let line_count: u64 = chunks.iter().map(|chunk| chunk.line_count).sum();
    let mut body = vec![
        format!("\n\"stats\":{{\"totalFiles\":{},\"totalLines\":{line_count}}}", sources.len())
            .into_bytes(),
    ];
    let mut column = |take: fn(&mut Chunk) -> &mut JsonWriter| {
        chunks.iter_mut().map(|chunk| std::mem::take(take(chunk))).collect()
    };
    add_list(&mut body, "routes", vec![route_lines]);
    add_list(&mut body, "files", column(|chunk| &mut chunk.files));
    add_list(&mut body, "components", column(|chunk| &mut chunk.components));
    add_list(&mut body, "hooks", column(|chunk| &mut chunk.hooks));
    add_list(&mut body, "dependencies", column(|chunk| &mut chunk.dependencies));
    body.push(b"}\n".to_vec());

    let mut warnings =
        std::mem::take(&mut *layout.warnings.lock().expect("the mutex is not poisoned"));
    warnings.sort();
    warnings.dedup();
    warnings.extend(chunks.iter_mut().flat_map(|chunk| chunk.warnings.drain(..)));
    LinkOutput {
        body,
        route_count: routes.len(),
        component_count: chunks.iter().map(|chunk| chunk.component_count).sum(),
        warnings,
    }
}

/// Every entry starts with a comma, so the first one's is dropped.
fn add_list(body: &mut Vec<Vec<u8>>, name: &str, chunks: Vec<JsonWriter>) {
    body.push(format!(",\n\"{name}\":[").into_bytes());
    let first = body.len();
    body.extend(chunks.into_iter().map(|chunk| chunk.0).filter(|chunk| !chunk.is_empty()));
    body.get_mut(first).map(|chunk| chunk.remove(0));
    body.push(b"\n]".to_vec());
}

#[derive(Default)]
struct Chunk {
    files: JsonWriter,
    components: JsonWriter,
    hooks: JsonWriter,
    dependencies: JsonWriter,
    line_count: u64,
    component_count: usize,
    route_files: Vec<usize>,
    warnings: Vec<String>,
}

impl Chunk {
    fn for_files(files: &[Source]) -> Self {
        let size: usize = files.iter().map(|source| source.facts.len()).sum();
        let sized = |factor| JsonWriter(Vec::with_capacity(size * factor));
        Self { files: sized(3), dependencies: sized(4), ..Self::default() }
    }

    fn add_file<'a>(
        &mut self,
        index: usize,
        facts: Facts<'a>,
        path: &'a str,
        quoted_paths: &[JsonWriter],
        resolver: &mut SequentialResolver<'a>,
        catalogs: &Catalogs,
    ) {
        self.line_count += u64::from(facts.line_count);
        self.component_count += facts.components.len();
        self.route_files.extend((!facts.routes.is_empty()).then_some(index));
        self.warnings.extend(
            facts
                .parse_error
                .map(|parse_error| format!("{path} is only partly scanned: {parse_error}")),
        );
        let quoted = &quoted_paths[index];

        resolver.set_importer(path);
        let mut is_resolved = Vec::with_capacity(facts.requests.len());
        for request in &facts.requests {
            let out = &mut self.dependencies;
            out.write_raw(",\n{\"from\":")
                .write_raw(&quoted.0)
                .write_raw(",\"to\":")
                .write_string(request.source);
            out.write_raw(",\"specifiers\":").write_strings(&request.specifiers);
            if request.kind != RequestKind::Import {
                out.write_raw(",\"kind\":").write_value(&request.kind);
            }
            let target = resolver.resolve_specifier(request.source);
            match &target {
                Some(Target::Scanned(file)) => {
                    out.write_raw(",\"resolved\":").write_raw(&quoted_paths[*file].0).write_raw("}")
                }
                Some(Target::Other(path)) => {
                    out.write_raw(",\"resolved\":").write_string(path).write_raw("}")
                }
                None => out.write_raw("}"),
            };
            is_resolved.push(matches!(target, Some(Target::Scanned(_))));
        }
        for component in &facts.components {
            let out = self
                .components
                .write_raw(",\n{\"name\":")
                .write_string(component.name)
                .write_raw(",\"filePath\":")
                .write_raw(&quoted.0);
            out.write_raw(",\"props\":")
                .write_strings(&component.props)
                .write_raw(",\"isExported\":")
                .write_value(&component.is_exported);
            out.write_raw(",\"hasJSX\":")
                .write_value(&component.has_jsx)
                .write_raw(",\"hookCalls\":")
                .write_strings(&component.hook_calls)
                .write_raw("}");
        }
        for hook in &facts.hooks {
            let out = self
                .hooks
                .write_raw(",\n{\"name\":")
                .write_string(hook.name)
                .write_raw(",\"filePath\":")
                .write_raw(&quoted.0);
            out.write_raw(",\"isCustom\":true,\"dependencies\":")
                .write_strings(&hook.calls)
                .write_raw("}");
        }

        let is_tsx = Dialect::from_path(path) == Dialect::Tsx || path.ends_with(".jsx");
        let out = self.files.write_raw(",\n{\"path\":").write_raw(&quoted.0);
        out.write_raw(if is_tsx {
            ",\"language\":\"tsx\""
        } else {
            ",\"language\":\"typescript\""
        });
        out.write_raw(",\"lines\":")
            .write_value(&facts.line_count)
            .write_raw(",\"exports\":")
            .write_strings(&facts.exports)
            .write_raw(",\"imports\":[");
        for import in facts
            .requests
            .iter()
            .filter(|request| matches!(request.kind, RequestKind::Import | RequestKind::Type))
        {
            out.write_raw("{\"source\":")
                .write_string(import.source)
                .write_raw(",\"specifiers\":")
                .write_strings(&import.specifiers);
            out.write_raw(if import.is_default {
                ",\"isDefault\":true},"
            } else {
                ",\"isDefault\":false},"
            });
        }
        out.close(b']');
        write_uses(out, &facts, &is_resolved);
        if let Some(parse_error) = facts.parse_error {
            out.write_raw(",\"partial\":true,\"problem\":").write_string(parse_error);
        }
        if let Some(mut surface) = facts.surface {
            surface.for_each_text(|text| {
                *text = text
                    .strip_prefix(TRANSLATION_KEY_MARKER)
                    .map_or(*text, |key| catalogs.translate_key(path, key));
            });
            out.write_raw(",\"surface\":{");
            out.write_list("forms", &surface.forms)
                .write_list("fields", &surface.fields)
                .write_list("schemas", &surface.schemas);
            out.write_list("labels", &surface.labels)
                .write_list("testIds", &surface.test_ids)
                .write_list("links", &surface.links);
            out.write_list("apiCalls", &surface.api_calls)
                .write_list("operations", &surface.operations)
                .write_list("guards", &surface.guards);
            out.close(b'}');
        }
        out.write_raw("}");
    }
}

/// Omits references to modules outside the scan, which are the majority.
fn write_uses(out: &mut JsonWriter, facts: &Facts, is_resolved: &[bool]) {
    out.write_raw(",\"uses\":{");
    for symbol in &facts.symbols {
        let is_scanned = |target: &&Ref| !matches!(target, Ref::Import(request, _) if !is_resolved[*request as usize]);
        if !symbol.uses.iter().any(|target| is_scanned(&target)) {
            continue;
        }
        out.write_string(symbol.name).write_raw(":[");
        for target in symbol.uses.iter().filter(is_scanned) {
            match *target {
                Ref::Local(name) => out.write_string(name).write_raw(","),
                Ref::Import(request, name) => out
                    .write_raw("\"")
                    .write_value(&request)
                    .write_raw(":")
                    .write_escaped(name)
                    .write_raw("\","),
            };
        }
        out.close(b']').write_raw(",");
    }
    out.close(b'}');
}

/// The bytes that need no escaping in a JSON string.
const IS_UNESCAPED: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], 0);
    while byte < 128 {
        table[byte as usize] = byte >= b' ' && byte != b'"' && byte != b'\\';
        byte += 1;
    }
    table
};

/// Writes JSON with known keys by copying bytes directly.
#[derive(Default)]
struct JsonWriter(Vec<u8>);

impl JsonWriter {
    fn from_string(text: &str) -> Self {
        let mut json = Self(Vec::with_capacity(text.len() + 2));
        json.write_string(text);
        json
    }

    fn write_raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(json.as_ref());
        self
    }

    fn write_value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.0, value).expect("plain data, written to memory");
        self
    }

    fn write_escaped(&mut self, text: &str) -> &mut Self {
        if text.bytes().all(|byte| IS_UNESCAPED[usize::from(byte)]) {
            return self.write_raw(text);
        }
        let quoted = serde_json::Value::from(text).to_string();
        self.write_raw(&quoted[1..quoted.len() - 1])
    }

    fn write_string(&mut self, text: &str) -> &mut Self {
        self.write_raw("\"").write_escaped(text).write_raw("\"")
    }

    fn write_strings(&mut self, texts: &[&str]) -> &mut Self {
        self.write_raw("[");
        texts.iter().for_each(|text| _ = self.write_string(text).write_raw(","));
        self.close(b']')
    }

    /// Writes the member `name`, unless `items` is empty.
    fn write_list(&mut self, name: &str, items: &[impl Serialize]) -> &mut Self {
        if items.is_empty() {
            self
        } else {
            self.write_string(name).write_raw(":").write_value(items).write_raw(",")
        }
    }

    /// Ends a list or an object whose items each end with a comma.
    fn close(&mut self, bracket: u8) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.write_raw([bracket])
    }
}
