//! The links and forms that a snapshot adds to a visit.

use std::collections::BTreeSet;

use e2e_page::Element;

use super::visit::{Context, FormPlan, Link, Visit};
use crate::browser::Tab;
use crate::flow::Flow;
use crate::form::Form;
use crate::locate;
use crate::safety::navigation::LinkKind;
use crate::safety::{self, Effect};
use crate::site::Purpose;
use crate::view::{self, PageSnapshot};

const MAX_ARRIVALS: usize = 100;
const MAX_PLANS: usize = 8;

impl Visit {
    /// Adds the links and forms of `view`, which `flow` leads to, except those that `before` has.
    pub fn add_links_and_forms(
        &mut self,
        tab: &mut Tab,
        context: &Context,
        flow: &Flow,
        view: &PageSnapshot,
        before: Option<&PageSnapshot>,
    ) {
        self.add_links(tab, context, flow, view, before);
        let old: Vec<Form> = before.iter().flat_map(|before| Form::find_all(before)).collect();
        // A tab or a disclosure only shows more of the same form.
        let is_old = |form: &Form| {
            let is_in_dialog = form.root.ancestors().any(Element::is_dialog);
            old.iter().any(|known| {
                known.key() == form.key()
                    || (!is_in_dialog
                        && form.submit.is_some()
                        && known.button_label() == form.button_label())
            })
        };
        for form in Form::find_all(view).into_iter().filter(|form| !is_old(form)) {
            let shared_key = view.is_in_layout(form.root).then(|| format!("form {}", form.key()));
            let is_claimed = shared_key.as_ref().is_some_and(|key| context.claimed.contains(key));
            if is_claimed
                || self.plans.len() == MAX_PLANS
                || self.plans.iter().any(|plan| plan.key == form.key())
            {
                continue;
            }
            self.claims.extend(shared_key.clone());
            if shared_key.is_none() || form.purpose == Purpose::SignIn {
                self.page.forms.push(form.to_summary());
            }
            self.plans.push(FormPlan {
                flow: flow.clone(),
                key: form.key(),
                name: form.name(),
                purpose: form.purpose,
                shared_key,
            });
        }
        let signs_out = |control: &Element| {
            view::is_clickable(*control)
                && view::is_usable(*control)
                && safety::get_control_effect(*control) == Effect::SignsOut
        };
        if self.sign_out.is_none()
            && !context.claimed.contains("sign out")
            && let Some(click) = view
                .visible_elements()
                .find(signs_out)
                .and_then(|control| locate::build_click(tab, control).ok())
        {
            let mut flow = flow.clone();
            flow.push_step("Sign out".into(), vec![click]);
            self.sign_out = Some(flow);
            self.claims.insert("sign out".into());
        }
    }

    fn add_links(
        &mut self,
        tab: &mut Tab,
        context: &Context,
        flow: &Flow,
        view: &PageSnapshot,
        before: Option<&PageSnapshot>,
    ) {
        let structure = context.analyze_structure(view);
        self.claims.extend(structure.list_menu_keys());
        let mut found: Vec<(Element, Link)> = Vec::new();
        for (element, url) in
            view.dom.elements().filter_map(|element| Some((element, view::get_href(element)?)))
        {
            let is_old = before.is_some_and(|before| {
                view::get_signature(element).is_none_or(|mark| before.signatures.contains(&mark))
            });
            // A hidden link with a query is a template, which a script completes.
            let is_template = !view::is_visible(element)
                && url.query().is_some()
                && context.routes.normalize_url(&url).find('?').is_none();
            if is_old
                || is_template
                || !context.is_in_scope(&url)
                || view::is_test_data(element)
                || view::has_marker(url.as_str())
            {
                continue;
            }
            match context.classify_link(&structure, element, &url) {
                LinkKind::Navigation => {
                    let is_in_list =
                        view::find_row(element).is_some() && !view.is_in_layout(element);
                    let from = Some(self.page.url.clone());
                    found.push((element, Link { url, from, arrival: None, is_in_list }));
                }
                LinkKind::Action => {
                    self.not_followed.insert(context.routes.normalize_url(&url));
                }
                kind => {
                    let is_unknown_language = kind == LinkKind::UnknownLanguage;
                    self.unproven_routes
                        .insert((context.routes.normalize_url(&url), is_unknown_language));
                }
            }
        }
        found.sort_by_cached_key(|(_, link)| {
            (link.url.query().is_some(), link.address().len(), link.address())
        });
        let mut routes = BTreeSet::from([self.page.route.clone()]);
        let mut should_click = |(element, link): &&mut (Element, Link)| {
            let route = context.routes.normalize_url(&link.url);
            let opens_in_same_tab =
                element.attribute("target").is_none_or(|target| target == "_self")
                    && element.attribute("download").is_none();
            view::is_usable(*element)
                && opens_in_same_tab
                && !context.known.contains(&route)
                && routes.insert(route)
        };
        let mut clicked: Vec<_> =
            found.iter_mut().filter(&mut should_click).take(MAX_ARRIVALS).collect();
        let locators = locate::find_locators(
            tab,
            &Vec::from_iter(clicked.iter().map(|(element, _)| *element)),
        );
        for ((_, link), locator) in clicked.iter_mut().zip(locators) {
            link.arrival = locator.map(|locator| {
                let (mut flow, click) = (flow.clone(), locate::build_operation("click", locator));
                flow.push_step(crate::flow::describe_action(&click), vec![click]);
                flow
            });
        }
        self.links.extend(found.into_iter().map(|(_, link)| link));
    }
}
