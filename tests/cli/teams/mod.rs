//! `--affected`, shards, the report, the shared cache and the MCP server.

mod affected;
mod flakes;
mod init_integrations;
mod live;
mod mcp;
mod ordering;
mod reports;
mod secrets;
mod shared_cache;

use serde_json::Value;

use crate::support::Project;
use crate::support::loopback::{Response, Server};

const PASSWORD: &str = "tr0ub4dor-and-3";

/// Starts a site whose pages are identical. Saving on `/orders` returns HTTP 500.
fn start_site() -> Server {
    const PAGE: &str = "<h1>Shop</h1><a href=/old>Old</a><a href=/orders>Orders</a><input type=password aria-label=Secret>
<button data-testid=save onclick=\"console.warn('saving'); fetch('/api' + location.pathname, { method: 'POST' }).then((it) => { if (it.ok) this.after('Saved') })\">Save</button>
<script>if (location.pathname === '/old') history.replaceState(null, '', '/');
document.querySelector('a').onclick = (event) => { event.preventDefault(); history.pushState(null, '', '/about') }</script>";
    Server::start(|request| match request.target.as_str() {
        "/api/orders" => Response::new(500, r#"{"error":"no stock"}"#)
            .with_header("content-type: application/json"),
        _ => Response::new(200, PAGE).with_header("content-type: text/html"),
    })
}

/// Adds the sources of a Next.js app with `pages` to `project`.
fn with_pages(project: Project, pages: &[&str]) -> Project {
    project.write("package.json", r#"{ "dependencies": { "next": "16" } }"#);
    for page in pages {
        project.write(
            &format!("src/app/{page}/page.tsx"),
            format!("export default function Page() {{ return <h1>{page} 1</h1>; }}"),
        );
    }
    project
}

/// Returns the string `field` of each entry of `list`.
fn collect_field<'v>(list: &'v Value, field: &str) -> Vec<&'v str> {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is not an array"))
        .iter()
        .map(|entry| entry[field].as_str().unwrap())
        .collect()
}
