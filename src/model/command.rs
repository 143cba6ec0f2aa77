//! Writing a command so that it is safe to paste.

use std::borrow::Cow;

pub fn command_line<'w>(program: &str, words: impl Iterator<Item = &'w str>) -> String {
    words.fold(program.to_owned(), |line, word| format!("{line} {}", quoted(word)))
}

/// Names come from the cluster or the cloud, and must stay one word in a shell.
fn quoted(word: &str) -> Cow<'_, str> {
    // `shlex` would also quote every `--flag=a,b`, which is only needed in a command's first word.
    if !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c))
    {
        return Cow::Borrowed(word);
    }
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL is ever refused")
}
