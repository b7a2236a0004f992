//! Test selection for small apps in real git repositories, with one test per listed page.

use std::collections::BTreeSet;

use e2e_analysis::scan::{Dialect, Disk, LinkOutput, Source, extract_facts, link_facts};
use e2e_playwright::report::TestResult;
use e2e_project::Project;
use e2e_project::git::Git;
use e2e_runs::test_coverage::{CoverageTable, TestCoverage, Tree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

struct TestApp {
    project: Project,
    git: Git,
    tests: Vec<TestResult>,
    visits: CoverageTable,
    _directory: tempfile::TempDir,
}

impl Disk for TestApp {
    #[expect(clippy::disallowed_methods, reason = "a test has no job")]
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        std::fs::read(self.project.root.join(path)).ok()
    }

    fn is_file(&self, path: &str) -> bool {
        self.project.root.join(path).is_file()
    }
}

impl TestApp {
    /// Each file starts with a line `--- path`. A test is named for its page, and `+` adds a request.
    fn new(files: &str, tests: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let git = Git::new(directory.path());
        git.run_for_text(&["init", "--quiet"]).unwrap();
        let project = Project::open(directory.path(), &Default::default()).unwrap();
        let mut app = Self {
            project,
            git,
            tests: Vec::new(),
            visits: CoverageTable::default(),
            _directory: directory,
        };
        for (path, text) in files.split("--- ").skip(1).map(|file| file.split_once('\n').unwrap()) {
            app.write(path, text);
        }
        app.write("e2e/all.spec.ts", "");
        app.commit_all();
        app.visits.trees.insert(
            String::new(),
            Tree { commit: app.git.resolve_commit("HEAD"), ..Tree::default() },
        );
        for title in tests.split(' ') {
            let mut paths = title.split('+').map(str::to_owned);
            let pages = BTreeSet::from_iter(paths.next());
            let visit = TestCoverage {
                pages,
                requests: paths.map(|path| ("GET".into(), path)).collect(),
                ..TestCoverage::default()
            };
            let test = TestResult {
                file: "e2e/all.spec.ts".into(),
                title: title.into(),
                ..TestResult::default()
            };
            app.visits.tests.insert(test.id(), visit);
            app.tests.push(test);
        }
        app
    }

    fn write(&self, path: &str, text: &str) {
        e2e_core::fs::write(&self.project.root.join(path), text).unwrap();
    }

    fn commit_all(&self) {
        self.git.run_for_text(&["add", "--all"]).unwrap();
        let (tree, parent) =
            (self.git.run_for_text(&["write-tree"]).unwrap(), self.git.resolve_commit("HEAD"));
        let commit = self.git.create_commit(&tree, parent.as_deref(), "Work").unwrap();
        self.git.run_for_text(&["update-ref", "HEAD", &commit]).unwrap();
    }

    fn select_test_titles(&self) -> String {
        let mut files =
            self.git.run_for_paths(&["ls-files", "--cached", "--others", "-z"]).unwrap();
        files.sort();
        let (scripts, others): (Vec<&str>, Vec<&str>) = files
            .iter()
            .map(String::as_str)
            .filter(|path| !path.contains(".spec."))
            .partition(|path| path.contains(".ts"));
        let facts: Vec<_> = scripts
            .iter()
            .map(|path| extract_facts(&self.read(path).unwrap(), Dialect::from_path(path)))
            .collect();
        let sources: Vec<_> =
            scripts.iter().zip(&facts).map(|(path, facts)| Source { path, facts }).collect();
        let scan = [
            LinkOutput::format_header("", "").into_bytes(),
            link_facts(&sources, &others, self).body.concat(),
        ]
        .concat();
        let scan = serde_json::from_slice(&scan).unwrap();
        let selection = e2e_analysis::test_impact::select_tests(
            &self.project,
            &scan,
            &self.visits,
            "HEAD",
            self.tests.clone(),
        )
        .unwrap();
        match selection.unaffected.len() {
            0 => "all".into(),
            _ => Vec::from_iter(selection.selected.iter().map(|(test, _)| test.title.as_str()))
                .join(" "),
        }
    }

    /// Each case is a path, a text in that file, its replacement, and the expected selection.
    #[track_caller]
    fn assert_selections(&self, cases: &[(&str, &str, &str, &str)]) {
        assert_eq!(self.select_test_titles(), "");
        for (path, from, to, expected) in cases {
            let text = String::from_utf8(self.read(path).unwrap()).unwrap();
            assert!(text.contains(from), "{path} does not contain {from}");
            self.write(path, &text.replacen(from, to, 1));
            assert_eq!(self.select_test_titles(), *expected, "{path}: {to}");
            self.write(path, &text);
        }
    }
}

const NEXT: &str = "--- package.json
{ \"dependencies\": { \"next\": \"16\" } }
--- middleware.ts
import { session } from './lib/session'; export default () => session(1);
--- lib/session.ts
export const session = () => 1;
--- lib/prices.ts
export const price = () => 1;
--- ui/index.ts
export * from './card'; export { default as Chart } from './chart';
--- ui/card.tsx
export const Card = () => 1;
--- ui/chart.tsx
export default () => 1;
--- ui/note.tsx
export const Note = () => 1;
--- components/unused.tsx
import { Card } from '../ui'; export const Unused = () => <Card n={1} />;
--- app/layout.tsx
import './all.css'; export default () => 1;
--- app/all.css
p { order: 1 }
--- app/page.tsx
import { Card } from '../ui'; import { Note } from '../ui/note'; export default () => <Card><Note /></Card>;
--- app/shop/layout.tsx
export default () => 1;
--- app/shop/loading.tsx
export default () => 1;
--- app/shop/page.tsx
import { Chart } from '../../ui'; import Intro from './intro.mdx'; export default () => <Chart><Intro /></Chart>;
--- app/shop/intro.mdx
import { Note } from '../../ui/note';
Item 1
--- app/shop/[id]/page.tsx
export default async () => [1, await fetch(`${origin}/api/prices`)];
--- app/shop/@side/page.tsx
export default () => 1;
--- app/about/page.tsx
export default () => 1;
--- app/api/prices/route.ts
import { price } from '../../../lib/prices'; export const GET = () => price();
--- app/api/hook/route.ts
export const POST = () => 1;
--- README.md
1
";

#[test]
fn next_changes_propagate_through_layouts_slots_barrels_markdown_and_handlers() {
    let shop = "/shop /shop/7";
    let cases = [
        ("ui/card.tsx", "/"),
        ("ui/chart.tsx", "/shop"),
        ("ui/note.tsx", "/ /shop"),
        ("app/shop/intro.mdx", "/shop"),
        ("app/shop/layout.tsx", shop),
        ("app/shop/loading.tsx", shop),
        ("app/shop/@side/page.tsx", shop),
        ("lib/prices.ts", "/shop/7 /about+/api/prices"),
        ("app/about/page.tsx", "/about+/api/prices"),
        ("app/api/hook/route.ts", "all"),
        ("app/layout.tsx", "all"),
        ("app/all.css", "all"),
        ("lib/session.ts", "all"),
        ("components/unused.tsx", "all"),
        ("package.json", "all"),
        ("README.md", "all"),
    ];
    let mut app = TestApp::new(NEXT, "/ /shop /shop/7 /about+/api/prices");
    app.assert_selections(&cases.map(|(path, expected)| (path, "1", "2", expected)));
    app.assert_selections(&[
        ("ui/card.tsx", "export", "throw 0; export", "/ /shop"),
        ("ui/card.tsx", "=>", "= >", "all"),
    ]);
    app.project.config.affected.ignore.push("*.md".into());
    app.assert_selections(&[("README.md", "1", "2", "")]);
}

const VITE: &str = "--- package.json
{ \"dependencies\": { \"vite\": \"8\", \"react-router\": \"7\" } }
--- index.html
<script type=\"module\" src=\"/src/main.tsx\"></script>
--- src/main.tsx
import { App } from './App'; render(<App />);
--- src/App.tsx
import { Routes, Route } from 'react-router';
import { Home, Login } from './pages';
import Users from './pages/Users';
import Old from './pages/Old';
const Stats = lazy(() => import('./pages/Stats'));
export const App = () => isLocked() ? <Login /> : <Routes>
  <Route path='/' element={<Home />} /><Route path='/login' element={<Login />} /><Route path='/old' element={<Old />} />
  <Route path='/users/:id' element={<Users />} /><Route path='/stats' element={<Stats />} />
</Routes>;
--- src/pages/index.ts
export { Home } from './Home'; export { Login } from './Login';
--- src/pages/Home.tsx
import { Tile } from '../widgets/Tile'; import { Badge } from '../Badge';
export const Home = () => <Tile n={1}><Badge /></Tile>;
--- src/pages/Login.tsx
export const Login = () => <p>1</p>;
--- src/pages/Old.tsx
export default function Old() { navigate('/'); return 1; }
--- src/pages/Users.tsx
import { columns } from '../columns'; import { Badge } from '@parts/Badge';
const shown = columns(); const title = 'Users';
export default function Users() { return <Badge n={1} onClick={() => navigate('/old')} />; }
--- src/pages/Stats.tsx
const widgets = import.meta.glob('../widgets/*.tsx');
export default function Stats() { return <p>1</p>; }
--- src/widgets/Tile.tsx
export const Tile = () => 1;
--- src/Badge.tsx
export const Badge = () => 1;
--- src/columns.ts
export const columns = () => 1;
";

#[test]
fn in_one_bundle_only_load_time_changes_affect_other_pages() {
    TestApp::new(VITE, "/ /login /users/7 /stats").assert_selections(&[
        ("src/pages/Home.tsx", "1", "2", "/"),
        ("src/pages/Users.tsx", "'Users'", "'People'", "/users/7"),
        (
            "src/pages/Users.tsx",
            "const shown",
            "import { Tile } from '../widgets/Tile'; const shown",
            "/users/7",
        ),
        (
            "src/pages/Users.tsx",
            "const shown",
            "import { Typo } from '../widgets/Tile'; const shown",
            "all",
        ),
        ("src/pages/Users.tsx", "const title", "throw 0; const title", "all"),
        ("src/pages/Home.tsx", "const Home", "const House", "all"),
        ("src/pages/Stats.tsx", "export", "throw 0; export", "/stats"),
        ("src/columns.ts", "1", "2", "all"),
        // It also renders outside its route.
        ("src/pages/Login.tsx", "1", "2", "all"),
        ("src/pages/Old.tsx", "1", "2", "/users/7"),
        ("src/widgets/Tile.tsx", "1", "2", "/ /stats"),
        ("src/Badge.tsx", "1", "2", "/ /users/7"),
        ("src/App.tsx", "/old", "/older", "all"),
    ]);
}

#[test]
fn a_trace_is_stale_after_a_dependency_changes() {
    let mut app = TestApp::new(NEXT, "/ /shop /about /elsewhere");
    app.write("ui/chart.tsx", "export default () => 2;");
    app.commit_all();
    assert_eq!(app.select_test_titles(), "/shop /elsewhere");
    app.visits.tests.remove(&app.tests[0].id());
    assert_eq!(app.select_test_titles(), "/ /shop /elsewhere");
    app.visits.trees.values_mut().for_each(|tree| tree.commit = Some("0".repeat(40)));
    assert_eq!(app.select_test_titles(), "all");
}

#[test]
fn untraced_code_affects_the_selection() {
    let create_app = |files: &str, spec: &str| {
        let mut app = TestApp::new(&format!("{NEXT}{files}"), "/ /about+/api/prices");
        app.write("e2e/own.spec.ts", spec);
        app.commit_all();
        app.visits.trees.values_mut().for_each(|tree| tree.commit = app.git.resolve_commit("HEAD"));
        let visit = app.visits.tests.remove(&app.tests[0].id()).unwrap();
        app.tests[0].file = "e2e/own.spec.ts".into();
        app.visits.tests.insert(app.tests[0].id(), visit);
        app
    };
    let (about, shop) = ("app/about/page.tsx", "app/shop/layout.tsx");
    let (prices, card) = ("lib/prices.ts", "ui/card.tsx");
    for setup_path in ["'./e2e/prepare'", "path.join(__dirname, 'e2e', 'prepare.ts')"] {
        let files = format!(
            "--- playwright.config.ts
export default {{ globalSetup: {setup_path} }};
--- e2e/prepare.ts
export const user = 1; export default async () => (await browser.newPage()).goto(`${{origin}}/about`);"
        );
        let cases = [("e2e/prepare.ts", "all"), (about, "all"), (shop, "all"), (card, "/")];
        create_app(&files, "import { user } from './prepare';")
            .assert_selections(&cases.map(|(path, expected)| (path, "1", "2", expected)));
    }
    create_app(
        "--- e2e/api.ts\nexport const get = (path) => fetch(api + path);",
        "import './api';",
    )
    .assert_selections(&[(prices, "1", "2", "all"), (about, "1", "2", "/about+/api/prices")]);
    let fixture =
        "--- e2e/own.ts\nextend({ user: [() => browser.newPage(), { scope: 'worker' }] });";
    create_app(fixture, "import './own';").assert_selections(&[(shop, "1", "2", "/")]);
    create_app("", "")
        .assert_selections(&[(shop, "1", "2", ""), (prices, "1", "2", "/about+/api/prices")]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(10), ..Default::default() })]
    /// Modules 0 to 2 are pages. Imports may cycle.
    #[test]
    fn every_page_that_imports_a_changed_module_is_selected(edges in prop::collection::btree_set((0usize..9, 3usize..9), 6..14), changed in 0usize..9) {
        let path = |module: usize| if module < 3 { format!("app/p{module}/page.tsx") } else { format!("lib/deep/m{module}.tsx") };
        let source = |module: usize| {
            let imports = edges.iter().filter(|(from, _)| *from == module).map(|(_, to)| format!("import m{to} from '../../{}';", path(*to)));
            format!("--- {}\n{} export default () => 'one';\n", path(module), imports.collect::<String>())
        };
        let app = TestApp::new(&(0..9).map(source).collect::<String>(), "/p0 /p1 /p2");
        app.write(&path(changed), source(changed).replace("'one'", "'two'").split_once('\n').unwrap().1);
        let mut reached = BTreeSet::from([changed]);
        for _ in 0..9 {
            reached.extend(Vec::from_iter(edges.iter().filter(|(_, to)| reached.contains(to)).map(|(from, _)| *from)));
        }
        let (expected, selected) = (Vec::from_iter(reached.range(..3).map(|page| format!("/p{page}"))).join(" "), app.select_test_titles());
        let has_root = reached.range(3..).any(|module| edges.iter().all(|(_, to)| to != module));
        let selects_all = has_root || expected.is_empty() || reached.range(..3).count() == 3;
        prop_assert_eq!(selected, if selects_all { "all".into() } else { expected });
    }
}
