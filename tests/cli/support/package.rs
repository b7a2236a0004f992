//! The npm package, installed from its packed tarball.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use e2e_playwright::Installation;
use e2e_playwright::browsers::Browsers;

use super::{Outcome, Project, get_checkout_path};

pub fn get_tarball() -> &'static Path {
    static TARBALL_PATH: OnceLock<PathBuf> = OnceLock::new();
    TARBALL_PATH.get_or_init(|| {
        let directory = env!("CARGO_TARGET_TMPDIR");
        let mut pack = Command::new("npm");
        pack.args(["pack", "./npm", "--json", "--pack-destination", directory]);
        let packed =
            Outcome::from_command(pack.current_dir(get_checkout_path(""))).assert_success();
        Path::new(directory).join(packed.json[0]["filename"].as_str().unwrap())
    })
}

impl Project {
    /// A project with the unpacked package and the Playwright in `modules`, a directory of the checkout.
    pub fn with_package(modules: &str) -> Self {
        let project = Self::new_bare();
        std::fs::create_dir_all(project.resolve_path("node_modules/e2e-ai")).unwrap();
        let mut unpack = Command::new("tar");
        unpack.args(["--strip-components=1", "-xzf"]).arg(get_tarball());
        Outcome::from_command(unpack.current_dir(project.resolve_path("node_modules/e2e-ai")))
            .assert_success();
        symlink(
            get_checkout_path(modules).join("@playwright"),
            project.resolve_path("node_modules/@playwright"),
        )
        .unwrap();
        project.write(
            ".e2e-ai/config.ts",
            "export default { playwright: { video: false, traceMode: 'off' } };\n",
        );
        project
    }

    /// Builds a command for the program `name`, with the binary's environment and the binary on its PATH.
    pub fn build_program_command(&self, name: &str, arguments: &[&str]) -> Command {
        let binary_command = self.build_command(&[]);
        let directory = Path::new(binary_command.get_program()).parent().unwrap().display();
        let mut command = Command::new(name);
        command
            .env_clear()
            .envs(binary_command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("PATH", format!("{directory}:{}", std::env::var("PATH").unwrap()));
        command.args(arguments).current_dir(&self.root);
        command
    }

    /// Runs `playwright test` directly, with the environment variables that locate a browser.
    pub fn run_playwright(&self, arguments: &[&str]) -> Outcome {
        let project = e2e_project::Project::open(&self.root, &Default::default()).unwrap();
        let browsers =
            Browsers::prepare_links(&project, &Installation::from_project(&project).unwrap())
                .unwrap();
        let mut command =
            self.build_program_command("node", &["node_modules/@playwright/test/cli.js", "test"]);
        Outcome::from_command(command.args(arguments).envs(browsers.env))
    }
}
