//! `sandbox-exec` on macOS. In its profiles the last matching rule applies.

use std::process::Command;

use super::{Access, Rules};

/// Paths are passed as parameters, so that none is parsed as part of the profile.
pub(super) fn wrap_command(command: &Command, rules: &Rules) -> Command {
    let mut wrapper = Command::new("/usr/bin/sandbox-exec");
    let mut profile = String::from("(version 1)(allow default)");
    let git_rules = rules.git_paths.iter().map(|path| (path, &Access::ReadOnly));
    for (index, (path, access)) in rules.paths.iter().chain(git_rules).enumerate() {
        let (write, read) = match access {
            Access::Writable => ("allow", "allow"),
            Access::ReadOnly => ("deny", "allow"),
            Access::Denied => ("deny", "deny"),
        };
        let filter = format!("(subpath (param \"P{index}\"))");
        profile += &format!("({write} file-write* {filter})({read} file-read-data {filter})");
        wrapper.arg("-D").arg(format!("P{index}={}", path.display()));
    }
    wrapper.args(["-p", &profile, "--"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapper.env(name, value),
            None => wrapper.env_remove(name),
        };
    }
    wrapper
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_of_a_subdirectory_follows_that_of_its_parent() {
        let rules = Rules::from_iter([("/a \")/.git".into(), Access::Writable), ("/a \")".into(), Access::Denied)]);
        let wrapper = wrap_command(Command::new("sh").arg("-c"), &rules);
        let profile = "(version 1)(allow default)\
            (deny file-write* (subpath (param \"P0\")))(deny file-read-data (subpath (param \"P0\")))\
            (allow file-write* (subpath (param \"P1\")))(allow file-read-data (subpath (param \"P1\")))";
        let expected = ["-D", "P0=/a \")", "-D", "P1=/a \")/.git", "-p", profile, "--", "sh", "-c"];
        assert_eq!(wrapper.get_args().collect::<Vec<_>>(), expected);
    }
}
