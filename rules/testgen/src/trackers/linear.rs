//! Linear's GraphQL API.

use e2e_core::Result;
use serde_json::json;

use crate::trackers::Issue;
use crate::trackers::issue::Markup;
use crate::trackers::request::{
    build_not_found_error, build_tracker_error, format_error_detail, get_text, require_variable,
    send_request,
};

const HOSTED_URL: &str = "https://api.linear.app/graphql";
const QUERY: &str = "query Issue($id: String!) { issue(id: $id) { identifier url title description \
priorityLabel labels { nodes { name } } parent { title } project { name } } }";

pub struct Linear {
    url: String,
    authorization: String,
}

impl Linear {
    pub fn new(get_variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let key = require_variable("LINEAR_API_KEY", get_variable("LINEAR_API_KEY"))?;
        // An OAuth token needs the `Bearer` prefix, and an API key does not.
        let authorization =
            if key.starts_with("lin_oauth_") { format!("Bearer {key}") } else { key };
        Ok(Self {
            url: get_variable("LINEAR_API_URL").unwrap_or_else(|| HOSTED_URL.into()),
            authorization,
        })
    }

    pub fn fetch_issue(&self, key: &str) -> Result<Issue> {
        let body = json!({ "query": QUERY, "variables": { "id": key } }).to_string();
        let (reply, json) = send_request("Linear", &self.url, |client, url| {
            let post = client.post(url).header("authorization", &self.authorization);
            post.header("content-type", "application/json").body(body.clone())
        })?;
        let (issue, error) = (&json["data"]["issue"], &json["errors"][0]);
        if reply.status.is_success() && issue.is_object() && error.is_null() {
            let labels = issue["labels"]["nodes"].as_array().into_iter().flatten();
            let issue = Issue {
                key: get_text(&issue["identifier"]).unwrap_or_else(|| key.to_owned()),
                url: get_text(&issue["url"]).unwrap_or_default(),
                title: get_text(&issue["title"]).unwrap_or_default(),
                description: get_text(&issue["description"]).unwrap_or_default(),
                labels: labels.filter_map(|label| get_text(&label["name"])).collect(),
                epic: get_text(&issue["parent"]["title"])
                    .or_else(|| get_text(&issue["project"]["name"])),
                priority: get_text(&issue["priorityLabel"]),
                ..Issue::default()
            };
            return Ok(issue.with_listed_criteria(Markup::Markdown));
        }
        let is_throttled = error["extensions"]["code"] == "RATELIMITED";
        let (problem, hint) = match (error["extensions"]["type"].as_str(), reply.status.as_u16()) {
            (Some("invalid input" | "forbidden"), _) => {
                return Err(build_not_found_error("Linear", key));
            }
            (Some("authentication error"), _) | (_, 401) => {
                ("rejected LINEAR_API_KEY", "Check the key.")
            }
            (kind, status) if is_throttled || kind == Some("ratelimited") || status == 429 => {
                ("is limiting the rate of requests", "Build again later.")
            }
            (_, 500..) => ("is failing", "Build again later."),
            _ => ("sent something other than an issue", "Check LINEAR_API_URL, if it is set."),
        };
        Err(build_tracker_error(
            format!(
                "Linear {problem} ({})",
                format_error_detail(&reply, &error["message"], &self.authorization)
            ),
            hint,
        ))
    }
}
