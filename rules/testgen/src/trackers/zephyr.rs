//! A test case in Zephyr Scale's XML import format, and its JSON equivalent.

use std::io;

use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesCData, BytesDecl, BytesText, Event};
use quick_xml::name::QName;
use serde::{Deserialize, Serialize};

use crate::trackers::{Issue, is_issue_key};

const MAX_NAME_CHARS: usize = 255;

type XmlWriter = quick_xml::Writer<Vec<u8>>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestCase {
    pub issue_key: String,
    /// Empty when no issue was fetched.
    pub issue_context: Issue,
    pub title: String,
    pub objective: String,
    pub precondition: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub step_number: usize,
    pub description: String,
    pub expected_result: String,
}

impl TestCase {
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a test case is plain data") + "\n"
    }

    pub fn to_xml(&self, title_prefix: &str) -> String {
        let mut xml = XmlWriter::new_with_indent(Vec::new(), ' ', 2);
        self.write_document(&mut xml, title_prefix).expect("a write to memory cannot fail");
        // XML 1.0 cannot represent these characters, even as references.
        let is_illegal =
            |character| matches!(character, '\0'..'\t' | '\u{b}'..' ' | '\u{fffe}' | '\u{ffff}');
        String::from_utf8_lossy(xml.get_ref()).replace(is_illegal, "\u{fffd}") + "\n"
    }

    fn write_document(&self, xml: &mut XmlWriter, title_prefix: &str) -> io::Result<()> {
        let issue = &self.issue_context;
        let key = if issue.key.is_empty() { &self.issue_key } else { &issue.key };
        let project = key.split_once('-').filter(|_| is_issue_key(key)).map(|(project, _)| project);
        let feature =
            issue.epic.as_ref().or(issue.labels.first()).map_or("General", String::as_str);
        let name = format!("{title_prefix} - {feature} - {}", self.title).replace('\n', " ");
        let name: String = name.chars().take(MAX_NAME_CHARS).collect();
        // A slash in `feature` would create nested Zephyr folders.
        let directory = feature.replace(['/', '\\'], "-");

        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let write_case = |xml: &mut XmlWriter| {
            write_cdata(xml, "name", &name)?;
            write_html(xml, "objective", &self.objective)?;
            write_html(xml, "precondition", &self.precondition)?;
            write_cdata(xml, "folder", &directory)?;
            write_cdata(xml, "priority", map_priority(issue))?;
            write_cdata(xml, "status", "Draft")?;
            write_element(xml, "labels", |xml| {
                issue
                    .labels
                    .iter()
                    .try_for_each(|label| write_cdata(xml, "label", &label.replace(' ', "_")))
            })?;
            write_element(xml, "issues", |xml| {
                project.map_or(Ok(()), |_| {
                    write_element(xml, "issue", |xml| write_text(xml, "key", key))
                })
            })?;
            let script = xml.create_element("testScript").with_attribute(("type", "steps"));
            script
                .write_inner_content(|xml| write_element(xml, "steps", |xml| self.write_steps(xml)))
                .map(drop)
        };
        write_element(xml, "project", |xml| {
            project.map_or(Ok(()), |project| write_text(xml, "projectKey", project))?;
            write_element(xml, "folders", |xml| {
                let path =
                    Attribute { key: QName("fullPath"), value: escape_markup(&directory).into() };
                xml.create_element("folder")
                    .with_attributes([path, ("index", "0").into()])
                    .write_empty()
                    .map(drop)
            })?;
            write_element(xml, "testCases", |xml| write_element(xml, "testCase", write_case))
        })
    }

    fn write_steps(&self, xml: &mut XmlWriter) -> io::Result<()> {
        for (index, step) in self.steps.iter().enumerate() {
            let element = xml.create_element("step").with_attribute(("index", &*index.to_string()));
            element.write_inner_content(|xml| {
                write_html(xml, "description", &step.description)?;
                write_html(xml, "expectedResult", &step.expected_result)
            })?;
        }
        Ok(())
    }
}

fn map_priority(issue: &Issue) -> &'static str {
    match issue.priority.as_deref().unwrap_or_default().to_lowercase().as_str() {
        "blocker" | "critical" | "urgent" | "highest" | "high" => "High",
        "low" | "lowest" | "minor" | "trivial" => "Low",
        _ => "Normal",
    }
}

fn write_element(
    xml: &mut XmlWriter,
    name: &str,
    write_content: impl FnOnce(&mut XmlWriter) -> io::Result<()>,
) -> io::Result<()> {
    xml.create_element(name).write_inner_content(write_content).map(drop)
}

fn write_text(xml: &mut XmlWriter, name: &str, text: &str) -> io::Result<()> {
    xml.create_element(name).write_text_content(BytesText::new(text)).map(drop)
}

fn write_cdata(xml: &mut XmlWriter, name: &str, text: &str) -> io::Result<()> {
    write_element(xml, name, |xml| {
        BytesCData::escaped(text).try_for_each(|section| xml.write_event(Event::CData(section)))
    })
}

fn write_html(xml: &mut XmlWriter, name: &str, text: &str) -> io::Result<()> {
    write_cdata(xml, name, &escape_markup(text).lines().collect::<Vec<_>>().join("<br />"))
}

/// Unlike `quick_xml::escape`, preserves `'` and CR. Escaping them would change committed files.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_field(xml: &str, name: &str) -> String {
        let document = roxmltree::Document::parse(xml).unwrap();
        let node = document.descendants().find(|node| node.has_tag_name(name)).unwrap();
        node.children().filter_map(|child| child.text()).collect()
    }

    #[test]
    fn the_feature_is_the_epic_then_the_first_label_then_general() {
        let mut case =
            TestCase { issue_key: "A-1".into(), title: "x]]>y".into(), ..TestCase::default() };
        assert_eq!(read_field(&case.to_xml("UI"), "name"), "UI - General - x]]>y");
        case.issue_context.labels = vec!["cart".into(), "web".into()];
        assert_eq!(read_field(&case.to_xml("UI"), "name"), "UI - cart - x]]>y");
        case.issue_context.epic = Some("Checkout".into());
        assert_eq!(read_field(&case.to_xml("UI"), "name"), "UI - Checkout - x]]>y");
    }

    #[test]
    fn the_xml_is_byte_for_byte_stable() {
        let step = Step { description: "It's <b>\r\n\"x\"\u{1b}".into(), ..Step::default() };
        let case = TestCase {
            issue_key: "A-1".into(),
            issue_context: Issue { epic: Some("Ada's/<&>".into()), ..Issue::default() },
            title: "x]]>y".into(),
            steps: vec![step],
            ..TestCase::default()
        };
        assert_eq!(case.to_xml("UI"), include_str!("zephyr.expected.xml").replace('\r', ""));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(5), ..Default::default() })]
        #[test]
        fn markup_in_any_text_is_escaped(text in "(\\]\\]>|<b>|&|\"|\n|\\x00|\\x1b|\u{ffff}|.){0,12}") {
            let step = Step { step_number: 1, description: text.clone(), expected_result: text.clone() };
            let issue_context = Issue { key: text.clone(), epic: Some(text.clone()), labels: vec![text.clone()], ..Issue::default() };
            let case = TestCase { issue_context, title: text.clone(), steps: vec![step], ..TestCase::default() };
            let description = read_field(&case.to_xml(&text), "description");
            prop_assert!(!description.replace("<br />", "").contains(['<', '>']));
        }
    }
}
