//! Extracts the tasks of one component: submitting its form, or triggering one of its mutations.

use e2e_core::text::{
    capitalize_first, is_any_listed, remove_duplicates, split_words, to_singular,
};
use e2e_core::vocabulary::Category;

use super::call::Call;
use super::symbol_graph::{SymbolGraph, SymbolId, is_readable};
use super::{Input, Task, naming};
use crate::qa_map::words::{
    extract_domain_words, format_phrase, is_destructive, is_verb, to_imperative,
};
use crate::scan::surface::{Field, GuardKind, LabelKind};

/// The maximum component depth that is searched for a form's fields.
const MAX_FORM_DEPTH: u32 = 4;

/// A component's tasks, with `location` unset, and the child form components that those tasks include.
#[derive(Default)]
pub struct ExtractedTasks {
    pub tasks: Vec<Task>,
    pub absorbed: Vec<SymbolId>,
}

pub fn is_search(field: &Field<String>) -> bool {
    let mut texts = field.name.iter().chain(&field.label).chain(&field.placeholder);
    field.kind == "search"
        || field.kind == "text"
            && texts.any(|text| is_any_listed(&split_words(text), "search query filter"))
}

fn list_mutations<'s>(graph: &SymbolGraph<'s>, id: SymbolId) -> Vec<Call<'s>> {
    graph.get_behaviour(id).calls.iter().filter(|call| !call.is_read).cloned().collect()
}

fn is_removal(call: &Call) -> bool {
    call.method == "DELETE" || naming::from_call(call).is_some_and(|name| is_destructive(&name[0]))
}

/// `parent` is the component that renders `id`, which often contains its title.
pub fn extract_tasks(
    graph: &SymbolGraph,
    id: SymbolId,
    parent: Option<SymbolId>,
) -> ExtractedTasks {
    let symbol = &graph.symbols[id];
    let mut calls = list_mutations(graph, id);
    let has_form = |id: SymbolId| !graph.symbols[id].forms.is_empty();
    if calls.is_empty() && !has_form(id) {
        return ExtractedTasks::default();
    }
    // A form that sends no request itself is submitted by its parent component.
    let submits_child_forms = !has_form(id) && !calls.iter().all(is_removal);
    let is_member = |child: SymbolId, depth| {
        depth <= MAX_FORM_DEPTH
            && !graph.is_shared_component(child)
            && list_mutations(graph, child).is_empty()
            && (submits_child_forms || !has_form(child))
    };
    let mut members: Vec<SymbolId> =
        graph.find_descendants(&[id], is_member).iter().map(|member| member.id).collect();
    if !members.iter().any(|&member| has_form(member)) {
        members.truncate(1);
    }
    let fields = collect_inputs(graph, &members);

    let mut extracted = ExtractedTasks::default();
    if !fields.is_empty()
        && (members.iter().any(|&member| has_form(member))
            || !graph.collect_labels(&[id], &[LabelKind::Button, LabelKind::Submit]).is_empty())
    {
        let is_removal_form = calls.iter().all(is_removal);
        let submitted;
        (submitted, calls) =
            calls.into_iter().partition(|call| is_removal_form || !is_removal(call));
        extracted.tasks.push(build_form_task(graph, &members, parent, fields, &submitted));
        extracted.absorbed = members[1..].to_vec();
    }
    let is_only_task = calls.len() == 1 && extracted.tasks.is_empty();
    for call in &calls {
        let name_from_symbol = || naming::from_identifier(symbol.name).filter(|_| is_only_task);
        // A form with no fields is a button, and its caption is the verb.
        let caption = || {
            let mut name = split_words(symbol.forms.iter().find_map(|form| form.submit.as_ref())?);
            name.extend(
                extract_domain_words(symbol.name).into_iter().take(usize::from(name.len() == 1)),
            );
            naming::find_authentication_name(&name).or(to_imperative(name))
        };
        let name = if call.via.is_empty() {
            name_from_symbol().or_else(|| naming::from_call(call)).or_else(caption)
        } else {
            naming::from_call(call).or_else(name_from_symbol)
        };
        let Some(name) = name.filter(|name| name[0] != "submit") else { continue };
        let find_label = |kinds: &[LabelKind]| {
            let texts = graph.collect_labels(&[id], kinds);
            let stem = name[0].trim_end_matches('e');
            texts
                .iter()
                .find(|text| split_words(text).iter().any(|word| word.starts_with(stem)))
                .cloned()
                .or_else(|| texts.into_iter().find(|text| is_only_task && !is_cancel_caption(text)))
        };
        let question = graph
            .collect_labels(&[id], &[LabelKind::Heading])
            .into_iter()
            .find(|heading| heading.ends_with('?'));
        let confirmation = find_label(&[LabelKind::Confirm])
            .or(question)
            .or_else(|| graph.collect_labels(&[id], &[LabelKind::Confirm]).pop());
        let task = Task {
            button: find_label(&[LabelKind::Button, LabelKind::Submit]),
            confirmation: confirmation.filter(|_| is_only_task || is_removal(call)),
            success: find_label(&[LabelKind::Success]),
            failure: find_label(&[LabelKind::Error]),
            destination: find_destination(graph, id).filter(|_| is_only_task),
            ..build_task(graph, &[id], &name, std::slice::from_ref(call))
        };
        // A request with no button, confirmation or success message is a background request.
        let has_visible_text =
            [&task.button, &task.confirmation, &task.success].iter().any(|text| text.is_some());
        let has_controls = symbol.labels.iter().any(|label| {
            matches!(label.kind, LabelKind::Button | LabelKind::Submit | LabelKind::Error)
        });
        let is_direct = call.via.len() < 2
            || call.via.iter().take(2).any(|name| naming::from_identifier(name).is_some())
                && is_only_task;
        let stem = name[0].trim_end_matches('e');
        if call.url.is_empty()
            && !task.success.as_ref().is_some_and(|text| text.to_lowercase().contains(stem))
        {
            continue;
        }
        if has_visible_text && (is_direct || call.via.len() < 3)
            || is_direct && (has_controls || is_removal(call) || name[0] == "sign")
        {
            extracted.tasks.push(task);
        }
    }
    extracted
}

fn is_cancel_caption(caption: &str) -> bool {
    Category::CancelCaption.contains(&split_words(caption).concat())
}

fn build_task(graph: &SymbolGraph, members: &[SymbolId], name: &[String], calls: &[Call]) -> Task {
    let permission =
        graph.collect_guards(members[0]).find(|guard| guard.kind == GuardKind::Permission);
    Task {
        key: name.join("-"),
        name: capitalize_first(&format_phrase(name)),
        calls: remove_duplicates(calls.iter().filter_map(Call::text)),
        permission: permission.map(|guard| {
            if GuardKind::from_name(&guard.name).is_some() {
                String::new()
            } else {
                guard.name.clone()
            }
        }),
        components: members
            .iter()
            .filter_map(|&member| graph.summarize_component(member))
            .take(6)
            .collect(),
        ..Task::default()
    }
}

fn find_destination(graph: &SymbolGraph, id: SymbolId) -> Option<String> {
    graph.symbols[id]
        .links
        .iter()
        .find(|link| link.text.is_none() && link.to.starts_with('/'))
        .map(|link| link.to.clone())
}

fn build_form_task(
    graph: &SymbolGraph,
    members: &[SymbolId],
    parent: Option<SymbolId>,
    fields: Vec<Input>,
    calls: &[Call],
) -> Task {
    let id = members[0];
    let component_name = graph.symbols[id].get_display_name();
    let submit = members
        .iter()
        .flat_map(|&member| &graph.symbols[member].forms)
        .find_map(|form| form.submit.clone());
    let submit =
        submit.filter(|text| is_readable(text) && !is_cancel_caption(text)).or_else(|| {
            graph
                .collect_labels(members, &[LabelKind::Submit])
                .into_iter()
                .find(|text| !is_cancel_caption(text))
        });
    let headings = graph.collect_labels(&[id], &[LabelKind::Heading]);

    let subject = Some(extract_domain_words(component_name))
        .filter(|words| !words.is_empty() && !words.iter().all(|word| is_verb(word)));
    let from_code = naming::from_identifier(component_name)
        .or_else(|| {
            calls.iter().flat_map(|call| &call.via).find_map(|name| naming::from_identifier(name))
        })
        .or_else(|| {
            calls
                .iter()
                .filter_map(naming::from_call)
                .find_map(|name| naming::find_authentication_name(&name))
        })
        .or_else(|| {
            submit.as_deref().and_then(|caption| {
                naming::find_authentication_name(&split_words(caption))
                    .or_else(|| naming::from_heading(caption).filter(|name| name[0] != "save"))
            })
        })
        .or_else(|| {
            let requested = calls.iter().find_map(naming::from_call);
            // "UserNameForm" is more specific than the URL, and "Editor" is less specific.
            match subject.filter(|subject| subject.len() > 1 || requested.is_none()) {
                Some(subject) => {
                    let submit_verb = submit
                        .as_deref()
                        .and_then(|caption| split_words(caption).into_iter().next())
                        .filter(|word| is_verb(word));
                    let inferred_verb = match calls.first().map_or("submit", naming::infer_verb) {
                        "submit" if is_any_listed(&subject, "settings preferences profile") => {
                            "update"
                        }
                        verb => verb,
                    };
                    Some(
                        [
                            vec![submit_verb.map_or(inferred_verb.into(), |verb| {
                                verb.replace("save", "update")
                            })],
                            subject,
                        ]
                        .concat(),
                    )
                }
                None => requested,
            }
        })
        .unwrap_or_else(|| [split_words("submit"), split_words(&fields[0].label)].concat());
    // A heading in the parent may be unrelated, so its verb must match the one derived from the code.
    let parent_headings = graph.collect_labels(parent.as_slice(), &[LabelKind::Heading]);
    let matching_headings = parent_headings
        .iter()
        .filter_map(|heading| naming::from_heading(heading))
        .filter(|name| name[0] == from_code[0] && parent_headings.len() == 1);
    let display_name = headings
        .first()
        .and_then(|heading| naming::from_heading(heading))
        .into_iter()
        .chain(matching_headings)
        .next();
    let display_name = display_name
        .filter(|_| from_code.get(1).is_none_or(|second| second != "or") && from_code[0] != "sign");

    let is_opener = |caption: &String| {
        let words = split_words(caption);
        Some(caption) != submit.as_ref()
            && words.first().is_some_and(|first| {
                *first == from_code[0] || first == "new" && from_code[0] == "create"
            })
            && words[1..].iter().all(|word| {
                from_code.iter().any(|name_word| to_singular(name_word) == to_singular(word))
            })
    };
    let opener_sources: Vec<SymbolId> = [id].into_iter().chain(parent).collect();
    let base_task = build_task(graph, members, display_name.as_ref().unwrap_or(&from_code), calls);
    Task {
        key: from_code.join("-"),
        opener: graph
            .collect_labels(&opener_sources, &[LabelKind::Button])
            .into_iter()
            .find(is_opener)
            .filter(|_| submit.is_some()),
        stages: graph.collect_labels(&[id], &[LabelKind::Tab]),
        success: graph.collect_labels(&[id], &[LabelKind::Success]).into_iter().next(),
        failure: graph.collect_labels(&[id], &[LabelKind::Error]).into_iter().next(),
        destination: find_destination(graph, id),
        button: submit.or_else(|| {
            graph.collect_labels(members, &[LabelKind::Button]).into_iter().rfind(|caption| {
                split_words(caption)
                    .first()
                    .is_some_and(|verb| *verb == from_code[0] || verb == "save")
            })
        }),
        fields,
        ..base_task
    }
}

/// The fields of a form that is spread over `members`, with the rules of the schemas that they use.
fn collect_inputs(graph: &SymbolGraph, members: &[SymbolId]) -> Vec<Input> {
    let helpers = members.iter().flat_map(|&member| &graph.get_behaviour(member).helpers);
    let schemas: Vec<_> = helpers
        .flat_map(|&helper| &graph.symbols[helper].schemas)
        .flat_map(|schema| &schema.fields)
        .collect();
    let fields = members.iter().map(|&member| &graph.symbols[member]);
    let fields = fields.flat_map(|symbol| symbol.iter_fields());
    let (mut inputs, mut labels) = (Vec::new(), rustc_hash::FxHashSet::default());
    for field in fields.filter(|field| !is_search(field)) {
        let name = field
            .name
            .as_deref()
            .map(|name| name.rsplit('.').next().unwrap_or(name))
            .filter(|name| !name.contains('{'));
        let from_name = name
            .map(|name| capitalize_first(&format_phrase(&split_words(name))))
            .filter(|name| !name.is_empty());
        let readable = |text: &Option<String>| {
            text.clone().filter(|text| is_readable(text) && !text.contains('{'))
        };
        let Some(label) =
            readable(&field.label).or(from_name).or_else(|| readable(&field.placeholder))
        else {
            continue;
        };
        let declared = schemas
            .iter()
            .find(|(declared, _)| Some(declared.as_str()) == name)
            .into_iter()
            .flat_map(|(_, rules)| rules);
        let mut rules = remove_duplicates(field.rules.iter().chain(declared).cloned());
        if matches!(field.kind.as_str(), "email" | "url") && !rules.contains(&field.kind) {
            rules.push(field.kind.clone());
        }
        if label.ends_with('*')
            || rules.iter().any(|rule| rule.starts_with("minLength"))
                && !rules.iter().any(|rule| rule == "optional")
        {
            rules = remove_duplicates(rules.into_iter().chain(["required".to_owned()]));
        }
        rules.retain(|rule| rule != "optional");
        let label = Some(label.trim_end_matches([' ', '*', ':']))
            .filter(|text| !text.is_empty())
            .unwrap_or(&label)
            .to_owned();
        if labels.insert(label.clone()) {
            inputs.push(Input { label, kind: field.kind.clone(), rules });
        }
    }
    inputs
}
