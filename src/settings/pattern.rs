//! A regular expression for the names of groups, in bounded memory.

use std::fmt::{self, Display};
use std::str::FromStr;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition,
};

/// Enough for a choice among hundreds of names.
const MOST_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    compiled: Regex,
}

impl Pattern {
    pub fn is_match(&self, name: &str) -> bool {
        self.compiled.is_match(name)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = regex_syntax::parse(text).map_err(|error| {
            // The crate draws a picture of the pattern above its last line.
            let error = error.to_string();
            let fault = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{text:?} is not a regular expression ({fault}); .* matches any text")
        })?;
        let compiled =
            RegexBuilder::new(&for_ascii(parsed).to_string()).size_limit(MOST_BYTES).build();
        let compiled = compiled.map_err(|_| {
            format!("the regular expression {text:?} is too large; use + in place of large counts")
        })?;
        Ok(Self { text: text.to_owned(), compiled })
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The names of groups are ASCII, and `\w{1,40}` over all of Unicode compiles to megabytes.
fn for_ascii(expression: Hir) -> Hir {
    match expression.into_kind() {
        HirKind::Class(Class::Unicode(mut class)) => {
            class.intersect(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Class(class) => Hir::class(class),
        HirKind::Capture(group) => for_ascii(*group.sub),
        HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
            let mut sub = for_ascii(*sub);
            // Without a group, `(a+)?` would be written out as `a+?`.
            if matches!(sub.kind(), HirKind::Repetition(_)) {
                sub = Hir::capture(Capture { index: 1, name: None, sub: Box::new(sub) });
            }
            Hir::repetition(Repetition { min, max, greedy, sub: Box::new(sub) })
        }
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(for_ascii).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.into_iter().map(for_ascii).collect()),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}
