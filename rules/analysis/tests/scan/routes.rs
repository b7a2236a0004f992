use crate::{format_entries, link_project, scan_project};

fn scan_routes(project: &str) -> Vec<String> {
    format_entries(
        &scan_project(project)["routes"],
        &["path", "method", "filePath", "layoutFile", "guard"],
    )
}

/// A project whose files each export a component.
fn create_pages(paths: &str) -> String {
    paths
        .split_whitespace()
        .map(|path| format!("--- {path}\nexport default () => <p />;\n"))
        .collect()
}

#[test]
fn next_app_router() {
    let project = create_pages(
        "app/layout.tsx app/page.tsx app/(shop)/layout.tsx app/(shop)/cart/[id]/page.tsx app/docs/[[...all]]/page.jsx
        app/_private/page.tsx app/%5Fshown/page.tsx app/@modal/(.)cart/[id]/page.tsx app/@modal/page.tsx
        app/@side/only/page.tsx app/app/page.tsx app/cart/button.tsx src/app/shadowed/page.tsx",
    ) + "--- app/api/a/route.ts\nexport const GET = wrap(f); export { f as POST }; export const runtime = 1;
        --- app/api/b/route.ts\nexport * from '../a/route'; export const { DELETE } = handlers;";
    assert_eq!(
        scan_routes(&project),
        [
            "/ app/page.tsx app/layout.tsx",
            "/_shown app/%5Fshown/page.tsx app/layout.tsx",
            "/api/a GET app/api/a/route.ts",
            "/api/a POST app/api/a/route.ts",
            "/api/b DELETE app/api/b/route.ts",
            "/api/b GET app/api/b/route.ts",
            "/api/b POST app/api/b/route.ts",
            "/app app/app/page.tsx app/layout.tsx",
            "/cart/[id] app/(shop)/cart/[id]/page.tsx app/(shop)/layout.tsx",
            "/docs/[[...all]] app/docs/[[...all]]/page.jsx app/layout.tsx",
            "/only app/@side/only/page.tsx app/layout.tsx",
        ]
    );
}

#[test]
fn next_pages_router_ignores_the_pages_directory_of_a_vite_app() {
    let project = create_pages(
        "web/src/pages/_app.page.tsx web/src/pages/index.page.tsx web/src/pages/a/[id].page.tsx web/src/pages/a/part.tsx
        web/src/pages/api/hi.page.tsx spa/src/pages/Home.tsx",
    ) + r#"--- web/next.config.mjs
        export default { basePath: "/v2", pageExtensions: ["page.tsx"] };
        --- spa/package.json
        { "devDependencies": { "vite": "8" } }"#;
    assert_eq!(
        scan_routes(&project),
        [
            "/v2 web/src/pages/index.page.tsx web/src/pages/_app.page.tsx",
            "/v2/a/[id] web/src/pages/a/[id].page.tsx web/src/pages/_app.page.tsx",
            "/v2/api/hi handler web/src/pages/api/hi.page.tsx",
        ]
    );
}

#[test]
fn react_router_objects_across_files() {
    let project = create_pages("Shell.tsx Home.tsx Item.tsx Lazy.tsx")
        + r#"--- index.ts
        export { default as Home } from "./Home";
        --- paths.ts
        export const paths = { shop: { root: "/shop" } };
        --- shop.tsx
        const Item = lazy(() => import("./Item"));
        export const shop = [{ path: ":id", element: <Suspense fallback={<Home />}><Item /></Suspense> }];
        --- main.tsx
        import { Home } from "./index"; import Shell from "./Shell"; import { paths } from "./paths"; import { shop } from "./shop";
        const menu = [{ path: "/menu", label: "Menu", children: [{ path: "/menu/a" }] }];
        createBrowserRouter([{ path: "/", element: <RequireAuth><Shell /></RequireAuth>, children: [
          { index: true, Component: Home },
          { path: paths.shop.root, children: [...shop, { path: "/shop/all", lazy: () => import("./Lazy") }] },
        ] }]);"#;
    assert_eq!(
        scan_routes(&project),
        [
            "/ Home.tsx Shell.tsx RequireAuth",
            "/shop/:id Item.tsx Shell.tsx RequireAuth",
            "/shop/all Lazy.tsx Shell.tsx RequireAuth"
        ]
    );
}

#[test]
fn react_router_jsx_with_descendant_routes() {
    let project = create_pages("Shell.tsx Page.tsx")
        + r#"--- Users.tsx
        import Page from "./Page";
        export const Users = () => <Routes><Route index element={<Page />} /><Route path=":id" element={<Page />} /></Routes>;
        --- App.tsx
        import Shell from "./Shell"; import Page from "./Page"; import { Users } from "./Users";
        export const App = () => <Routes>
          <Route element={<Shell />}>{isOn && <Route path="users/*" element={<Users />} />}</Route>
          <PrivateRoute path="/old" component={Page} />
          <Route path="/child"><Page /></Route>
          <Route path="*" element={<Navigate to="/" />} />
        </Routes>;"#;
    assert_eq!(
        scan_routes(&project),
        [
            "/* App.tsx",
            "/child Page.tsx",
            "/old Page.tsx PrivateRoute",
            "/users Page.tsx Users.tsx",
            "/users/:id Page.tsx Users.tsx"
        ]
    );
}

#[test]
fn react_router_config_and_flat_files() {
    let project = create_pages(
        "app/root.tsx app/home.tsx app/auth.tsx app/login.tsx app/routes/a.tsx app/routes/a._index.tsx app/routes/a.$id.tsx
        app/routes/a_.mine.tsx app/routes/_p.tsx app/routes/_p.($lang).b/route.tsx app/routes/_p.($lang).b/part.tsx
        app/routes/files.$.tsx app/routes/team+/_layout.tsx app/routes/team+/index.tsx",
    ) + r#"--- app/routes/sitemap[.]xml.ts
        export const loader = () => 1;
        --- app/routes.ts
        import { index, layout, prefix, route } from "@react-router/dev/routes";
        export default [
          index("home.tsx"),
          ...prefix("in", [layout("./auth.tsx", [route(":step?", "./login.tsx", { id: "x" })])]),
          ...(await flatRoutes()),
        ] satisfies RouteConfig;"#;
    assert_eq!(
        scan_routes(&project),
        [
            "/ app/home.tsx app/root.tsx",
            "/:lang?/b app/routes/_p.($lang).b/route.tsx app/routes/_p.tsx",
            "/a app/routes/a._index.tsx app/routes/a.tsx",
            "/a/:id app/routes/a.$id.tsx app/routes/a.tsx",
            "/a/mine app/routes/a_.mine.tsx app/root.tsx",
            "/files/* app/routes/files.$.tsx app/root.tsx",
            "/in/:step? app/login.tsx app/auth.tsx",
            "/sitemap.xml GET app/routes/sitemap[.]xml.ts app/root.tsx",
            "/team app/routes/team+/index.tsx app/routes/team+/_layout.tsx",
        ]
    );
}

#[test]
fn tanstack_files_and_code() {
    let file = |(path, id): (&str, &str)| {
        format!(
            "--- routes/{path}\nimport '@tanstack/react-router';\nexport const Route = createFileRoute({id})({{ component: C }});\n"
        )
    };
    let files = [
        ("index.tsx", "'/'"),
        ("posts/route.tsx", "'/posts'"),
        ("posts/index.tsx", "'/posts/'"),
        ("posts_.$id.edit.tsx", "'/posts_/$id/edit'"),
        ("_in.tsx", "'/_in'"),
        ("_in/(g)/me.tsx", ""),
        ("[_]x.tsx", "'/_x'"),
        ("-old/a.tsx", "'/a'"),
    ];
    let project = create_pages("routes/__root.tsx")
        + &files.map(file).concat()
        + "--- code.tsx
        import { createRoute } from '@tanstack/react-router';
        const root = createRootRoute(), shop = createRoute({ getParentRoute: () => root, path: 'shop' });
        const item = createRoute({ getParentRoute: () => shop, path: '$item' });";
    assert_eq!(
        scan_routes(&project),
        [
            "/ routes/index.tsx routes/__root.tsx",
            "/_x routes/[_]x.tsx routes/__root.tsx",
            "/me routes/_in/(g)/me.tsx routes/_in.tsx",
            "/posts routes/posts/index.tsx routes/posts/route.tsx",
            "/posts/$id/edit routes/posts_.$id.edit.tsx routes/__root.tsx",
            "/shop code.tsx code.tsx",
            "/shop/$item code.tsx code.tsx",
        ]
    );
}

#[test]
fn a_route_with_several_paths_is_listed_under_its_first_full_one() {
    let project = create_pages("Log.tsx")
        + r#"--- App.tsx
        import Log from './Log';
        export const App = () => <Route path={["log", "/items/:id/log"]} component={Log} />;"#;
    assert_eq!(scan_routes(&project), ["/items/:id/log Log.tsx"]);
}

#[test]
fn route_objects_accept_methods_and_quoted_keys() {
    let project = create_pages("Lazy.tsx Home.tsx")
        + r#"--- main.tsx
        import { createBrowserRouter } from "react-router";
        import Home from "./Home";
        createBrowserRouter([
            { "path": "/lazy", async lazy() { return import("./Lazy"); } },
            { path: "/home", Component() { return <Home />; } },
        ]);"#;
    assert_eq!(scan_routes(&project), ["/home Home.tsx", "/lazy Lazy.tsx"]);
}

#[test]
fn base_path_that_cannot_be_evaluated_gives_a_warning() {
    let framework_routes = "--- app/routes.ts\nimport { index } from '@react-router/dev/routes'; export default [index('home.tsx')];\n";
    for (file, source, other_files) in [
        ("main.tsx", "const router = createBrowserRouter([], { basename: VALUE });", ""),
        ("main.tsx", "const App = () => <BrowserRouter basename={VALUE} />;", ""),
        ("main.tsx", "const router = createRouter({ basepath: VALUE });", ""),
        ("react-router.config.ts", "export default { basename: VALUE };", framework_routes),
        ("next.config.mjs", "export default { basePath: VALUE };", &create_pages("app/page.tsx")),
    ] {
        for (value, warning_count) in
            [("'/shop'", 0), ("import.meta.env.BASE_URL", 1), ("getBase()", 1)]
        {
            let project = format!("{other_files}--- {file}\n{}", source.replace("VALUE", value));
            let warnings = link_project(&project).warnings;
            assert_eq!(warnings.len(), warning_count, "{project}");
            assert!(warnings.iter().all(|warning| warning.starts_with(&format!("{file}: "))));
        }
    }
}
