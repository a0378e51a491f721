//! Where Kelpie keeps things: all in one private folder.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use kelpie_agents::text;
use kelpie_monitor::files::resolve_path;
use kelpie_monitor::workspace::dependency_cache::DependencyCache;

/// The longest socket path that macOS takes.
const MAX_SOCKET_PATH: usize = 103;

#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
}

impl Paths {
    pub fn new(home: Option<PathBuf>) -> Result<Self> {
        let default = || {
            let base = etcetera::choose_base_strategy()?;
            anyhow::Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("kelpie"))
        };
        let home = std::path::absolute(home.map_or_else(default, Ok)?)?;
        // Pi removes `..` from the paths that it is given, and the bridge compares them with this one.
        let has_parent_component = home.components().any(|component| component == Component::ParentDir);
        Ok(Self { home: if has_parent_component { resolve_path(&home) } else { home } })
    }

    pub fn create(&self) -> Result<()> {
        let socket = self.socket();
        [
            &self.home,
            socket.parent().unwrap_or(&self.home),
            &self.hosts(),
            &self.get_temporary_directory(),
            &self.get_group_directory(),
        ]
        .into_iter()
        .try_for_each(private_folder)
    }

    pub fn socket(&self) -> PathBuf {
        let near = self.home.join("kelpie.sock");
        if near.as_os_str().len() <= MAX_SOCKET_PATH {
            return near;
        }
        format!("/tmp/kelpie-{}/{}.sock", nix::unistd::getuid(), text::digest(&self.home)).into()
    }

    pub fn lock(&self) -> PathBuf {
        self.home.join("kelpie.lock")
    }

    pub fn ledger(&self) -> PathBuf {
        self.home.join("ledger.sqlite")
    }

    pub fn log(&self) -> PathBuf {
        self.home.join("kelpie.log")
    }

    pub fn panel_preference(&self) -> PathBuf {
        self.home.join("panel.json")
    }

    pub fn hosts(&self) -> PathBuf {
        self.home.join("hosts")
    }

    /// Pi shows an extension by the name of its folder.
    pub fn extension(&self) -> PathBuf {
        self.home.join("kelpie")
    }

    pub fn bridge(&self) -> PathBuf {
        self.extension().join("index.ts")
    }

    /// Away from Pi's own session folder, so that workers stay out of `/resume`.
    pub fn sessions(&self, team: &str) -> PathBuf {
        self.home.join("sessions").join(text::slug(team, |c| c.is_ascii_alphanumeric()) + ".d")
    }

    pub fn session(&self, team: &str, worker: &str) -> PathBuf {
        self.sessions(team).join(format!("{worker}.jsonl"))
    }

    /// For a removed worktree's ignored files, which are then kept as long as the session.
    pub fn attic(&self, team: &str, worker: &str) -> PathBuf {
        self.sessions(team).join(format!("{worker}.ignored"))
    }

    pub fn get_setup_log(&self, team: &str, worker: &str) -> PathBuf {
        self.sessions(team).join(format!("{worker}.setup.log"))
    }

    /// The daemon outlives the session that started it, and so may outlive that one's `TMPDIR`.
    pub fn get_temporary_directory(&self) -> PathBuf {
        self.home.join("tmp")
    }

    pub fn get_group_directory(&self) -> PathBuf {
        self.home.join("process-groups")
    }

    pub fn get_token_key(&self) -> PathBuf {
        self.home.join("token.key")
    }

    pub fn get_worktree_directory(&self) -> PathBuf {
        self.home.join("worktrees")
    }

    pub fn get_port_directory(&self) -> PathBuf {
        self.home.join("ports")
    }

    pub fn get_dependency_cache(&self) -> DependencyCache {
        DependencyCache(self.home.join("dependencies"))
    }

    /// It keeps the repository's folder name, which some tools go by.
    pub fn worktree(&self, worker: &str, repository: &Path) -> PathBuf {
        self.get_worktree_directory().join(worker).join(repository.file_name().unwrap_or("repo".as_ref()))
    }
}

fn private_folder(folder: &Path) -> Result<()> {
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let owner = nix::unistd::getuid().as_raw();
        ensure!(
            [folder.symlink_metadata()?, folder.metadata()?].iter().all(|it| it.uid() == owner),
            "another user owns it"
        );
        Ok(std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?)
    };
    make().with_context(|| format!("cannot use the folder {}", folder.display()))
}
