//! Copying ignored files, on real directories.

use std::path::{Path, PathBuf};
use std::process::Command;

use kelpie_agents::workspace::path_map::PathMap;
use kelpie_monitor::workspace::copy_plan::{CopyReport, CopyRequest};
use kelpie_monitor::workspace::dependency_cache::DependencyCache;
use tokio_util::sync::CancellationToken;

struct CopyFixture {
    request: CopyRequest,
    _directory: tempfile::TempDir,
}

#[track_caller]
fn run_script(directory: &Path, script: &str) -> String {
    let output = Command::new("bash").args(["-ec", script]).env("LC_ALL", "C").current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

impl CopyFixture {
    /// `script` fills the checkout, all of whose entries count as ignored.
    fn new(script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        run_script(&root, "mkdir -p checkout home/worktree home/worktree.state; touch home/worktree/.git");
        let checkout = root.join("checkout");
        let names = run_script(&checkout, &format!("({script})\nls -A | grep -v worktreeinclude"));
        let request = CopyRequest {
            common_directory: checkout.join(".git"),
            checkout,
            worktree: root.join("home/worktree"),
            kelpie_home: root.join("home"),
            ignored_paths: names.lines().map(String::from).collect(),
            requires_include_file: false,
            max_byte_count: 1 << 20,
            cache: DependencyCache(root.join("home/cache")),
            cancel: CancellationToken::new(),
        };
        Self { request, _directory: directory }
    }

    fn copy_files(&self) -> anyhow::Result<CopyReport> {
        self.request.copy_ignored_paths(|omitted_paths| {
            let mut path_map = PathMap::default();
            path_map.add_mapping(&self.request.checkout, &self.request.worktree, omitted_paths);
            path_map
        })
    }

    #[track_caller]
    fn run_in_worktree(&self, script: &str) -> String {
        run_script(&self.request.worktree, script)
    }

    fn list_files(&self) -> String {
        self.run_in_worktree("find . -type f ! -name .git | sort | cut -c3- | xargs")
    }
}

#[test]
fn a_copy_is_independent_and_keeps_modes_and_old_times() {
    let fixture =
        CopyFixture::new("mkdir tools; echo user > tools/run; chmod 750 tools/run; touch -t 200101010000 tools/run");
    fixture.copy_files().unwrap();
    assert_eq!(fixture.run_in_worktree("find tools/run -perm 750 -links 1 -mtime +1000"), "tools/run");
}

#[test]
fn no_copy_is_newer_than_the_tracked_files() {
    let fixture = CopyFixture::new("touch -t 203701010000 built");
    fixture.copy_files().unwrap();
    assert_eq!(fixture.run_in_worktree("find .git -newer built"), ".git");
}

#[test]
fn links_lead_to_the_worktree_or_stay_outside() {
    let fixture = CopyFixture::new(
        "mkdir node_modules ../library; echo secret > ../shared.env; ln -s ../shared.env .env; cd node_modules
         ln -s ../src relative; ln -s ${PWD%/*}/src absolute; ln -s ../../library outside",
    );
    fixture.copy_files().unwrap();
    let (worktree, root) = (&fixture.request.worktree, fixture.request.checkout.parent().unwrap());
    let read_link = |name: &str| worktree.join("node_modules").join(name).read_link().unwrap();
    let expected = [PathBuf::from("../src"), worktree.join("src"), root.join("library")];
    assert_eq!(["relative", "absolute", "outside"].map(read_link), expected);
    assert_eq!(fixture.run_in_worktree("test ! -L .env; cat .env"), "secret");
}

#[test]
fn references_to_the_checkout_are_rewritten_except_to_omitted_paths() {
    let fixture = CopyFixture::new("seq 400000 > large; echo $PWD/src $PWD/large ${PWD}2 > .env");
    fixture.copy_files().unwrap();
    let [checkout, worktree] = [&fixture.request.checkout, &fixture.request.worktree].map(|path| path.display());
    assert_eq!(fixture.run_in_worktree("cat .env"), format!("{worktree}/src {checkout}/large {checkout}2"));
}

#[test]
fn dependencies_get_the_budget_before_other_directories_and_caches() {
    let fixture = CopyFixture::new(
        "mkdir data node_modules target; touch target/CACHEDIR.TAG
         head -c 700000 /dev/zero > node_modules/a; head -c 400000 /dev/zero | tee data/a > target/a",
    );
    let omitted: Vec<_> = fixture.copy_files().unwrap().omitted_paths.into_iter().map(|(path, _)| path).collect();
    assert_eq!((fixture.list_files().as_str(), omitted), ("node_modules/a", vec!["data".into(), "target".into()]));
}

#[test]
fn special_files_loops_and_other_worktrees_are_skipped_without_hanging() {
    let fixture = CopyFixture::new(
        "mkdir -p run/clone/.git trees/other; mkfifo run/pipe; ln -s . run/loop; ln -s self self; touch run/clone/.git/HEAD
         echo 'gitdir: /repo/.git/worktrees/other' > trees/other/.git; touch trees/other/file",
    );
    let _socket = std::os::unix::net::UnixListener::bind(fixture.request.checkout.join("run/socket")).unwrap();
    let mut skipped: Vec<_> = fixture.copy_files().unwrap().skipped_entries.into_iter().map(|(path, _)| path).collect();
    skipped.sort();
    assert_eq!(skipped, ["run/pipe", "run/socket", "trees/other"].map(PathBuf::from));
    assert_eq!(fixture.list_files(), "run/clone/.git/HEAD");
}

#[test]
fn an_unreadable_file_is_named_and_its_neighbours_are_copied() {
    // Root can read any file, so the test runs again as an ordinary user.
    if nix::unistd::geteuid().is_root() {
        let script = "cp \"$0\" $1/test; chmod -R a+rx $1; setpriv --reuid 65534 $1/test an_unreadable_file";
        let (binary, directory) = (std::env::current_exe().unwrap(), tempfile::tempdir().unwrap());
        let output = Command::new("bash").args(["-ec", script]).arg(binary).arg(directory.path()).output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let fixture = CopyFixture::new("mkdir data; touch data/open data/closed; chmod 0 data/closed");
    assert_eq!(fixture.copy_files().unwrap().skipped_entries, [("data/closed".into(), "permission denied".into())]);
    assert_eq!(fixture.list_files(), "data/open");
}

#[test]
fn worktreeinclude_selects_as_gitignore_does() {
    let files = "mkdir -p build/deep node_modules/a vendor/cache
        touch .env other build/deep/key.json build/deep/out.js node_modules/a/.env vendor/a vendor/cache/b";
    for patterns in [
        r".env\n**/deep/key.json\nvendor/\n!vendor/cache\n",
        r"\xef\xbb\xbf.env\r\n# Keys\r\n\r\n  ./build/deep/*.json \r\n/vendor/**\r\n!vendor/cache/**",
    ] {
        let fixture = CopyFixture::new(&format!("{files}; printf '{patterns}' > .worktreeinclude"));
        assert_eq!(fixture.copy_files().unwrap().warnings, [""; 0]);
        assert_eq!(fixture.list_files(), ".env build/deep/key.json vendor/a", "{patterns}");
    }
}

#[test]
fn a_cancelled_copy_leaves_nothing_in_the_worktree() {
    let fixture = CopyFixture::new("mkdir data; touch data/a");
    fixture.request.cancel.cancel();
    assert!(fixture.copy_files().is_err());
    assert_eq!(fixture.run_in_worktree("ls"), "");
}
