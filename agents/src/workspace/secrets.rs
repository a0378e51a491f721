//! Recognizes the credentials in the user's copied files, to keep them out of commits and backups.

use std::collections::BTreeMap;

/// A key is sensitive if it ends in one of these. `MAX_TOKENS` and `TOKEN_URL` are not.
const SENSITIVE_KEY_SUFFIXES: [&str; 10] =
    ["key", "token", "secret", "password", "passwd", "pass", "pwd", "credential", "credentials", "keybase"];
/// Shorter values, such as `postgres`, also occur as ordinary words.
const MIN_VALUE_LENGTH: usize = 16;
const MIN_VALUE_LENGTH_WITH_DIGIT: usize = 10;
const MIN_OPAQUE_LINE_LENGTH: usize = 32;

/// Maps each secret string to a description that does not reveal it.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, String>);

/// Whether `text` is a URL with a password.
pub fn has_url_password(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, suffix)| suffix.split('/').next());
    authority.and_then(|authority| authority.split_once('@')).is_some_and(|(user, _)| user.contains(':'))
}

pub fn is_sensitive_key(key: &str) -> bool {
    let key: String = key.to_lowercase().chars().filter(|it| it.is_alphabetic()).collect();
    // In data files, `key` alone is the name of an entry.
    key != "key" && SENSITIVE_KEY_SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
}

/// Whether `value` is a literal that could be a credential, as opposed to a flag, a number or an expression.
fn is_opaque_value(value: &str) -> bool {
    value.contains(char::is_alphabetic)
        && !value.contains([' ', '(', '{', '['])
        && !["true", "false", "null", "none"].contains(&value.to_lowercase().as_str())
}

impl Secrets {
    pub fn add_file(&mut self, file_name: &str, contents: &str) {
        for line in contents.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let is_base64 = line.chars().all(|it| it.is_ascii_alphanumeric() || "+/=".contains(it));
            if is_base64 && line.len() >= MIN_OPAQUE_LINE_LENGTH && !line.trim_end_matches('=').contains('=') {
                self.0.insert(line.into(), format!("a key from {file_name}"));
            }
            let Some((key, value)) = line.split_once(['=', ':']) else { continue };
            let [key, value] = [key, value].map(|text| text.trim_matches([' ', '\t', '"', '\'', ',', ';']));
            if is_opaque_value(value) && (is_sensitive_key(key) || has_url_password(value)) {
                let has_digit = value.contains(|it: char| it.is_ascii_digit());
                let min_length = if has_digit { MIN_VALUE_LENGTH_WITH_DIGIT } else { MIN_VALUE_LENGTH };
                let secret = if value.len() >= min_length { value } else { line };
                self.0.insert(secret.into(), format!("the value of {key} from {file_name}"));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each secret that `text` contains, with its description.
    pub fn find_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.0.iter().filter(|(secret, _)| text.contains(*secret))
    }

    pub fn redact_text(&self, text: &str) -> String {
        self.0.keys().fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
