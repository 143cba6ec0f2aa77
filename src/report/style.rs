//! Colours and tables for terminals. The colours are stripped again where stdout is not one.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const PLAIN: Style = Style::new();

/// Whether the character can move the cursor, start a line, reorder the text around it, or hide in
/// it. The two joiners, U+200C and U+200D, are part of ordinary spelling.
pub fn is_active(c: char) -> bool {
    let is_direction_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_line_break = matches!(c, '\u{2028}' | '\u{2029}');
    let is_invisible = matches!(
        c,
        '\u{ad}' | '\u{180e}' | '\u{200b}' | '\u{2060}'..='\u{2065}' | '\u{206a}'..='\u{206f}' | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e007f}'
    );
    c.is_control() || is_direction_mark || is_line_break || is_invisible
}

/// Text from the cluster or the cloud, with every active character spelt out.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", inert(text))
}

/// Lays out aligned columns, each row in one colour.
pub fn table(rows: impl IntoIterator<Item = (Style, Vec<String>)>) -> String {
    let (mut table, mut styles) = (Table::new(), Vec::new());
    table.load_style(presets::NOTHING);
    for (style, cells) in rows {
        table.add_row(cells.iter().map(|cell| inert(cell)));
        styles.push(style);
    }
    table
        .lines()
        .zip(styles)
        .map(|(line, style)| format!(" {style}{}{style:#}\n", line.trim_end()))
        .collect()
}

/// A titled block, or nothing when it has no content.
pub fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        String::new()
    } else {
        format!("\n{}\n{content}", paint(HEADING, title))
    }
}
