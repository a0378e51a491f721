//! The Pi extension, embedded in the binary, with the manifest that tells it the tools and where we are.
#![expect(clippy::disallowed_methods, reason = "this runs in the command line, which has no actors")]

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use kelpie_agents::guidance::offered_tools;
use kelpie_agents::settings::Tracking;
use kelpie_agents::text;
use kelpie_agents::tools::{Family, TOOLS, args};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ts_rs::TS;

use crate::paths::Paths;

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/supervisor/extension");

/// Two programs can talk if they were built with the same wire types.
pub static PROTOCOL: LazyLock<String> =
    LazyLock::new(|| text::digest(SOURCES.get_file("wire.ts").map(|file| file.contents())));

/// The characters of a final answer that are passed on. The rest stays in a file.
const ANSWER_LIMIT: u32 = 12_000;

#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub binary: Binary,
    pub protocol: String,
    pub home: PathBuf,
    pub socket: PathBuf,
    pub max_line: usize,
    pub answer_limit: u32,
    pub tools: Vec<ToolSpec>,
    /// What to register when the daemon cannot say.
    pub default_tools: Vec<String>,
    pub commands: Vec<CommandSpec>,
}

/// One build, as it lies on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Binary {
    pub path: PathBuf,
    pub stamp: String,
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    /// It may start something, and so needs the session's current model and environment.
    pub launches: bool,
    /// It depends on the calls before it, or those after it depend on it, so it must not run beside them.
    pub sequential: bool,
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct CommandSpec {
    pub name: String,
    pub description: String,
    pub arguments: Vec<String>,
}

const SEQUENTIAL: [&str; 5] = ["AgentCreate", "AgentLand", "AgentInterrupt", "AgentClose", "MonitorCreate"];

const COMMANDS: [(&str, &str, &str); 4] = [
    ("tasks", "Show and edit the task list", "status clear"),
    ("works", "Browse works and their todos", ""),
    (
        "works-panel",
        "Choose how works are shown",
        "dock floating widget off minimize maximize open open-session delegate",
    ),
    ("agents", "Watch and steer this session's workers", ""),
];

impl Binary {
    pub fn at(path: &Path) -> Result<Self> {
        let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.into(),
            stamp: format!(
                "{}:{}",
                file.size(),
                i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec())
            ),
        })
    }

    pub fn running() -> Result<Self> {
        Self::at(&std::env::current_exe()?)
    }

    /// Whether this build has been overwritten, or another one installed.
    pub fn is_superseded(&self, paths: &Paths) -> bool {
        Self::at(&self.path).ok().as_ref() != Some(self) || installed(paths).is_some_and(|it| it.path != self.path)
    }
}

pub fn installed(paths: &Paths) -> Option<Binary> {
    #[derive(Deserialize)]
    struct Start {
        binary: Binary,
    }
    let manifest = std::fs::read(paths.extension().join("manifest.json")).ok()?;
    serde_json::from_slice::<Start>(&manifest).ok().map(|start| start.binary)
}

/// With `--home`, the extension's folder may be one of the user's that has the same name.
pub fn refuse_foreign(paths: &Paths) -> Result<()> {
    let (folder, first) = (paths.extension(), SOURCES.files().next().context("the extension has no files")?);
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    let is_unused = entries.all(|entry| entry.file_name().to_string_lossy().starts_with(".tmp"));
    let is_ours = is_unused || installed(paths).is_some() || folder.join(first.path()).exists();
    ensure!(is_ours, "{} holds files that are not Kelpie's. Choose another state folder", folder.display());
    Ok(())
}

pub fn write(paths: &Paths) -> Result<()> {
    write_for(paths, &std::env::current_exe()?)
}

/// Writes the extension's folder. Each file is replaced whole, since a Pi may be loading it.
pub fn write_for(paths: &Paths, binary: &Path) -> Result<()> {
    let tool = |tool: &kelpie_agents::tools::Tool| ToolSpec {
        name: tool.name.into(),
        description: tool.about.into(),
        parameters: args::schema(tool.params),
        launches: matches!(tool.family, Family::Agents | Family::Monitors),
        sequential: SEQUENTIAL.contains(&tool.name),
    };
    let command = |(name, description, arguments): (&str, &str, &str)| CommandSpec {
        name: name.into(),
        description: description.into(),
        arguments: arguments.split_whitespace().map(String::from).collect(),
    };
    let manifest = Manifest {
        binary: Binary::at(binary)?,
        protocol: PROTOCOL.clone(),
        home: paths.home.clone(),
        socket: paths.socket(),
        max_line: crate::protocol::MAX_LINE,
        answer_limit: ANSWER_LIMIT,
        tools: TOOLS.iter().map(tool).collect(),
        default_tools: offered_tools(Tracking::Both, false, None),
        commands: COMMANDS.map(command).into(),
    };
    let package =
        json!({ "name": "kelpie", "version": env!("CARGO_PKG_VERSION"), "pi": { "extensions": ["./index.ts"] } });
    let (package, manifest) = (package.to_string(), serde_json::to_string(&manifest)?);
    let sources = SOURCES.files().map(|file| (file.path(), file.contents()));
    let generated = [("package.json", &package), ("manifest.json", &manifest)];
    refuse_foreign(paths)?;
    paths.create()?;
    let folder = paths.extension();
    std::fs::create_dir_all(&folder)?;
    for (name, contents) in sources.chain(generated.map(|(name, text)| (Path::new(name), text.as_bytes()))) {
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        std::fs::write(&draft, contents)?;
        draft.persist(folder.join(name))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use ts_rs::{Config, TypeVisitor};

    use super::*;
    use crate::protocol::{Attached, CommandReply, Envelope, Launch, Push, ToolReply};

    struct Declarations(BTreeMap<String, String>, Config);

    impl TypeVisitor for Declarations {
        fn visit<T: TS + 'static + ?Sized>(&mut self) {
            if T::output_path().is_some() && self.0.insert(T::ident(&self.1), T::decl(&self.1)).is_none() {
                T::visit_dependencies(self);
            }
        }
    }

    /// Run with `UPDATE_WIRE=1` after changing a wire type.
    #[test]
    fn the_typescript_wire_types_are_current() {
        let mut all = Declarations(BTreeMap::new(), Config::new().with_large_int("number"));
        all.visit::<Envelope>();
        all.visit::<Push>();
        all.visit::<Attached>();
        all.visit::<ToolReply>();
        all.visit::<crate::protocol::Preflight>();
        all.visit::<CommandReply>();
        all.visit::<Launch>();
        all.visit::<kelpie_agents::settle::Verdict>();
        all.visit::<Manifest>();
        let types: String = all.0.values().map(|declaration| format!("\nexport {declaration}\n")).collect();
        let wire = format!("// Generated from the Rust types by `UPDATE_WIRE=1 cargo test --lib wire`.\n{types}");
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/supervisor/extension/wire.ts");
        if std::env::var_os("UPDATE_WIRE").is_some() {
            std::fs::write(path, &wire).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == wire, "wire.ts is out of date; see its first line");
    }
}
