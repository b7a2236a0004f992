//! The whole pipeline against a real `llama-server`. docs/models.md says how to run it.

use super::{PASSWORD, TEST, sign_up};
use crate::support::{App, Project};

#[test]
fn the_pipeline_completes_with_a_small_local_model() {
    let url =
        std::env::var("LOCAL_MODEL_URL").expect("LOCAL_MODEL_URL names the server, with its /v1");
    let (app, project) = (App::recorded(), Project::new().with_env("OPENAI_BASE_URL", &url));
    project.write(".e2e-ai/config.ts", "export default { llm: { model: 'smollm2', timeout: 900_000 }, playwright: { video: false } };");
    super::add_helpers(&project);
    // A model this small can repeat itself until it reaches the token limit.
    for (name, text) in e2e_clients::llm::PROMPTS {
        project.write(
            &format!(".e2e-ai/agents/{name}"),
            text.replace("max_tokens: 8000", "max_tokens: 400")
                .replace("max_tokens: 16000", "max_tokens: 400"),
        );
    }
    let build = project.record("A-1", 1, &sign_up(&app.origin)).run("build qa/A-1.md").ok();
    eprintln!("{}\n{}\n{}", build.stderr, build.stdout, project.read("qa/A-1.md"));

    assert!(
        build.json["modelCalls"].as_u64() >= Some(3)
            && build.json["outputTokens"].as_u64() > Some(0)
    );
    assert!(project.read("qa/A-1.md").contains("**Status:** Verified"));
    assert!(project.read(TEST).contains(".toContainText('Welcome, Ada Lovelace');"));
    assert!(project.committable_files_with(PASSWORD).is_empty());
    assert_eq!(project.run("build qa/A-1.md").ok().json["modelCalls"], 0);
}
