use super::*;

/// The calls that `code` makes when it imports `Shop` from a module with this source.
fn expand_calls(module: &str, code: &str) -> Expanded<Vec<String>> {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let base = "export default class Base { page; constructor(page) { this.page = page; } async go(to = '/') { await this.page.goto(to); } }";
    for (path, source) in [
        ("shop.ts", module),
        ("index.ts", "export * from './shop';"),
        ("base.js", base),
        ("ids.ts", "export const IDS = { add: 'add' } as const;"),
    ] {
        std::fs::write(root.join(path), source).unwrap();
    }
    let (allocator, resolver) = (Allocator::default(), Resolver::new(&root));
    let mut expander = Expander::new(&allocator, &root, &resolver, "a.spec.ts", "@playwright/test");
    expander.import_name("Shop", "./index")?;
    let effects = expander.expand_effects(code)?;
    Ok(effects.iter().map(|it| format!("{}.{}({})", it.target, it.method, it.arguments)).collect())
}

#[test]
fn common_page_object_styles_expand_to_the_same_calls() {
    let (new, call) = ("await new Shop(page).add('Mug')", "await Shop(page).add('Mug')");
    for (code, module) in [
        (new, "export class Shop { readonly page: Page; readonly button: Locator;
               constructor(page: Page) { this.page = page; this.button = page.getByTestId(\"add\"); }
               async add(name: string) { await this.page.goto(`/shop/${name}`); await this.button.click(); } }"),
        (new, "import Base from './base'; import { IDS } from './ids';
               export class Shop extends Base { #button; constructor(page) { super(page); this.#button = page.getByTestId(IDS.add); }
               async add(name) { await this.go('/shop/' + name); return this.#button.click(); } }"),
        (new, "import Base from './base';
               export class Shop extends Base { static readonly PATH = '/shop';
               async go(name) { await super.go(`${Shop.PATH}/${name}`); }
               async add(name) { await this.go(name); await this.page.getByTestId('add').click(); } }"),
        (new, "import { test } from '@playwright/test';
               class Own { constructor(private page: Page) {} button = () => this.page.getByTestId('add');
               async add(name: string) { await test.step('Add', async () => { const { page } = this;
                 console.log(name); await page.goto(`/shop/${name}`); await this.button().click(); }); } }
               export { Own as Shop };"),
        (call, "export const Shop = (page: Page) => ({ button: page.getByTestId('add'),
                async add(name: string, { root = '/shop' } = {}) { await page.goto(`${root}/${name}`); await this.button.click(); } });"),
    ] {
        let expected = ["page.goto('/shop/Mug')", "page.getByTestId('add').click()"].map(String::from);
        assert_eq!(expand_calls(module, code), Ok(expected.into()), "{module}");
    }
}

#[test]
fn unverifiable_or_recursive_code_is_rejected() {
    for module in [
        "export async function Shop(page) { for (const a of [1]) await page.reload(); }",
        "export async function Shop(page) { try { await page.reload(); } catch {} }",
        "export async function Shop(page) { await (page.url() ? page.reload() : null); }",
        "export async function Shop(page) { page.reload(); }",
        "export async function Shop(page) { await page.reload().catch(() => {}); }",
        "export function Shop(page) { return Shop(page); }",
        "export const Shop = Shop;",
        "export class Shop extends Shop {}",
        "export { Shop } from './index';",
        "export function Shop(page) { const a = {}; a.a = a; return page.goto(a); }",
    ] {
        assert!(expand_calls(module, "await Shop(page)").is_err(), "{module}");
    }
}
