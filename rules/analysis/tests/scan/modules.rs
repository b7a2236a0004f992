use e2e_analysis::scan::{Dialect, extract_facts};
use proptest::prelude::*;
use serde_json::json;

use crate::{format_entries, scan_project};

#[test]
fn extracts_every_form_of_import_and_export() {
    let scan = scan_project(
        r#"--- a.ts
        import A, { b as c, type D } from "a";
        import * as all from "b";
        import type { T } from "c";
        import "d";
        import e = require("e");
        export * from "f";
        export * as g from "g";
        export { h as i, default as j } from "h";
        export const { k, l: [m] } = require("k"), n = () => import(`n`);
        export type O = import("o").O;
        export enum P {}
        export default class Q {}
        // import "comment";
        const text = 'import "string"', cast = <T>text;
        --- b.js
        function run() {}
        module.exports = { run };
        exports.extra = 1;"#,
    );
    assert_eq!(
        format_entries(&scan["dependencies"], &["to", "specifiers", "kind"]),
        [
            "a [A,b,D]",
            "b [* as all]",
            "c [T] type",
            "d []",
            "e [e]",
            "f [*] reexport",
            "g [* as g] reexport",
            "h [h,default] reexport",
            "k [] require",
            "n [] dynamic",
            "o [] type",
        ]
    );
    assert_eq!(
        format_entries(&scan["files"], &["exports"]),
        ["[g,i,j,k,m,n,O,P,default,Q]", "[run,extra]"]
    );
    assert_eq!(
        scan["files"][0]["imports"][0],
        json!({ "source": "a", "specifiers": ["A", "b", "D"], "isDefault": true })
    );
}

#[test]
fn extracts_components_with_props_and_hooks() {
    let scan = scan_project(
        r#"--- a.tsx
        interface Base { id: string; secret: string }
        type Props = Omit<Base, "secret"> & { title?: string };
        export const Typed: React.FC<Props> = () => <p />;
        export const Generic = <T,>({ items, ...rest }: { items: T[]; gap: 1 }) => { useState(); return <></>; };
        export const Forwarded = memo(React.forwardRef<HTMLElement, Base>((props, ref) => <i ref={ref} />));
        export class Old extends React.Component<Props> { render() { return this.props.children; } }
        function Inner(props) { React.useEffect(); return <b>{props.label}</b>; }
        Inner.propTypes = { size: PropTypes.number };
        export default observer(Inner);
        const Private = () => null;
        export const ITEMS = [1].map(() => <li />), render = () => <p />, Config = { icon: <i /> };
        export const Lazy = lazy(() => import("x"));
        export function GET() { return new ImageResponse(<p />); }
        export function useCart() { return useContext(useKey()); }
        --- flow.js
        export function Flow({ a }: { a: number }) { return <p />; }"#,
    );
    assert_eq!(
        format_entries(
            &scan["components"],
            &["name", "props", "isExported", "hasJSX", "hookCalls"]
        ),
        [
            "Typed [id,title] true true []",
            "Generic [items,gap] true true [useState]",
            "Forwarded [id,secret] true true []",
            "Old [id,title,children] true false []",
            "Inner [label,size] true true [useEffect]",
            "Private [] false false []",
            "Flow [a] true true []",
        ]
    );
    assert_eq!(
        format_entries(&scan["hooks"], &["name", "isCustom", "dependencies"]),
        ["useCart true [useContext,useKey]"]
    );
}

#[test]
fn edges_resolve_through_configs_and_workspaces() {
    let scan = scan_project(
        r##"--- package.json
        { "workspaces": ["*"] }
        --- config/package.json
        { "name": "@acme/config" }
        --- config/base.json
        { /* comment */ "compilerOptions": { "paths": { "@/*": ["${configDir}/missing/*", "${configDir}/src/*"], }, }, }
        --- ui/package.json
        { "name": "@acme/ui", "exports": { ".": { "import": "./dist/index.mjs" }, "./icons/*": "./src/icons/*.tsx" } }
        --- ui/src/index.ts
        --- ui/src/icons/x.tsx
        --- web/package.json
        { "imports": { "#db": "./src/lib/index.ts" } }
        --- web/tsconfig.json
        { "references": [{ "path": "./tsconfig.app.json" }] }
        --- web/tsconfig.app.json
        { "extends": ["./tsconfig.app.json", "@acme/config/base.json"], "compilerOptions": { "baseUrl": "src" } }
        --- web/src/lib/index.ts
        --- web/src/a.css
        --- web/src/both.js
        --- web/src/both.ts
        --- web/src/types.d.ts
        --- web/src/a.ts
        import "./both.js"; import "./a.css?inline"; import "./types"; import "@/lib"; import "lib"; import "#db";
        import "@acme/ui"; import "@acme/ui/icons/x"; import "react"; import "./gone"; import "../../../outside";"##,
    );
    assert_eq!(
        format_entries(&scan["dependencies"], &["resolved"]),
        [
            "web/src/both.ts",
            "web/src/a.css",
            "web/src/types.d.ts",
            "web/src/lib/index.ts",
            "web/src/lib/index.ts",
            "web/src/lib/index.ts",
            "ui/src/index.ts",
            "ui/src/icons/x.tsx",
            "",
            "",
            "",
        ]
    );
}

#[test]
fn a_syntax_error_drops_only_the_invalid_statement() {
    let scan = scan_project(
        "--- a.tsx\nimport a from 'a';\nexport function Broken() { return <p>; \nexport const Fine = () => <p />;\n",
    );
    assert_eq!(format_entries(&scan["files"], &["partial", "exports", "lines"]), ["true [Fine] 3"]);
    assert_eq!(format_entries(&scan["dependencies"], &["to"]), ["a"]);
}

#[test]
fn a_bom_and_crlf_do_not_affect_the_facts() {
    let clean = "export const A = () => <a href={`/x\n`} title='é'>\n  Go\n  on</a>;\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(
        extract_facts(saved.as_bytes(), Dialect::Tsx),
        extract_facts(clean.as_bytes(), Dialect::Tsx)
    );
}

const FRAGMENTS: [&str; 20] = [
    "import { a } from './b';",
    "export * from './a';",
    "export * from './b';",
    "export { a as b };",
    "export default a;",
    "export const a = b;",
    "export const b = memo(a);",
    "const routes = [{ path: a.b, element: <A />, children: routes }];",
    "const A = () => <form><label htmlFor='é'>{t('')}</label><input id='é' /></form>;",
    "type P = P & Omit<P, P>;",
    "const B = (p: P) => <Route path='*' element={<B />} />;",
    "fetch(`${a}`, { method: b });",
    "'\"\\u0001\\\\'",
    "const c = createRoute({ getParentRoute: () => c, path: '/' });",
    "import 'router';",
    "{",
    "`",
    "<",
    "\n",
    "é",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_source_produces_valid_json(files in prop::array::uniform2(prop::collection::vec(prop::sample::select(&FRAGMENTS[..]), 0..12))) {
        let scan = scan_project(&format!("--- a.tsx\n{}\n--- b.tsx\n{}", files[0].join("\n"), files[1].join("\n")));
        prop_assert_eq!(&scan["stats"]["totalFiles"], 2);
    }
}
