//! What a file's name says about its contents.

use std::path::Path;

const DEPENDENCY_DIRECTORIES: [&str; 3] = ["node_modules", "bower_components", "__pypackages__"];
/// Tools that regenerate these do not mark them with `CACHEDIR.TAG`.
const CACHE_DIRECTORIES: [&str; 15] = [
    "__pycache__",
    ".angular",
    ".dart_tool",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".nx",
    ".parcel-cache",
    ".pytest_cache",
    ".svelte-kit",
    ".tox",
    ".turbo",
];
const CACHE_FILES: [&str; 4] = [".DS_Store", ".eslintcache", ".stylelintcache", "install-state.gz"];
const SECRET_FILES: [&str; 7] =
    [".npmrc", ".netrc", ".pypirc", ".pgpass", ".dev.vars", "auth.json", "local.properties"];
const SECRET_NAME_PARTS: [&str; 8] = ["env", "envrc", "key", "keys", "pem", "tfvars", "token", "local"];

fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|it| extension == *it))
}

pub fn is_dependency_directory_name(path: &Path) -> bool {
    DEPENDENCY_DIRECTORIES.contains(&get_file_name(path))
}

pub fn is_cache_directory_name(path: &Path) -> bool {
    CACHE_DIRECTORIES.contains(&get_file_name(path)) || has_extension(path, &["egg-info"]) || path.ends_with(".husky/_")
}

pub fn is_cache_file_name(path: &Path) -> bool {
    CACHE_FILES.contains(&get_file_name(path)) || has_extension(path, &["pyc", "tsbuildinfo"])
}

/// `core`, `core.1234` or `name.core`.
pub fn is_core_dump_name(path: &Path) -> bool {
    let name = get_file_name(path);
    let has_process_id =
        name.strip_prefix("core.").is_some_and(|suffix| suffix.starts_with(|it: char| it.is_numeric()));
    name == "core" || has_process_id || has_extension(path, &["core"])
}

pub fn is_lock_file_name(path: &Path) -> bool {
    has_extension(path, &["lock", "lockb"]) || get_file_name(path).contains("-lock.")
}

/// Whether a change to this file changes what a package manager installs.
pub fn is_manifest_name(path: &Path) -> bool {
    const NAMES: [&str; 7] = [
        "package.json",
        "pnpm-workspace.yaml",
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "Pipfile",
        "environment.yml",
    ];
    NAMES.contains(&get_file_name(path))
        || is_lock_file_name(path)
        || has_extension(path, &["patch"])
        || path.to_string_lossy().contains("requirements")
}

pub fn is_configuration_file_name(path: &Path) -> bool {
    has_extension(path, &["cfg", "conf", "ini", "json", "properties", "toml", "yaml", "yml"])
}

/// Whether a file of this name conventionally holds credentials.
pub fn is_secret_file_name(path: &Path) -> bool {
    let name = get_file_name(path).to_lowercase();
    SECRET_FILES.contains(&name.as_str())
        || name.starts_with("id_")
        || ["secret", "credential"].iter().any(|part| name.contains(part))
        || name.split(['.', '-', '_']).any(|part| SECRET_NAME_PARTS.contains(&part))
}

/// Whether a package manager writes absolute paths into this file of a dependency directory.
pub fn has_installation_paths(path: &Path) -> bool {
    let (name, parent_name) = (get_file_name(path), path.parent().map(get_file_name).unwrap_or_default());
    matches!(parent_name, "bin" | ".bin")
        || matches!(name, "pyvenv.cfg" | "direct_url.json")
        || has_extension(path, &["pth", "egg-link"])
        || (parent_name == "site-packages" && name.contains("editable"))
        || (parent_name == "node_modules" && name.starts_with('.'))
}
