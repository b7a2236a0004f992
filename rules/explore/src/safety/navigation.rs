//! Decides from a page's structure which links and buttons a read-only crawl may use.
//!
//! A word list can show that a control is an action, but not that it is none. So a link is followed only if its
//! position shows navigation, if it names a view, or if it is in a known language and applies to no record.

use std::collections::{BTreeSet, HashMap};

use e2e_core::text::split_words;
use e2e_core::vocabulary::{Category, Language};
use e2e_page::Element;
use url::Url;

use super::{Effect, classify_control, language, url_effect};
use crate::address::{self, Routes};
use crate::view::{self, PageSnapshot};
use crate::{contains_any_word, pattern};

/// How many ancestors of a link may be its menu: `ul > li > span > a`.
const MENU_DEPTH: usize = 3;
/// A list with this many items, each only a link, is a menu or an index.
const MIN_INDEX_LINKS: usize = 4;
/// Links to one route with this many different labels are the titles of records.
const MIN_TITLE_COUNT: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    Navigation,
    /// Its words, URL or markup indicate a write.
    Action,
    /// It applies to a record, and nothing shows that it only reads.
    PossibleAction,
    /// Its label is in an unknown language, and its position does not show navigation.
    UnknownLanguage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ButtonKind {
    Navigation,
    /// It may be pressed while requests for actions on a record are blocked.
    PossibleAction,
    UnknownLanguage,
}

/// An element that contains several links and no other words.
struct LinkGroup {
    /// The same on each page that has this group.
    key: String,
    links_to_current_page: bool,
    is_index: bool,
}

pub struct PageStructure<'v> {
    view: &'v PageSnapshot,
    routes: &'v Routes,
    language: Option<&'static Language>,
    /// By the element number of each link in a group.
    group_indexes: HashMap<usize, usize>,
    groups: Vec<LinkGroup>,
    /// By group index: whether an earlier page had the group too.
    is_repeated_group: Vec<bool>,
    addresses_by_command: HashMap<String, BTreeSet<String>>,
    commands_by_route: HashMap<String, BTreeSet<String>>,
}

impl<'v> PageStructure<'v> {
    /// `earlier_keys` contains the [`list_menu_keys`](Self::list_menu_keys) of earlier pages.
    pub fn new(
        view: &'v PageSnapshot,
        routes: &'v Routes,
        previous_keys: &BTreeSet<String>,
    ) -> Self {
        let mut structure = Self {
            view,
            routes,
            language: language::detect_language(view),
            group_indexes: HashMap::new(),
            groups: Vec::new(),
            is_repeated_group: Vec::new(),
            addresses_by_command: HashMap::new(),
            commands_by_route: HashMap::new(),
        };
        let mut group_by_container: HashMap<usize, Option<usize>> = HashMap::new();
        for (link, url) in
            view.dom.elements().filter_map(|link| Some((link, view::get_href(link)?)))
        {
            let command = get_command(link);
            let addresses = structure.addresses_by_command.entry(command.clone()).or_default();
            addresses.insert(address::to_relative(&url));
            structure
                .commands_by_route
                .entry(routes.normalize_url(&url))
                .or_default()
                .insert(command);
            let index = link.ancestors().skip(1).take(MENU_DEPTH).find_map(|container| {
                *group_by_container.entry(view::get_element_number(container)).or_insert_with(
                    || {
                        structure.groups.push(LinkGroup::from_container(view, container)?);
                        Some(structure.groups.len() - 1)
                    },
                )
            });
            structure
                .group_indexes
                .extend(index.map(|index| (view::get_element_number(link), index)));
        }
        structure.is_repeated_group =
            structure.groups.iter().map(|group| previous_keys.contains(&group.key)).collect();
        structure
    }

    pub fn list_menu_keys(&self) -> impl Iterator<Item = String> {
        self.groups.iter().map(|group| group.key.clone())
    }

    pub fn classify_link(&self, link: Element, url: &Url) -> LinkKind {
        let is_repeated = self
            .addresses_by_command
            .get(&get_command(link))
            .is_some_and(|addresses| addresses.len() > 1);
        let has_id = !url_effect::list_ids(url).is_empty();
        let is_row_action = is_repeated && (has_id || view::find_row(link).is_some());
        let is_navigation = !is_row_action
            && (self.is_list_control(link, url)
                || (!is_styled_as_button(link)
                    && (self.is_in_menu(link, url) || self.is_title(link, url))));
        // "Add" alone adds the record to something. "Add comment" opens a form.
        let adds_record = has_id && view::get_label(link).eq_ignore_ascii_case("add");
        // In `/calendar/2030/1`, the numbers are a date and no record's id.
        let ends_with_date =
            pattern!(r"^\D*/(19|20)\d\d([/-]\d\d?){1,2}/?$").is_match(&address::to_relative(url));
        match () {
            _ if classify_control(link, is_navigation) != Effect::None => LinkKind::Action,
            _ if is_navigation => LinkKind::Navigation,
            _ if adds_record => LinkKind::PossibleAction,
            _ if self.has_view_label(link) || url_effect::is_view_url(url) => LinkKind::Navigation,
            _ if !self.is_known_language(link) => LinkKind::UnknownLanguage,
            _ if is_row_action => LinkKind::PossibleAction,
            _ if url_effect::is_record_action(url) && !ends_with_date => LinkKind::PossibleAction,
            _ => LinkKind::Navigation,
        }
    }

    /// For a control that is no link. It does not check the control's words for an action.
    pub fn classify_button(&self, control: Element) -> ButtonKind {
        let is_title = || {
            control.role() != Some("button")
                && view::find_row(control).is_some_and(|row| contains_first_text(control, row))
        };
        let is_in_navigation = || {
            let is_landmark = |ancestor: Element| ancestor.role() == Some("navigation");
            control.ancestors().find(|ancestor| is_landmark(*ancestor)).is_some_and(|landmark| {
                view::find_row(landmark).is_none() && !is_in_action_menu(control)
            })
        };
        match () {
            _ if control.is_declared_expander() || self.has_view_label(control) => {
                ButtonKind::Navigation
            }
            _ if is_title() || is_in_navigation() => ButtonKind::Navigation,
            _ if self.is_known_language(control) => ButtonKind::PossibleAction,
            _ => ButtonKind::UnknownLanguage,
        }
    }

    fn is_known_language(&self, control: Element) -> bool {
        let is_marked_foreign = || {
            let body = control.ancestors().find(|ancestor| ancestor.tag() == "body");
            language::get_declared_code(control) != body.and_then(language::get_declared_code)
        };
        self.language.is_some_and(|language| language.can_spell(&view::get_label(control)))
            && !is_marked_foreign()
    }

    fn has_view_label(&self, control: Element) -> bool {
        let label = view::get_label(control);
        match self.language.filter(|_| self.is_known_language(control)) {
            Some(language) if language.code == "en" => Category::Read.matches_start(&label),
            // The verb may come last.
            Some(_) => Category::Read.occurs_in(&label),
            None => split_words(&label).len() == 1 && Category::Read.matches_start(&label),
        }
    }

    /// Whether `url` is an action on the record that this page shows.
    fn is_current_record_action(&self, url: &Url) -> bool {
        let current_ids = url_effect::list_ids(&self.view.url);
        url_effect::is_record_action(url)
            && url_effect::list_ids(url).iter().any(|id| current_ids.contains(id))
    }

    /// Pagination, sorting or filtering.
    fn is_list_control(&self, link: Element, url: &Url) -> bool {
        let current_query = address::parse_query(&self.view.url);
        let mut new_parameters =
            address::parse_query(url).into_iter().filter(|pair| !current_query.contains(pair));
        let is_same_page = url.path() == self.view.url.path()
            && self.routes.normalize_url(url) == self.routes.normalize_url(&self.view.url);
        link.attribute("rel").is_some_and(|rel| contains_any_word(rel, "next prev"))
            || (is_same_page
                && (link.ancestors().any(|ancestor| ancestor.tag() == "thead")
                    || view::get_label(link).parse::<u32>().is_ok()
                    || new_parameters.all(|(name, _)| url_effect::is_read_parameter(&name))))
    }

    fn is_in_menu(&self, link: Element, url: &Url) -> bool {
        let index = self.group_indexes.get(&view::get_element_number(link)).copied();
        let group = index.map(|index| &self.groups[index]);
        let is_breadcrumb = url.query().is_none()
            && address::to_relative(&self.view.url).starts_with(&address::to_relative(url));
        let is_menu = || {
            link.ancestors().any(is_menu_container)
                || (!is_in_action_menu(link)
                    && (group.is_some_and(|group| group.is_index)
                        || index.is_some_and(|index| self.is_repeated_group[index])))
        };
        // A record's tabs and its actions have the same kind of URL, but only tabs include the current page.
        is_breadcrumb
            || group.is_some_and(|group| group.links_to_current_page)
            || (!self.is_current_record_action(url) && is_menu())
    }

    fn is_title(&self, link: Element, url: &Url) -> bool {
        let title_count =
            self.commands_by_route.get(&self.routes.normalize_url(url)).map_or(0, BTreeSet::len);
        let has_ids = !url_effect::list_ids(url).is_empty();
        let is_heading = |element: Element| element.heading_level().is_some();
        let starts_row = |row: Element| {
            contains_first_text(link, row)
                && ((has_ids && title_count > 1)
                    || row.texts().any(|(owner, _)| !owner.ancestors().any(view::is_clickable))
                    || (link.texts().count() > 1 && !url_effect::is_record_action(url)))
        };
        let has_sibling_link = || {
            let siblings = link.ancestors().nth(1).into_iter().flat_map(Element::children);
            siblings.filter_map(view::get_href).any(|other| other != *url)
        };
        let is_named_by_id = || {
            let last_segment = url.path().trim_end_matches('/').rsplit('/').next();
            let words = split_words(&view::get_label(link));
            last_segment.is_some_and(address::is_id)
                && words.iter().any(|word| Some(word.as_str()) == last_segment)
                && (words.len() == 1 || self.is_known_language(link))
        };
        !self.is_current_record_action(url)
            && (link.ancestors().take(MENU_DEPTH).any(is_heading)
                || link.descendants().any(is_heading)
                || view::find_row(link).is_some_and(starts_row)
                || (has_ids && title_count >= MIN_TITLE_COUNT && !has_sibling_link())
                || is_named_by_id())
    }
}

impl LinkGroup {
    fn from_container(view: &PageSnapshot, container: Element) -> Option<Self> {
        let has_prose = container.texts().any(|(owner, text)| {
            text.contains(char::is_alphabetic) && !owner.ancestors().any(view::is_clickable)
        });
        if has_prose || container.tag() == "body" {
            return None;
        }
        let links = container.descendants().filter_map(|link| Some((link, view::get_href(link)?)));
        let links = Vec::from_iter(links);
        let addresses = BTreeSet::from_iter(links.iter().map(|(_, url)| address::to_relative(url)));
        let is_current = |link: Element| {
            link.attribute("aria-current").is_some_and(|current| current != "false")
        };
        (addresses.len() > 1).then(|| Self {
            links_to_current_page: addresses.contains(&address::to_relative(&view.url))
                || links.iter().any(|(link, _)| is_current(*link)),
            is_index: container.role() == Some("list") && addresses.len() >= MIN_INDEX_LINKS,
            key: format!("links {}", Vec::from_iter(addresses).join(" ")),
        })
    }
}

fn contains_first_text(element: Element, row: Element) -> bool {
    let is_visible = |(owner, _): &(Element, &str)| {
        !view::is_visible(row)
            || (view::is_visible(*owner) && !view::has_annotation(*owner, "tiny"))
    };
    row.texts().find(is_visible).is_some_and(|(owner, _)| element.contains(owner))
}

/// The label without the name of its row's record, so that "Ship Emma" and "Ship Ulysses" are equal.
fn get_command(link: Element) -> String {
    let row = view::find_row(link).filter(|row| !contains_first_text(link, *row));
    let label = view::get_label(link);
    let name =
        row.and_then(|row| row.texts().next()).map(|(_, text)| view::normalize_whitespace(text));
    match name {
        Some(name) if name != label => view::normalize_whitespace(&label.replace(&name, "")),
        _ => label,
    }
}

fn is_styled_as_button(link: Element) -> bool {
    let mut classes = link.attribute("class").unwrap_or_default().split_whitespace();
    let is_in_navigation = link.ancestors().any(|ancestor| ancestor.role() == Some("navigation"));
    !is_in_navigation
        && (link.role() == Some("button") || classes.any(|name| matches!(name, "btn" | "button")))
}

fn is_in_action_menu(control: Element) -> bool {
    control.ancestors().take(MENU_DEPTH + 1).any(|ancestor| {
        matches!(ancestor.role(), Some("menu" | "toolbar"))
            || view::has_class(ancestor, "actions dropdown toolbar")
    })
}

/// A navigation landmark, or the id or class that older markup uses for one.
fn is_menu_container(element: Element) -> bool {
    let menu_name = pattern!(concat!(
        "(?i)^((main|top|site|side|primary|sub)[-_]?)?",
        "(nav|navbar|navigation|menu|menubar|sidebar|topbar|header|footer|tabs|breadcrumbs?|pagination|paginator|pager)$"
    ));
    let names = ["id", "class"].into_iter().filter_map(|name| element.attribute(name));
    let is_landmark = matches!(
        element.role(),
        Some(
            "navigation"
                | "banner"
                | "contentinfo"
                | "complementary"
                | "menubar"
                | "tablist"
                | "tree"
        )
    );
    is_landmark
        || (!matches!(element.tag(), "html" | "body")
            && names.flat_map(str::split_whitespace).any(|name| menu_name.is_match(name)))
}

#[cfg(test)]
mod tests {
    use super::LinkKind::{Action, Navigation, PossibleAction, UnknownLanguage};
    use super::*;
    use crate::test_page::parse_page;

    /// Classifies the link that has the `data-target` attribute.
    fn classify_target(view: &PageSnapshot, previous_keys: &BTreeSet<String>) -> LinkKind {
        let link =
            view.dom.elements().find(|link| link.attribute("data-target").is_some()).unwrap();
        PageStructure::new(view, &Routes::default(), previous_keys)
            .classify_link(link, &view::get_href(link).unwrap())
    }

    fn render_link(label: &str, href: &str) -> String {
        format!(r#"<a data-target="" href="{href}">{label}</a>"#)
    }

    #[test]
    fn a_link_in_plain_content_is_classified_by_its_label_and_url() {
        for (language, label, href, expected) in [
            ("en", "Pricing", "/pricing", Navigation),
            ("en", "Archive", "/archive", Navigation),
            ("en", "Reset password", "/password/reset", Navigation),
            ("en", "Order 1001", "/order/1001", Navigation),
            ("en", "Calendar", "/calendar/2030/1", Navigation),
            ("en", "Members", "/teams/3/members", Navigation),
            ("en", "Add comment", "/posts/3/comment", Navigation),
            ("en", "Cancel subscription", "/billing/x", Action),
            ("en", "Empty trash", "/x", Action),
            ("en", "Archive project", "/x", Action),
            ("en", "Click here to cancel your subscription today", "/x", Action),
            ("en", "Partners", "/x?csrf=abc", Action),
            ("en", "Escalate", "/tickets/3/escalate", PossibleAction),
            ("en", "Shipped", "/orders/3?status=shipped", PossibleAction),
            ("en", "Add", "/shop/3/add", PossibleAction),
            ("en", "გაუქმება", "/x", UnknownLanguage),
            ("de", "Preise", "/preise", Navigation),
            ("de", "Bestellung anzeigen", "/bestellung/3", Navigation),
            ("de", "Stornieren", "/x", Action),
            ("es", "Detalles del pedido", "/pedido/3", Navigation),
            ("ja", "会社概要", "/company", Navigation),
            ("ja", "削除する", "/x", Action),
            ("zh", "删除订单", "/x", Action),
            ("et", "Tühista", "/x", UnknownLanguage),
            ("et", "Muuda", "/tellimused/3/edit", Navigation),
        ] {
            let view = parse_page("/", language, &format!("<p>{}</p>", render_link(label, href)));
            assert_eq!(classify_target(&view, &BTreeSet::new()), expected, "{label} {href}");
        }
    }

    #[test]
    fn structure_decides_in_an_unknown_language() {
        let table = |cells: &str| {
            let other = cells.replace(" data-target=\"\"", "").replace('1', "2");
            format!("<table><tr>{cells}</tr><tr>{}</tr></table>", other.replace("Emma", "Karl"))
        };
        let (link, action) = (render_link("Tooted", "/tooted"), render_link("Saada", "/t/1/saada"));
        for (path, html, expected) in [
            ("/", format!("<nav>{link}</nav>"), Navigation),
            ("/", format!(r#"<div class="main-menu">{link}</div>"#), Navigation),
            ("/", format!(r#"<div><a href="/">Avaleht</a> | {link}</div>"#), Navigation),
            ("/", format!(r#"<div><a href="/abi">Abi</a> {link}</div>"#), UnknownLanguage),
            ("/", format!("<h2>{link}</h2>"), Navigation),
            ("/tooted/3", format!("<p>{link}</p>"), Navigation),
            ("/t", render_link("2", "/t?leht=2"), Navigation),
            (
                "/t",
                table(&format!("<td>{}</td><td>Uus</td>", render_link("Emma", "/t/1"))),
                Navigation,
            ),
            ("/t", table(&format!("<td>Emma</td><td>{action}</td>")), UnknownLanguage),
            ("/t", table(&format!("<td>{action}</td><td>Emma</td>")), UnknownLanguage),
            ("/t", table(&format!("<td>Emma</td><td><nav>{action}</nav></td>")), UnknownLanguage),
            (
                "/t",
                table(&format!("<td>Emma</td><td>{}</td>", render_link("Saada Emma", "/s/1"))),
                UnknownLanguage,
            ),
            ("/t/1", format!("<nav>{action}</nav>"), UnknownLanguage),
            (
                "/t/1",
                format!(
                    r#"<nav><a href="/t/1">Üld</a>{}</nav>"#,
                    render_link("Ajalugu", "/t/1/ajalugu")
                ),
                Navigation,
            ),
            ("/", format!("<nav>{}</nav>", render_link("Tooted", "/x?_token=abc")), Action),
        ] {
            let view = parse_page(path, "et", &html);
            assert_eq!(classify_target(&view, &BTreeSet::new()), expected, "{path} {html}");
        }
    }

    #[test]
    fn a_group_of_links_is_a_menu_on_the_second_page_that_has_it() {
        let html =
            format!(r#"<div><a href="/abi">Abi</a> {}</div>"#, render_link("Tooted", "/tooted"));
        let (first, second) = (parse_page("/a", "et", &html), parse_page("/b", "et", &html));
        let routes = Routes::default();
        let keys = PageStructure::new(&first, &routes, &BTreeSet::new()).list_menu_keys().collect();
        assert_eq!(classify_target(&second, &keys), Navigation);
    }

    #[test]
    fn the_text_overrides_a_wrong_or_missing_language_attribute() {
        for (language, text, expected) in [
            ("en", "Siin on kõik teie tellimused ja nende arved", UnknownLanguage),
            ("", "Siin on kõik teie tellimused ja nende arved", UnknownLanguage),
            ("", "These are all of your orders and invoices", Navigation),
            ("en", "Hier finden Sie alle Bestellungen und die Rechnungen", Navigation),
        ] {
            let html = format!("<p>{text} {}</p>", render_link("Lisatasu", "/x"));
            let view = parse_page("/", language, &html);
            assert_eq!(classify_target(&view, &BTreeSet::new()), expected, "{language} {text}");
        }
    }
}
