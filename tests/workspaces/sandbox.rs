//! Each sandbox mechanism of this system, through `kelpie exec` and as an ordinary user.

use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::sync::LazyLock;

use kelpie_agents::workspace::policy::{CommandPolicy, SandboxMechanism};
use kelpie_monitor::workspace::StateDirectory;

use super::*;

const ORDINARY_USER_ID: u32 = 65534;

/// Every system that runs the tests must have at least one.
pub fn list_available_mechanisms() -> Vec<SandboxMechanism> {
    static MECHANISMS: LazyLock<Vec<SandboxMechanism>> = LazyLock::new(|| {
        let directory = tempfile::tempdir().unwrap();
        let is_available = |mechanism: &SandboxMechanism| {
            let mut probe = Command::new(KELPIE);
            probe.arg("--home").arg(directory.path()).args(["probe-sandbox", &mechanism.to_string()]);
            probe.output().unwrap().status.success()
        };
        let all = [SandboxMechanism::Namespace, SandboxMechanism::Landlock, SandboxMechanism::Seatbelt];
        all.into_iter().filter(is_available).collect()
    });
    assert!(!MECHANISMS.is_empty(), "this system has no sandbox");
    MECHANISMS.clone()
}

/// A home directory that holds only a checkout and two worktrees of it.
struct SandboxFixture {
    root: PathBuf,
    mechanism: SandboxMechanism,
    _directory: tempfile::TempDir,
}

impl SandboxFixture {
    fn new(mechanism: SandboxMechanism) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        // The build directory may be closed to other users.
        assert!(Command::new("cp").arg(KELPIE).arg(root.join("kelpie")).status().unwrap().success());
        if nix::unistd::geteuid().is_root() {
            std::os::unix::fs::chown(&root, Some(ORDINARY_USER_ID), Some(ORDINARY_USER_ID)).unwrap();
        }
        let fixture = Self { root, mechanism, _directory: directory };
        fixture.run_unconfined(
            "git init -q -b main ~/repo; cd ~/repo; git config user.name Test; git config user.email test@example.com
             echo user > file; git add file; git commit -qm Start
             git worktree add -q ~/own/repo -b own; git worktree add -q ~/other/repo -b other; mkdir ~/own/repo.state",
        );
        let (checkout, worktree) = (fixture.root.join("home/repo"), fixture.root.join("home/own/repo"));
        let state_directory = StateDirectory::for_worktree(&worktree);
        let (common_directory, source_paths) = (checkout.join(".git"), vec![checkout.clone()]);
        let policy = CommandPolicy { worktree, checkout, common_directory, source_paths, ..CommandPolicy::default() };
        std::fs::write(state_directory.join("policy.json"), serde_json::to_vec(&policy).unwrap()).unwrap();
        fixture
    }

    fn build_command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        let search_path = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin";
        command.env_clear().env("PATH", search_path).env("HOME", self.root.join("home")).current_dir(&self.root);
        if nix::unistd::geteuid().is_root() {
            command.uid(ORDINARY_USER_ID).gid(ORDINARY_USER_ID);
        }
        command
    }

    #[track_caller]
    fn run_unconfined(&self, script: &str) -> String {
        let output = self.build_command("bash".into()).args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn run_confined(&self, purpose: &str, script: &str) -> Output {
        let mut command = self.build_command(self.root.join("kelpie"));
        command
            .env("KELPIE_WORKSPACE", self.root.join("home/own/repo.state"))
            .current_dir(self.root.join("home/own/repo"));
        command.env("KELPIE_SANDBOX", self.mechanism.to_string()).args(["exec", purpose, "--", "bash", "-ec", script]);
        command.output().unwrap()
    }
}

fn build_fixtures() -> impl Iterator<Item = SandboxFixture> {
    list_available_mechanisms().into_iter().map(SandboxFixture::new)
}

#[test]
fn no_command_changes_the_checkout_or_another_worktree() {
    for fixture in build_fixtures() {
        for script in [
            "echo worker > ~/repo/file",
            "touch ~/repo/new",
            "rm ~/repo/file",
            "mv ~/repo ~/moved",
            "ln -s ~/repo/file link; echo worker > link",
            "ln ~/repo/file hard-link; echo worker > hard-link",
            "echo worker > ~/other/repo/file",
        ] {
            assert!(!fixture.run_confined("worker", script).status.success(), "{}: {script}", fixture.mechanism);
        }
        assert_eq!(fixture.run_unconfined("cat ~/repo/* ~/other/repo/*"), "user\nuser\n");
    }
}

#[test]
fn git_and_temporary_files_work_without_a_warning() {
    for fixture in build_fixtures() {
        let script = "cat ~/repo/file > $(mktemp); echo a > a; git add a; git commit -qm One; git pack-refs --all
            git commit -q --amend -m Two; git rebase -q --force-rebase main; git gc -q; git status --short";
        let output = fixture.run_confined("worker", script);
        assert!(output.status.success() && output.stderr.is_empty(), "{}: {output:?}", fixture.mechanism);
        assert_eq!(fixture.run_unconfined("git -C ~/repo log -1 --format=%s own"), "Two\n");
    }
}

#[test]
fn a_first_run_can_create_its_directory_in_an_empty_home() {
    for fixture in build_fixtures() {
        for (purpose, directory) in [("worker", ".cache/tool"), ("check", ".unknown-tool/cache")] {
            let script = format!("mkdir -p ~/{directory}; echo data > ~/{directory}/file; cat ~/{directory}/file");
            let output = fixture.run_confined(purpose, &script);
            assert_eq!(output.stdout, b"data\n", "{}: {output:?}", fixture.mechanism);
        }
    }
}

#[test]
fn a_check_can_use_git_but_not_the_users_source() {
    for fixture in build_fixtures() {
        assert_eq!(fixture.run_confined("check", "git show main:file").stdout, b"user\n", "{}", fixture.mechanism);
        let output = fixture.run_confined("check", "cat ~/repo/file");
        assert!(!output.status.success() && output.stdout.is_empty(), "{}: {output:?}", fixture.mechanism);
    }
}

#[test]
fn a_git_command_in_the_checkout_leaves_the_users_branch_and_index() {
    // Landlock cannot protect single files of the shared Git directory.
    for fixture in build_fixtures().filter(|fixture| fixture.mechanism != SandboxMechanism::Landlock) {
        fixture.run_unconfined("cd ~/repo; echo staged > file; git add file");
        fixture.run_confined("worker", "cd ~/repo; git commit -qm Worker || git checkout -qb worker || git reset -q");
        assert_eq!(
            fixture.run_unconfined("cd ~/repo; git status -sb; git log --format=%s"),
            "## main\nM  file\nStart\n"
        );
    }
}
