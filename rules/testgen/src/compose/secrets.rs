//! Moves a recording's secrets to the secrets file, before anything of it is committed.

use std::collections::BTreeMap;

use e2e_core::Result;
use e2e_engine::Job;
use e2e_project::{Project, ignores, secrets};
use e2e_scenario::page_events::FIELD_TYPE_COMMENT;

use super::sign_in::SignIn;
use crate::recording::Recording;
use crate::recording::passwords::{Classifier, Sensitivity, format_variable};
use crate::recording::redaction::redact_recording;
use crate::replay::Observations;

/// Two scenarios that are composed in parallel must not give one variable two passwords.
static ACCOUNT_LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// The variable that all tests of the account share, with its password. `None` if the key needs its own.
fn choose_account_variable(
    project: &Project,
    job: &Job,
    recording: &Recording,
    sign_in: &SignIn,
) -> Result<Option<(String, String)>> {
    let password = recording.operations[sign_in.password_index].text();
    let account = sign_in.username.split('@').next().unwrap_or_default();
    let [name, key_name] =
        [account, job.key()].map(|it| format_variable(it, Sensitivity::Password, 0));
    let previous = job.read_previous_output("out")?.unwrap_or_default();
    let previous = String::from_utf8_lossy(&previous);
    let saved = secrets::load_with_prefix(&project.root, &name)?.remove(&name);
    let is_available = saved.is_none_or(|saved| saved == password)
        // The account's password has changed.
        || (previous.contains(&name) && !job.is_edited);
    // CI already sets the variable of an existing scenario.
    let is_usable =
        is_available && !previous.contains(&key_name) && name != key_name && !password.is_empty();
    Ok(is_usable.then(|| (name, password.to_owned())))
}

/// Replaces the secrets in `recording` with references, and returns the values by variable.
pub(super) fn extract_secrets(
    project: &Project,
    job: &Job,
    recording: &mut Recording,
    observations: &Observations,
    sign_in: Option<&SignIn>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, String>> {
    ignores::protect_recording(
        project,
        recording.path.rsplit_once('/').map_or(".", |(directory, _)| directory),
    )?;
    let sensitivities = Classifier::new(recording).classify_all(observations);
    // A username that may be a secret must not become part of a name.
    let sign_in = sign_in.filter(|it| sensitivities[it.range.start] == Sensitivity::Plain);
    let _guard = ACCOUNT_LOCK.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let account = sign_in.map(|it| choose_account_variable(project, job, recording, it));
    let account = account.transpose()?.flatten();
    for recording_number in 1.. {
        let key = match recording_number {
            1 => job.key().to_owned(),
            _ => format!("{}-take{recording_number}", job.key()),
        };
        let mut redacted = recording.clone();
        let values = redact_recording(&mut redacted, &key, &sensitivities, account.as_ref());
        let value_prefix = format_variable(&key, Sensitivity::Unverified, 0);
        let mut saved = secrets::load_with_prefix(&project.root, &value_prefix)?;
        if job.is_edited {
            // An edited scenario may be kept, so a proposal's values must not replace its own.
            let password_prefix = format_variable(&key, Sensitivity::Password, 0);
            saved.extend(secrets::load_with_prefix(&project.root, &password_prefix)?);
            if values.iter().any(|(name, value)| saved.get(name).is_some_and(|it| it != value)) {
                continue;
            }
        } else {
            // Otherwise a value that turned out to be plain would stay masked in all output.
            let is_numbered = |name: &str| {
                name[value_prefix.len()..].chars().all(|c| c == '_' || c.is_ascii_digit())
            };
            let unused =
                saved.keys().filter(|name| is_numbered(name) && !values.contains_key(*name));
            secrets::remove(&project.root, unused)?;
        }
        secrets::save(&project.root, &values)?;
        if let Some(index) = sensitivities.iter().position(|it| *it == Sensitivity::Unverified)
            && values.contains_key(&value_prefix)
        {
            warnings.push(format!(
                "{}:{}: no replay has shown whether this is a password field, so the test reads the value from {value_prefix}, as it does for each later such field. To determine the field type, run a build whose replay reaches the field, or add the comment `{FIELD_TYPE_COMMENT} text` above the line.",
                recording.path, recording.operations[index].line
            ));
        }
        *recording = redacted;
        return Ok(values);
    }
    unreachable!("some recording number is unused")
}
