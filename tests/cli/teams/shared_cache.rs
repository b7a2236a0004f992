use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::json;

use super::{PASSWORD, collect_field, with_pages};
use crate::models::{mock_provider, with_model};
use crate::suites::build_spec;
use crate::support::loopback::{Response, Server};
use crate::support::{App, Outcome, Project, get_checkout_path, list_files};

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "e2e-ai-tests"), ("AWS_SECRET_ACCESS_KEY", "only-for-loopback")];

fn with_variables(project: Project, variables: &[(&str, &str)]) -> Project {
    variables.iter().fold(project, |project, (name, value)| project.with_env(name, value))
}

fn build_s3_variables(endpoint: &str) -> [(&str, &str); 4] {
    [("E2E_AI_SHARED_CACHE", "s3://cache/team"), ("AWS_ENDPOINT", endpoint), KEYS[0], KEYS[1]]
}

/// Fills the shared cache and asserts that a clone reuses it. Returns a factory of clones with no local cache.
fn assert_clone_reuses_cache<'v>(variables: &'v [(&str, &str)]) -> impl Fn() -> Project + 'v {
    // The answer on Orders is rejected, and so is its repair.
    let models = mock_provider::start(|prompt| {
        match prompt.agent() {
        "analyzer" if prompt.facts["name"] == "Orders" => prompt.respond("nonsense"),
        "analyzer" => prompt.respond(json!({ "name": "People", "description": "Accounts.", "workflows": [], "components": [] })),
        _ => prompt.respond(json!({ "priorities": [], "additions": [] })),
    }
    });
    let first = with_variables(
        with_model(with_pages(Project::new_bare(), &["orders", "users"]), &models),
        variables,
    );
    assert_eq!(first.run("scan").assert_success().json["parsed"], 2);
    first.write("src/later.ts", "export const later = 1;").commit_all();
    assert_eq!(first.run("scan").assert_success().json["parsed"], 1);
    assert_eq!(first.run("analyze").assert_success().json["modelCalls"], 5);
    let map = first.read(".e2e-ai/qa-map.json");
    let (calls, env) = (models.take_requests().len(), first.env.clone());
    let create_clone = move || {
        let mut clone = first.clone_with_crlf();
        clone.env.clone_from(&env);
        clone
    };
    let second = create_clone();
    assert_eq!(second.run("scan").assert_success().json["parsed"], 0);
    assert_eq!(second.run("analyze").assert_success().json["modelCalls"], 0);
    assert_eq!(
        (calls, models.take_requests().len(), second.read(".e2e-ai/qa-map.json")),
        (5, 0, map)
    );
    create_clone
}

#[test]
fn a_directory_cache_serves_a_clone_and_corrupt_entries_are_reported_and_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let variables = [("E2E_AI_SHARED_CACHE", directory.path().to_str().unwrap())];
    let create_clone = assert_clone_reuses_cache(&variables);
    // S3 timestamps have a resolution of one second, and those of a directory restored in CI are arbitrary.
    for path in
        list_files(directory.path()).iter().filter(|it| it.to_string_lossy().contains("-all-"))
    {
        let later = std::time::SystemTime::now() + Duration::from_secs(60);
        std::fs::File::open(path).unwrap().set_modified(later).unwrap();
    }
    assert_eq!(create_clone().run("scan").assert_success().json["parsed"], 0);
    for path in list_files(directory.path()) {
        let mut bytes = std::fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
    let reader = create_clone().with_env("E2E_AI_SHARED_CACHE_READ_ONLY", "1");
    for (project, parsed) in [(reader, 3), (create_clone(), 3)] {
        assert_eq!(
            project.run("scan").assert_success().assert_output_contains("has a corrupt entry").json
                ["parsed"],
            parsed
        );
    }
    assert_eq!(create_clone().run("scan").assert_success().json["parsed"], 0);

    let secret_urls = [
        "postgres://app:hunter2-hunter2@db/app",
        "https://api.example.test/v1?api_key=0123456789abcdef",
        "/hooks/ghp_0123456789abcdefghijklmnopqrstuvwxyz",
    ];
    for _ in 0..2 {
        let project = create_clone();
        for (number, url) in secret_urls.iter().enumerate() {
            project.write(&format!("src/leak{number}.ts"), format!("export const url = '{url}';"));
        }
        assert_eq!(project.run("scan").assert_success().json["parsed"], 3);
    }
}

#[test]
fn an_outage_is_one_warning_and_a_local_build() {
    let unavailable_server = Server::start(|_| Response::Drop);
    let scan = |variables: &[(&str, &str)]| {
        with_variables(with_pages(Project::new_bare(), &["a"]), variables).run("scan")
    };
    let outcome = scan(&build_s3_variables(&unavailable_server.url))
        .assert_success()
        .assert_output_contains("the shared cache s3://cache/team cannot be used");
    assert_eq!(
        (outcome.stderr.matches("warning:").count(), &outcome.json["parsed"]),
        (1, &json!(1))
    );
    scan(&[("E2E_AI_SHARED_CACHE", "ftp://cache")])
        .assert_exit_code(2)
        .assert_output_contains("s3://BUCKET/PREFIX");
}

#[test]
fn a_clone_selects_and_heals_tests_from_shared_entries_that_contain_no_secret() {
    let (app, directory) =
        (App::start("tests/apps/traps/server.mjs"), tempfile::tempdir().unwrap());
    let variables = [
        ("BASE_URL", app.origin.as_str()),
        ("E2E_AI_SHARED_CACHE", directory.path().to_str().unwrap()),
    ];
    let first = with_variables(Project::new(), &variables);
    let steps = format!(
        "await page.goto('/renamed-save');
  await page.evaluate(() => document.body.insertAdjacentHTML('beforeend', '<input type=password id=p><input type=hidden value=csrf-value>'));
  await page.locator('#p').fill('{PASSWORD}');
  await page.getByRole('button', {{ name: 'Save', exact: true }}).click();
  await expect(page.getByRole('status')).toHaveText('Done');"
    );
    first.write(
        "e2e/tests/a.spec.ts",
        build_spec(&format!("test('saves', async ({{ page }}) => {{\n  {steps}\n}});")),
    );
    first.commit_all().run("test").assert_success();
    for path in list_files(directory.path()) {
        let compressed = std::fs::read(&path).unwrap();
        let entry =
            std::io::read_to_string(flate2::read::DeflateDecoder::new(&compressed[25..])).unwrap();
        assert!(
            entry.contains("/renamed-save")
                && !entry.contains(PASSWORD)
                && !entry.contains("csrf-value"),
            "{entry}"
        );
    }

    let second = with_variables(first.clone_with_crlf(), &variables);
    std::os::unix::fs::symlink(
        get_checkout_path("node_modules"),
        second.resolve_path("node_modules"),
    )
    .unwrap();
    assert_eq!(
        collect_field(
            &second.run("test --affected HEAD --list").assert_success().json["notRun"],
            "title"
        ),
        ["saves"]
    );
    app.get("/release");
    assert_eq!(
        collect_field(&second.run("heal").assert_success().json["tests"], "outcome"),
        ["healed"]
    );
}

struct SeaweedFs {
    endpoint: String,
    process: Child,
    _directory: tempfile::TempDir,
}

impl SeaweedFs {
    fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let credentials = json!([{ "accessKey": KEYS[0].1, "secretKey": KEYS[1].1 }]);
        let identities = json!({ "identities": [{ "name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"] }] });
        std::fs::write(directory.path().join("s3.json"), identities.to_string()).unwrap();
        let flags = ["s3", "master", "volume", "filer"]
            .map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
        let listeners = Vec::from_iter((0..8).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
        let ports = Vec::from_iter(
            listeners.into_iter().map(|listener| listener.local_addr().unwrap().port()),
        );
        let process = Command::new("weed")
            .args([
                "server",
                "-s3",
                "-ip=127.0.0.1",
                "-dir=.",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
            ])
            .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=32"])
            .args(
                flags
                    .as_flattened()
                    .iter()
                    .zip(&ports)
                    .map(|(flag, port)| format!("{flag}={port}")),
            )
            .current_dir(directory.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self {
            endpoint: format!("http://127.0.0.1:{}", ports[0]),
            process,
            _directory: directory,
        };
        let put = |path: &str, body: &[&str]| {
            let mut curl = Command::new("curl");
            curl.args(body);
            curl.args([
                "--fail",
                "--silent",
                "--noproxy",
                "*",
                "--request",
                "PUT",
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
            ]);
            Outcome::from_command(curl.args([
                "--user",
                &format!("{}:{}", KEYS[0].1, KEYS[1].1),
                &format!("{}/{path}", server.endpoint),
            ]))
            .code
                == Some(0)
        };
        let is_ready = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(200));
            // SeaweedFS accepts a bucket before it has a volume for objects. Small objects stay in its index.
            let _ = put("cache", &[]);
            let body = "x".repeat(4096);
            put(
                "cache/ready",
                &["--data", &body, "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"],
            )
        });
        assert!(is_ready, "SeaweedFS did not start");
        server
    }
}

impl Drop for SeaweedFs {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs SeaweedFS, which scripts/test installs from conda-forge"]
fn a_real_s3_server_serves_a_second_machine_and_a_wrong_key_is_a_warning() {
    let server = SeaweedFs::start();
    let variables = build_s3_variables(&server.endpoint);
    let create_clone = assert_clone_reuses_cache(&variables);
    let rejected = create_clone()
        .with_env(KEYS[1].0, "not-the-key")
        .run("scan")
        .assert_success()
        .assert_output_contains("SignatureDoesNotMatch");
    assert_eq!(rejected.json["parsed"], 3);
}

#[test]
fn a_run_with_an_untracked_file_shares_nothing() {
    let cache_directory = tempfile::tempdir().unwrap();
    let project =
        Project::new().with_env("E2E_AI_SHARED_CACHE", cache_directory.path().to_str().unwrap());
    project
        .commit_all()
        .write("e2e/tests/a.spec.ts", build_spec("test('adds', () => {});"))
        .run("test")
        .assert_success();
    assert_eq!(list_files(cache_directory.path()), Vec::<std::path::PathBuf>::new());
    project.commit_all().run("test").assert_success();
    assert!(!list_files(cache_directory.path()).is_empty());
}

#[test]
fn a_google_external_account_is_reported_with_a_hint() {
    let storage = Server::start(|_| Response::Drop);
    let variables = [
        ("E2E_AI_SHARED_CACHE", "gs://cache/team"),
        ("GOOGLE_BASE_URL", storage.url.as_str()),
        ("GOOGLE_APPLICATION_CREDENTIALS", "federation.json"),
    ];
    let project = with_variables(with_pages(Project::new_bare(), &["a"]), &variables);
    project.write("federation.json", json!({ "type": "external_account" }).to_string());
    project
        .run("scan")
        .assert_success()
        .assert_output_contains("external_account")
        .assert_output_contains("Set GOOGLE_BEARER_TOKEN");
    assert!(storage.take_requests().is_empty());
}
