use super::*;
use crate::Dom;

/// The first candidate that is unique in `html`, for the element with a `target` attribute.
fn generate_locator(html: &str, options: &LocatorOptions, existing: &[LocatorCall]) -> String {
    let dom = Dom::from_test_html(html);
    let element = dom.elements().find(|it| it.attribute("target").is_some()).unwrap();
    let mut candidates = list_candidates(element, options);
    sort_by_style(&mut candidates, existing);
    candidates
        .iter()
        .find(|it| it.is_proven_unique(element))
        .map(Candidate::to_source)
        .unwrap_or_default()
}

fn format_table(rows: &[(&str, &str)]) -> String {
    let rows = rows.iter().map(|(key, cell)| format!("<tr><td>{key}</td>{cell}</tr>"));
    format!("<table>{}</table>", rows.collect::<String>())
}

#[test]
fn the_first_unique_candidate_is_the_most_stable() {
    let (edit, target) =
        ("<td><button>Edit</button></td>", "<td><button target>Edit</button></td>");
    for (html, expected) in [
        (
            r#"<button target id="save" data-testid="save">Save</button>"#,
            "getByRole('button', { name: 'Save' })",
        ),
        (
            "<button target>Save</button><button>Save as</button>",
            "getByRole('button', { name: 'Save', exact: true })",
        ),
        ("<button target>保存</button>", "getByRole('button', { name: '保存' })"),
        ("<button target>It's</button>", r"getByRole('button', { name: 'It\'s' })"),
        ("<button target>\u{f0c7} Save</button>", "getByRole('button', { name: 'Save' })"),
        ("<button target id=\"save\">\u{f0c7}</button>", "locator('#save')"),
        ("<button target>Basket (3)</button>", "getByRole('button', { name: 'Basket' })"),
        ("<button target>Inbox <span>12</span></button>", "getByRole('button', { name: 'Inbox' })"),
        ("<label>Name * <input target/></label>", "getByRole('textbox', { name: 'Name' })"),
        (r#"<label>PIN <input target type="password"/></label>"#, "getByLabel('PIN')"),
        (r#"<input target type="password" placeholder="PIN"/>"#, "getByPlaceholder('PIN')"),
        (r#"<button target data-testid="sync">Synced 10:42</button>"#, "getByTestId('sync')"),
        (r#"<div target data-testid="row-1712345678901">Finish</div>"#, "getByText('Finish')"),
        (
            r#"<input target id="mui-18" name="floor"/><input/>"#,
            r#"locator('input[name="floor"]')"#,
        ),
        (
            r#"<p><span>Floor</span><input target id="_r_2n_"/></p><p><input/></p>"#,
            "getByText('Floor', { exact: true }).locator('..').getByRole('textbox')",
        ),
        (
            r#"<button target aria-label="January 2, 2027" aria-current="date">2</button>"#,
            r#"locator('[aria-current="date"]')"#,
        ),
        (
            r#"<button>Delete</button><div role="dialog"><button target id="yes">Delete</button></div>"#,
            "getByRole('dialog').getByRole('button', { name: 'Delete' })",
        ),
        (
            r#"<nav aria-label="Top"><a target href="/a">Home</a></nav><nav><a href="/a">Home</a></nav>"#,
            "getByRole('navigation', { name: 'Top' }).getByRole('link', { name: 'Home' })",
        ),
        (
            &format_table(&[("Emma", target), ("Noah", edit)]),
            "getByRole('row').filter({ hasText: 'Emma' }).getByRole('button', { name: 'Edit' })",
        ),
        (
            &format_table(&[("Ann", target), ("Anna", edit)]),
            "getByRole('row').filter({ has: page.getByText('Ann', { exact: true }) }).getByRole('button', { name: 'Edit' })",
        ),
        (
            "<ul><li target><b>Milk</b></li><li>Tea</li></ul>",
            "getByRole('listitem').filter({ hasText: 'Milk' })",
        ),
        (r#"<button target title="Delete"><i class="fa"></i></button>"#, "getByTitle('Delete')"),
        (r#"<i target class="css-1x2y3z close"></i>"#, "locator('.close')"),
        (
            "<button target>May 4</button><button>May 5</button>",
            "getByRole('button', { name: 'May 4' })",
        ),
    ] {
        assert_eq!(generate_locator(html, &LocatorOptions::default(), &[]), expected, "{html}");
    }
}

#[test]
fn options_change_the_ranking() {
    let default = LocatorOptions::default();
    let without_text = LocatorOptions { excludes_own_text: true, ..default };
    for (options, html, expected) in [
        (without_text, r#"<p target role="status">Saved</p>"#, "getByRole('status')"),
        (without_text, "<h1 target>Orders</h1>", "getByRole('heading', { level: 1 })"),
        (
            without_text,
            "<dl><dt>Total</dt><dd target>5</dd></dl>",
            r#"locator('dt:text-is("Total") + dd')"#,
        ),
        (
            without_text,
            &format_table(&[("Emma", "<td target>Paid</td>"), ("Noah", "<td>Due</td>")]),
            "getByRole('row').filter({ hasText: 'Emma' }).getByRole('cell').nth(1)",
        ),
        (
            LocatorOptions { prefers_exact: true, ..default },
            "<button target>Save</button>",
            "getByRole('button', { name: 'Save', exact: true })",
        ),
        (
            LocatorOptions { prefers_row: true, ..default },
            &format_table(&[("Emma", "<td><button target>Edit</button></td>")]),
            "getByRole('row').filter({ hasText: 'Emma' }).getByRole('button', { name: 'Edit' })",
        ),
        (
            LocatorOptions { known_texts: &["Budget 2027".into()], ..default },
            r#"<a target href="/a">Budget 2027</a>"#,
            "getByRole('link', { name: 'Budget 2027' })",
        ),
    ] {
        assert_eq!(generate_locator(html, &options, &[]), expected, "{html}");
    }
}

#[test]
fn the_style_of_an_existing_locator_ranks_first() {
    let html =
        r#"<label>Email <input target id="email" data-testid="email" placeholder="you@"/></label>"#;
    for (method, argument, expected) in [
        ("getByTestId", "mail", "getByTestId('email')"),
        ("getByLabel", "Mail", "getByLabel('Email')"),
        ("getByPlaceholder", "me@", "getByPlaceholder('you@')"),
        ("locator", "#mail", "locator('#email')"),
        ("locator", "form > .mail", "getByRole('textbox', { name: 'Email' })"),
    ] {
        let existing = [LocatorCall::new(method, argument)];
        assert_eq!(generate_locator(html, &LocatorOptions::default(), &existing), expected);
    }
}
