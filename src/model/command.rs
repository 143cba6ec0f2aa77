//! Writing a command so that it is safe to paste.

use std::borrow::Cow;

pub fn command_line<'w>(program: &str, words: impl Iterator<Item = &'w str>) -> String {
    words.fold(program.to_owned(), |line, word| format!("{line} {}", quoted(word)))
}

/// Names come from the cluster or the cloud, and must stay one word in a shell.
fn quoted(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c)) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}
