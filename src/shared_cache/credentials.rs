//! Which variables authenticate a cloud's client.
//!
//! `object_store` queries the instance metadata service whenever a set of variables is incomplete.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use serde_json::Value;

pub type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

/// The variables as a client's builder reads them, with their aliases resolved.
pub fn parse_options<Key: FromStr>(variables: &Variables) -> impl Iterator<Item = (Key, &str)> {
    variables
        .iter()
        .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.as_str())))
}

struct Options<'v, Key>(HashMap<Key, &'v str>);

impl<'v, Key: FromStr + Hash + Eq> Options<'v, Key> {
    fn new(variables: &'v Variables) -> Self {
        Self(parse_options(variables).collect())
    }

    fn has_all(&self, keys: &[Key]) -> bool {
        keys.iter().all(|key| self.0.contains_key(key))
    }

    fn is_enabled(&self, key: Key) -> bool {
        let value = self.0.get(&key).map(|value| value.to_ascii_lowercase());
        matches!(value.as_deref(), Some("1" | "true" | "on" | "yes" | "y"))
    }
}

impl Cloud {
    pub fn from_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" => Some(Self::Aws),
            "gs" => Some(Self::Google),
            "az" => Some(Self::Azure),
            _ => None,
        }
    }

    pub fn variable_prefix(self) -> &'static str {
        match self {
            Self::Aws => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        }
    }

    /// Fails if a client built from `variables` would query the metadata service for credentials.
    pub fn check_credentials(self, variables: &Variables) -> Result<(), String> {
        let (is_complete, expected) = match self {
            Self::Aws => (
                has_aws_credentials(&Options::new(variables)),
                "AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY, or AWS_WEB_IDENTITY_TOKEN_FILE with AWS_ROLE_ARN",
            ),
            Self::Google => (
                has_google_credentials(&Options::new(variables)),
                "GOOGLE_APPLICATION_CREDENTIALS, GOOGLE_SERVICE_ACCOUNT_KEY or GOOGLE_BEARER_TOKEN",
            ),
            Self::Azure => (
                has_azure_credentials(&Options::new(variables)),
                "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_KEY, or AZURE_CLIENT_ID and AZURE_TENANT_ID with AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE",
            ),
        };
        is_complete.then_some(()).ok_or_else(|| {
            format!("its credentials are incomplete, and `sharedCache.instanceCredentials` is off. Set {expected}")
        })
    }
}

fn has_aws_credentials(options: &Options<AmazonS3ConfigKey>) -> bool {
    use AmazonS3ConfigKey::*;
    options.has_all(&[AccessKeyId, SecretAccessKey])
        || options.has_all(&[WebIdentityTokenFile, RoleArn])
        || options.is_enabled(SkipSignature)
}

fn has_google_credentials(options: &Options<GoogleConfigKey>) -> bool {
    use GoogleConfigKey::*;
    [ApplicationCredentials, ServiceAccount, ServiceAccountKey, BearerToken]
        .into_iter()
        .any(|key| options.has_all(&[key]))
        || options.is_enabled(SkipSignature)
}

fn has_azure_credentials(options: &Options<AzureConfigKey>) -> bool {
    use AzureConfigKey::*;
    let is_complete = match options.0.get(&CredentialType).copied().unwrap_or("auto") {
        "managed_identity" => false,
        "auto" => {
            [AccessKey, SasKey, Token].into_iter().any(|key| options.has_all(&[key]))
                || options.has_all(&[ClientId, AuthorityId, ClientSecret])
                || options.has_all(&[ClientId, AuthorityId, FederatedTokenFile])
                || options.is_enabled(UseAzureCli)
        }
        // With any other explicit type, the builder reports what is missing and has no fallback.
        _ => true,
    };
    is_complete || options.is_enabled(UseEmulator) || options.is_enabled(SkipSignature)
}

/// Explains a Google credentials file whose `type` the client cannot decode.
pub fn explain_unsupported_google_type(variables: &Variables) -> Option<String> {
    variables.iter().find_map(|(name, value)| {
        let json = match name.to_lowercase().parse().ok()? {
            GoogleConfigKey::ServiceAccountKey => value.clone(),
            GoogleConfigKey::ServiceAccount | GoogleConfigKey::ApplicationCredentials => {
                std::fs::read_to_string(value).ok()?
            }
            _ => return None,
        };
        let credentials: Value = serde_json::from_str(&json).ok()?;
        let kind = credentials["type"].as_str()?;
        (!matches!(kind, "service_account" | "authorized_user")).then(|| {
            format!("{name} has credentials of type {kind:?}, which the GCS client does not support. Set GOOGLE_BEARER_TOKEN to the output of `gcloud auth print-access-token`")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::Cloud::{Aws, Azure, Google};

    #[test]
    fn only_a_complete_set_of_variables_is_accepted() {
        for (cloud, assignments, expected) in [
            (Aws, "", false),
            (Aws, "ACCESS_KEY_ID", false),
            (Aws, "ACCESS_KEY_ID SECRET_ACCESS_KEY", true),
            (Aws, "SKIP_SIGNATURE=false", false),
            (Aws, "SKIP_SIGNATURE=TRUE", true),
            (Aws, "WEB_IDENTITY_TOKEN_FILE", false),
            (Aws, "WEB_IDENTITY_TOKEN_FILE ROLE_ARN", true),
            (Aws, "CONTAINER_CREDENTIALS_RELATIVE_URI", false),
            (Google, "BUCKET", false),
            (Google, "SKIP_SIGNATURE=0", false),
            (Google, "APPLICATION_CREDENTIALS", true),
            (Google, "SERVICE_ACCOUNT_PATH", true),
            (Google, "BEARER_TOKEN", true),
            (Azure, "STORAGE_ACCOUNT_NAME", false),
            (Azure, "USE_AZURE_CLI=false", false),
            (Azure, "USE_AZURE_CLI=1", true),
            (Azure, "CLIENT_SECRET", false),
            (Azure, "CLIENT_SECRET CLIENT_ID", false),
            (Azure, "CLIENT_SECRET STORAGE_CLIENT_ID TENANT_ID", true),
            (Azure, "FEDERATED_TOKEN_FILE TENANT_ID", false),
            (Azure, "FEDERATED_TOKEN_FILE TENANT_ID CLIENT_ID", true),
            (Azure, "STORAGE_SAS_TOKEN", true),
            (Azure, "STORAGE_ACCOUNT_KEY", true),
            (Azure, "STORAGE_ACCOUNT_KEY CREDENTIAL_TYPE=managed_identity", false),
        ] {
            let variables = assignments.split_whitespace().map(|assignment| {
                let (name, value) = assignment.split_once('=').unwrap_or((assignment, "x"));
                (format!("{}{name}", cloud.variable_prefix()), value.to_owned())
            });
            let result = cloud.check_credentials(&variables.collect());
            assert_eq!(result.is_ok(), expected, "{cloud:?}: {assignments}");
        }
    }
}
