//! Asks the person at the terminal.

use std::io::{self, IsTerminal, Write};

use crate::cli::Error;
use crate::report::style::inert;

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows what the question is about, and returns the answer in lower case. A failure gives none.
pub fn ask(details: &str, question: &str) -> String {
    let mut answer = String::new();
    let asked = write!(anstream::stderr(), "{details}\n{} ", inert(question));
    match asked.and_then(|()| io::stdin().read_line(&mut answer)) {
        Ok(_) => answer.trim().to_lowercase(),
        Err(_) => String::new(),
    }
}

pub fn is_yes(answer: &str) -> bool {
    matches!(answer, "y" | "yes")
}

pub fn no_terminal() -> Error {
    Error::usage("nothing was changed: there is no terminal to ask on; pass --yes or --dry-run")
}

pub fn declined() -> Error {
    Error::Failed("nothing was changed, because the answer was not yes".into())
}
