//! The workflow of the endpoints that a feature serves.

use e2e_core::text::{format_list, quote_text};

use super::{Case, Draft, Step, compute_url_key, create_branch};
use crate::qa_map::model::{BranchKind, Category, Priority, WorkflowKind};
use crate::qa_map::outline::{Endpoint, FeatureKind};

/// Ordered so that one test can create, read, update and delete a record.
const METHODS: [(&str, &str); 5] = [
    ("POST", "It answers 2xx, and what was sent takes effect"),
    ("GET", "It answers 2xx with the data"),
    ("PUT", "It answers 2xx, and the change is stored"),
    ("PATCH", "It answers 2xx, and the change is stored"),
    ("DELETE", "It answers 2xx, and the record is gone"),
];

fn format_request(endpoint: &Endpoint) -> String {
    if endpoint.method == "ANY" {
        endpoint.path.clone()
    } else {
        format!("{} {}", endpoint.method, endpoint.path)
    }
}

impl Draft<'_> {
    pub(super) fn add_endpoint_workflow(&mut self) {
        let position =
            |endpoint: &Endpoint| METHODS.iter().position(|(method, _)| *method == endpoint.method);
        let mut endpoints: Vec<&Endpoint> = self.outline.endpoints.iter().collect();
        if endpoints.iter().any(|endpoint| endpoint.method != "OPTIONS") {
            endpoints.retain(|endpoint| endpoint.method != "OPTIONS");
        }
        endpoints.sort_by_key(|endpoint| {
            (endpoint.method == "DELETE", &endpoint.path, position(endpoint), &endpoint.method)
        });
        endpoints.dedup_by_key(|endpoint| format_request(endpoint));
        if endpoints.is_empty() {
            return;
        }
        let calls: Vec<[String; 1]> =
            endpoints.iter().map(|endpoint| [format_request(endpoint)]).collect();
        let steps = endpoints.iter().zip(&calls).map(|(endpoint, call)| {
            let result = position(endpoint).map_or("It answers 2xx", |index| METHODS[index].1);
            let guard = endpoint.is_guarded.then(|| {
                create_branch(
                    BranchKind::Permission,
                    "The request has no credentials",
                    "It is refused",
                )
            });
            Step {
                calls: call,
                branches: Vec::from_iter(guard),
                ..Step::new(compute_url_key(&call[0]), format!("Request {}", call[0]), result)
            }
        });
        let steps: Vec<Step> = steps.collect();
        let pairs = || endpoints.iter().zip(&steps);

        let subject = self.get_subject();
        let api =
            if self.outline.kind == FeatureKind::Api { subject } else { format!("{subject} API") };
        let priority = if self.is_critical("") { Priority::High } else { Priority::Medium };
        let mut cases = vec![Case::new(
            "works",
            format!("The {api} answers valid requests"),
            Category::HappyPath,
            priority,
            steps.clone(),
        )];
        let unauthorized = pairs().filter(|(endpoint, _)| endpoint.is_guarded);
        let unauthorized: Vec<Step> = unauthorized
            .map(|(_, step)| {
                step.create_variant(
                    format!("{} with no credentials", step.action),
                    "It answers 401 or 403, and changes nothing",
                )
            })
            .collect();
        if !unauthorized.is_empty() {
            cases.push(Case::new(
                "anonymous",
                format!("The {api} refuses anonymous requests"),
                Category::Permission,
                Priority::High,
                unauthorized,
            ));
        }
        let invalid =
            pairs().filter(|(endpoint, _)| !endpoint.fields.is_empty()).map(|(endpoint, step)| {
                let fields = format_list(endpoint.fields.iter().map(quote_text), 4);
                step.create_variant(
                    format!("{} with an invalid {fields}", step.action),
                    "It answers 4xx, and changes nothing",
                )
            });
        let invalid: Vec<Step> = invalid.collect();
        if !invalid.is_empty() {
            cases.push(Case::new(
                "invalid",
                format!("The {api} refuses invalid input"),
                Category::Validation,
                Priority::Medium,
                invalid,
            ));
        }
        // If UI workflows already send the valid requests, only the rejection cases remain to be tested.
        if !self.map.workflows.is_empty() {
            cases.remove(0);
        }
        if cases.is_empty() {
            return;
        }
        self.add_workflow(
            "api",
            format!("Call the {api}"),
            WorkflowKind::Crud,
            Vec::new(),
            &steps,
            cases,
        );
    }
}
