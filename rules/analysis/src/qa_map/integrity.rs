//! Integrity checks for a QA map: ids are unique, strings are non-empty, and every reference resolves.

use e2e_core::{Error, Result};
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::qa_map::QaMap;

const MAX_DISPLAYED_ERRORS: usize = 5;

#[derive(Default)]
struct ValidationErrors(Vec<String>);

impl ValidationErrors {
    fn collect_unique_ids<'m>(
        &mut self,
        kind: &str,
        ids: impl Iterator<Item = &'m String>,
    ) -> FxHashSet<&'m String> {
        let mut known_ids = FxHashSet::default();
        let duplicates = ids.filter(|id| !known_ids.insert(*id));
        self.0.extend(duplicates.map(|id| format!("two {kind}s have the id {id:?}")));
        known_ids
    }

    fn check_references(
        &mut self,
        from: &str,
        kind: &str,
        ids: &[String],
        known_ids: &FxHashSet<&String>,
    ) {
        let unknown = ids.iter().filter(|id| !known_ids.contains(id));
        self.0.extend(unknown.map(|id| format!("{from:?} references the unknown {kind} {id:?}")));
    }

    fn check_empty_strings(&mut self, value: &Value, format_path: &dyn Fn() -> String) {
        match value {
            Value::String(text) if text.trim().is_empty() => {
                self.0.push(format!("{} is empty", format_path()))
            }
            Value::Array(items) => {
                (0..).zip(items).for_each(|(index, item)| {
                    self.check_empty_strings(item, &|| format!("{}[{index}]", format_path()))
                });
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, item)| {
                    self.check_empty_strings(item, &|| format!("{}.{name}", format_path()))
                });
            }
            _ => {}
        }
    }
}

impl QaMap {
    /// One message for each integrity violation.
    pub fn find_validation_errors(&self) -> Vec<String> {
        let mut errors = ValidationErrors::default();
        let features =
            errors.collect_unique_ids("feature", self.features.iter().map(|feature| &feature.id));
        let workflows = errors
            .collect_unique_ids("workflow", self.workflows.iter().map(|workflow| &workflow.id));
        let components = errors
            .collect_unique_ids("component", self.components.iter().map(|component| &component.id));
        errors.collect_unique_ids("scenario", self.scenarios.iter().map(|scenario| &scenario.id));
        let mut steps = FxHashSet::default();
        for feature in &self.features {
            errors.check_references(&feature.id, "workflow", &feature.workflow_ids, &workflows);
        }
        for workflow in &self.workflows {
            steps.extend(
                errors.collect_unique_ids("step", workflow.steps.iter().map(|step| &step.id)),
            );
            errors.check_references(
                &workflow.id,
                "feature",
                std::slice::from_ref(&workflow.feature_id),
                &features,
            );
            errors.check_references(
                &workflow.id,
                "component",
                &workflow.component_ids,
                &components,
            );
            workflow.steps.iter().for_each(|step| {
                errors.check_references(&step.id, "component", &step.component_ids, &components)
            });
        }
        for component in &self.components {
            errors.check_references(
                &component.id,
                "workflow",
                &component.referenced_by_workflows,
                &workflows,
            );
        }
        for scenario in &self.scenarios {
            errors.check_references(
                &scenario.id,
                "feature",
                std::slice::from_ref(&scenario.feature_id),
                &features,
            );
            errors.check_references(
                &scenario.id,
                "workflow",
                std::slice::from_ref(&scenario.workflow_id),
                &workflows,
            );
            errors.check_references(
                &scenario.id,
                "component",
                &scenario.component_ids,
                &components,
            );
            errors.check_references(&scenario.id, "step", &scenario.workflow_step_ids, &steps);
        }
        let json = serde_json::to_value(self).expect("a map is plain data");
        for list in ["features", "workflows", "components", "scenarios"] {
            errors.check_empty_strings(&json[list], &|| list.to_owned());
        }
        errors.0
    }

    pub fn check_integrity(&self, name: &str) -> Result<()> {
        let mut errors = self.find_validation_errors();
        let omitted_count = errors.len().saturating_sub(MAX_DISPLAYED_ERRORS);
        errors.truncate(MAX_DISPLAYED_ERRORS);
        errors.extend((omitted_count > 0).then(|| format!("and {omitted_count} more")));
        match errors.is_empty() {
            true => Ok(()),
            false => Err(Error::input(format!(
                "{name} is not a valid QA map:\n  {}",
                errors.join("\n  ")
            ))
            .hint("Correct it, or regenerate it with `e2e-ai analyze`.")),
        }
    }
}
