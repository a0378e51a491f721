//! Reads enough of a Git command line to tell whether it can change the user's branches, tags or configuration.

use std::path::PathBuf;

const OPTIONS_WITH_VALUE: [&str; 5] = ["-c", "--config-env", "--git-dir", "--namespace", "--work-tree"];
const UNAUDITED_VERBS: [&str; 20] = [
    "",
    "add",
    "apply",
    "blame",
    "cat-file",
    "clean",
    "describe",
    "diff",
    "for-each-ref",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "mv",
    "rev-list",
    "rev-parse",
    "rm",
    "show",
    "status",
];
/// These return at once, so a change during one of them is its own.
const INSTANT_VERBS: [&str; 5] = ["branch", "checkout", "switch", "symbolic-ref", "update-ref"];

#[derive(Debug, Default, PartialEq)]
pub struct GitCommand {
    pub verb: String,
    /// From `-C`, relative to the working directory.
    pub directory: PathBuf,
    /// It has `--git-dir`.
    pub names_repository: bool,
}

#[derive(Debug, PartialEq)]
pub enum AuditScope {
    Everything,
    /// A hook or the network can make the command slow, and the user may commit in their checkout meanwhile.
    ExceptOtherCheckouts,
}

impl GitCommand {
    pub fn parse(args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut command, mut args) = (Self::default(), args.into_iter());
        while let Some(arg) = args.next() {
            let arg = arg.as_ref();
            command.names_repository |= arg.starts_with("--git-dir");
            if arg == "-C" {
                command.directory.extend(args.next().map(|path| path.as_ref().to_owned()));
            } else if OPTIONS_WITH_VALUE.contains(&arg) {
                args.next();
            } else if !arg.starts_with('-') {
                command.verb = arg.into();
                break;
            }
        }
        command
    }

    pub fn get_audit_scope(&self) -> Option<AuditScope> {
        match self.verb.as_str() {
            verb if UNAUDITED_VERBS.contains(&verb) => None,
            verb if INSTANT_VERBS.contains(&verb) => Some(AuditScope::Everything),
            _ => Some(AuditScope::ExceptOtherCheckouts),
        }
    }
}
