//! Making text from models and commands safe to show, and short enough to keep.

use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::Millis;

/// Controls, and the marks that reorder or break a terminal line.
fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fff9}'..='\u{fffb}')
}

/// Drops escape sequences and controls. Newlines and tabs stay.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    // Piece by piece, so that an unterminated sequence cannot swallow the rest of the text.
    for piece in text.split_inclusive(['\n', '\t']) {
        let body = piece.strip_suffix(['\n', '\t']).unwrap_or(piece);
        if body.contains(is_hazard) {
            out.extend(strip_ansi_escapes::strip_str(body).chars().filter(|c| !is_hazard(*c)));
        } else {
            out.push_str(body);
        }
        out.push_str(&piece[body.len()..]);
    }
    out
}

/// [`plain`] text on one line.
pub fn line(text: &str) -> String {
    plain(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first `limit` characters, ending in an ellipsis if there were more.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

pub fn within(field: &str, value: &str, limit: usize) -> crate::Result<()> {
    match value.chars().count() {
        length if length > limit => Err(format!("{field} has {length} characters; the limit is {limit}.")),
        _ => Ok(()),
    }
}

/// The last `limit` characters.
pub fn tail(text: &str, limit: usize) -> &str {
    text.char_indices().rev().nth(limit).map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

/// The first line that says something, to stand for the whole text.
pub fn gist(text: &str, limit: usize) -> String {
    cut(&text.lines().map(line).find(|line| !line.is_empty()).unwrap_or_default(), limit)
}

/// Words joined by hyphens.
pub fn slug(text: &str, keep: impl Fn(char) -> bool) -> String {
    text.split(|c| !keep(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// `wanted`, or the first of `wanted-2`, `wanted-3`… that is free.
pub fn unused(wanted: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut name = wanted.to_owned();
    let mut number = 1;
    while taken(&name) {
        number += 1;
        name = format!("{wanted}-{number}");
    }
    name
}

/// Equal but for case and punctuation, as `In Progress` and `in_progress` are.
pub fn alike(a: &str, b: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// `word` as one argument of a POSIX shell command.
pub fn quote_for_shell(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A list for an error message, which stays short however many items there are.
pub fn listing<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 30;
    let items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    match items.len() {
        0 => "none".into(),
        1..=SHOWN => items.join(", "),
        all => format!("{} and {} more", items[..SHOWN].join(", "), all - SHOWN),
    }
}

pub fn duration(millis: Millis) -> String {
    match millis / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn money(usd: f64) -> String {
    if usd > 0.0 && usd < 0.005 { format!("${usd:.4}") } else { format!("${:.2}", usd.abs()) }
}

/// Stored in sessions and compared between builds, which the standard library's hasher does not allow for.
pub fn digest(value: impl Hash) -> String {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_same_with_every_compiler() {
        assert_eq!(digest("kelpie"), "e3af280811759a9d");
    }

    #[test]
    fn terminal_controls_are_dropped_and_words_kept() {
        for (dirty, clean) in [
            ("\x1b[31mred\x1b[0m", "red"),
            ("a\x1b]0;title\x07b", "ab"),
            ("a\x1b]52;c;never ends\nnext", "a\nnext"),
            ("tab\there\r\n", "tab\there\n"),
            ("\u{202e}日本語\0", "日本語"),
        ] {
            assert_eq!(plain(dirty), clean);
        }
        assert_eq!(line(" a\u{2028}b\n\tc "), "a b c");
    }

    #[test]
    fn cuts_count_characters() {
        assert_eq!(cut("日本語です", 3), "日本…");
        assert_eq!(cut("日本語", 3), "日本語");
        assert_eq!(tail("日本語です", 2), "です");
    }
}
