//! Jira Cloud (REST v3, email and API token) and Data Center (REST v2, personal access token).

use e2e_clients::http::Response;
use e2e_core::Result;
use serde_json::Value;

use crate::trackers::issue::parse_criteria;
use crate::trackers::request::{
    build_not_found_error, build_tracker_error, format_error_detail, get_text, require_variable,
    send_request,
};
use crate::trackers::{Issue, adf, is_issue_key};

/// The custom fields come with `*navigable`, and `names` maps their ids to display names.
const QUERY: &str = "fields=summary,description,labels,parent,priority,*navigable&expand=names";
/// Scoped tokens work only through this gateway.
const GATEWAY: &str = "https://api.atlassian.com/ex/jira";

pub struct Jira {
    site: String,
    api_url: String,
    email: Option<String>,
    token: String,
}

impl Jira {
    /// An email means Jira Cloud.
    pub fn new(get_variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let site = require_variable("JIRA_BASE_URL", get_variable("JIRA_BASE_URL"))?;
        let site = if site.contains("://") { site } else { format!("https://{site}") };
        let site = site.split("/browse/").next().unwrap_or(&site).trim_end_matches('/').to_owned();
        let gateway = get_variable("JIRA_CLOUD_ID").map(|id| format!("{GATEWAY}/{id}"));
        let base = gateway.unwrap_or_else(|| site.clone());
        let email = match base.starts_with(GATEWAY) || base.ends_with(".atlassian.net") {
            true => Some(require_variable("JIRA_EMAIL", get_variable("JIRA_EMAIL"))?),
            false => get_variable("JIRA_EMAIL"),
        };
        let api = format!("{base}/rest/api/{}", if email.is_some() { 3 } else { 2 });
        Ok(Self {
            site,
            api_url: api,
            email,
            token: require_variable("JIRA_API_TOKEN", get_variable("JIRA_API_TOKEN"))?,
        })
    }

    pub fn fetch_issue(&self, key: &str) -> Result<Issue> {
        let json = self.fetch_issue_json(key, QUERY)?;
        let fields = &json["fields"];
        let get_custom_field = |field_name: &str| {
            let names = json["names"].as_object().into_iter().flatten();
            let mut named = names.filter(|(_, name)| {
                name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(field_name))
            });
            named
                .find_map(|(id, _)| fields.get(id).filter(|value| !value.is_null()))
                .unwrap_or(&Value::Null)
        };
        let key = get_text(&json["key"]).unwrap_or_else(|| key.to_owned());
        let labels = fields["labels"].as_array().into_iter().flatten();
        let criteria = get_custom_field("Acceptance Criteria");
        let issue = Issue {
            url: format!("{}/browse/{key}", self.site),
            key,
            title: get_text(&fields["summary"]).unwrap_or_default(),
            description: adf::render_field(&fields["description"]),
            acceptance_criteria: parse_criteria(
                adf::render_field(criteria).lines(),
                adf::detect_markup(criteria),
            ),
            labels: labels.filter_map(get_text).collect(),
            epic: self.fetch_epic(&fields["parent"]["fields"], get_custom_field("Epic Link"))?,
            priority: get_text(&fields["priority"]["name"]),
            ..Issue::default()
        };
        Ok(issue.with_listed_criteria(adf::detect_markup(&fields["description"])))
    }

    /// Cloud makes the epic a parent, as a sub-task's story also is. Data Center links to it by key.
    fn fetch_epic(&self, parent: &Value, link: &Value) -> Result<Option<String>> {
        let kind = &parent["issuetype"];
        if kind["hierarchyLevel"] == 1 || kind["name"] == "Epic" {
            return Ok(get_text(&parent["summary"]));
        }
        let Some(key) = link.as_str().filter(|key| is_issue_key(key)) else { return Ok(None) };
        match self.fetch_issue_json(key, "fields=summary") {
            Ok(epic) => Ok(get_text(&epic["fields"]["summary"])),
            Err(error) if error == build_not_found_error("Jira", key) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn fetch_issue_json(&self, key: &str, query: &str) -> Result<Value> {
        let (reply, json) = self.get(&format!("issue/{key}?{query}"))?;
        let detail = format_error_detail(&reply, &json["errorMessages"][0], &self.token);
        let (problem, hint) = match reply.status.as_u16() {
            200 if json["fields"].is_object() => return Ok(json),
            404 if json["errorMessages"].is_array() && !self.is_unauthenticated() => {
                return Err(build_not_found_error("Jira", key));
            }
            status
                if matches!(status, 401 | 403)
                    || status == 404 && json["errorMessages"].is_array() =>
            {
                (
                    "rejected the credentials",
                    "Jira Cloud requires JIRA_EMAIL and JIRA_API_TOKEN, with JIRA_CLOUD_ID for a scoped token. Data Center requires a personal access token in JIRA_API_TOKEN, and no JIRA_EMAIL.",
                )
            }
            429 => ("is limiting the rate of requests", "Build again later."),
            500.. => ("is failing", "Build again later."),
            _ => (
                "sent something other than an issue",
                "Check JIRA_BASE_URL. For Data Center, leave JIRA_EMAIL unset.",
            ),
        };
        Err(build_tracker_error(format!("Jira {problem} ({detail})"), hint))
    }

    /// Jira treats invalid credentials as an anonymous request, and returns 404 for every issue.
    fn is_unauthenticated(&self) -> bool {
        // A scoped token may be valid and still lack the scope to read its own user.
        !self.api_url.starts_with(GATEWAY)
            && self.get("myself").is_ok_and(|(reply, _)| reply.status == 401)
    }

    fn get(&self, path: &str) -> Result<(Response, Value)> {
        send_request("Jira", &format!("{}/{path}", self.api_url), |client, url| match &self.email {
            Some(email) => client.get(url).basic_auth(email, Some(&self.token)),
            None => client.get(url).bearer_auth(&self.token),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_api_url(variables: &[(&str, &str)]) -> Result<String> {
        let variables = [variables, &[("JIRA_API_TOKEN", "t")]].concat();
        let find = |name: &str| {
            variables
                .iter()
                .find(|(variable_name, _)| *variable_name == name)
                .map(|(_, value)| value.to_string())
        };
        Jira::new(find).map(|jira| jira.api_url)
    }

    #[test]
    fn api_url_depends_on_deployment_and_token_type() {
        let (site, email) =
            (("JIRA_BASE_URL", "acme.atlassian.net/browse/A-1"), ("JIRA_EMAIL", "a@b"));
        assert_eq!(get_api_url(&[site, email]).unwrap(), "https://acme.atlassian.net/rest/api/3");
        assert_eq!(
            get_api_url(&[site, email, ("JIRA_CLOUD_ID", "c")]).unwrap(),
            format!("{GATEWAY}/c/rest/api/3")
        );
        assert_eq!(
            get_api_url(&[("JIRA_BASE_URL", "https://corp.test/jira/")]).unwrap(),
            "https://corp.test/jira/rest/api/2"
        );
        assert_eq!(get_api_url(&[site]).unwrap_err().message, "JIRA_EMAIL is not set");
    }
}
