//! Cookie notices and welcome dialogs, which cover a page until they are dismissed.

use e2e_core::vocabulary::Category;
use e2e_page::Element;

use crate::browser::{Policy, Tab};
use crate::flow::CHECK_TIMEOUT_MS;
use crate::site::{Banner, Site};
use crate::view::{self, PageSnapshot};
use crate::{address, locate, pattern};

const MAX_BANNERS: usize = 3;
/// The maximum number of ancestors between a banner's button and its container.
const MAX_ANCESTOR_DEPTH: usize = 7;

/// Finds the banners in `view`, the tab's last snapshot. From then on, the crawl and the tests dismiss them.
pub fn detect_banners(tab: &mut Tab, site: &mut Site, view: &PageSnapshot) -> Option<()> {
    if site.banners.len() == MAX_BANNERS {
        return None;
    }
    let (trigger, button) = find_banner(view)?;
    let (signature, click) =
        (view::get_signature(trigger)?, locate::build_click(tab, button).ok()?);
    let trigger = locate::find_locator(tab, trigger).ok()?.source();
    let after =
        tab.run_operation(&click, CHECK_TIMEOUT_MS).and_then(|()| tab.capture_snapshot()).ok()?;
    if after.signatures.contains(&signature)
        || address::to_relative(&after.url) != address::to_relative(&view.url)
    {
        return None;
    }
    site.banners.push(Banner { trigger, button: click.locator?.source() });
    tab.set_policy(&Policy::read_only(site));
    detect_banners(tab, site, &after)
}

/// A text that only the banner has, and the button that grants the least consent.
fn find_banner(view: &PageSnapshot) -> Option<(Element<'_>, Element<'_>)> {
    let buttons =
        view.visible_elements().filter(|it| view::is_clickable(*it) && view::is_usable(*it));
    let candidates = buttons.filter(|it| view::get_href(*it).is_none()).filter_map(|button| {
        let label = view::get_label(button);
        let rank = [is_rejection, is_dismissal, is_consent]
            .iter()
            .position(|predicate| predicate(&label))?;
        let container = button.ancestors().skip(1).take(MAX_ANCESTOR_DEPTH).find(|ancestor| {
            // In any other dialog, "Decline" and "OK" answer a question.
            is_cookie_notice(*ancestor) || (ancestor.is_dialog() && is_dismissal(&label))
        })?;
        let is_trigger = |it: &Element| {
            view::is_visible(*it)
                && !it.ancestors().any(view::is_clickable)
                && it.own_text().contains(char::is_alphabetic)
        };
        let has_password_field = container.descendants().any(Element::is_password);
        Some((
            rank,
            container.descendants().find(is_trigger).filter(|_| !has_password_field)?,
            button,
        ))
    });
    candidates.min_by_key(|(rank, ..)| *rank).map(|(_, trigger, button)| (trigger, button))
}

fn is_cookie_notice(container: Element) -> bool {
    let is_page = |it: Element| matches!(it.tag(), "body" | "main" | "nav");
    let mut prose =
        container.texts().filter(|(owner, _)| !owner.ancestors().any(view::is_clickable));
    !is_page(container)
        && !container.descendants().any(is_page)
        && prose.any(|(_, text)| pattern!(r"(?i)\bcookies\b").is_match(text))
}

fn is_rejection(label: &str) -> bool {
    Category::RejectCookies.matches_start(label) || Category::EssentialCookies.occurs_in(label)
}

fn is_dismissal(label: &str) -> bool {
    matches!(label, "×" | "✕" | "x" | "X") || Category::DismissBanner.matches_start(label)
}

fn is_consent(label: &str) -> bool {
    // German and Japanese put the verb last.
    Category::AcceptCookies.matches_start(label)
        || Category::AcceptCookies.contains_any(e2e_core::text::split_words(label).last())
}
