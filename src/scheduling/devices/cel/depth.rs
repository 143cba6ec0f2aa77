//! Refuses an expression that would overflow the stack in the parser.
//!
//! The parser limits nesting, but builds a chain such as `1 + 1 + 1` in full before it looks at it.

/// Parsing and evaluating take much of the stack for each level.
pub(super) const DEEPEST: u16 = 24;
const LONGEST_CHAIN: usize = 150;

/// What stands between one pair of brackets.
#[derive(Default)]
struct Level {
    /// The operators since the last `,`, `&&` or `||`, with those of the brackets among them.
    chain: usize,
    longest: usize,
}

pub(super) fn is_too_deep(text: &str) -> bool {
    let (mut outer, mut level) = (Vec::new(), Level::default());
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\'' | b'"' => skip_string(&mut bytes, byte),
            b'(' | b'[' | b'{' => outer.push(std::mem::take(&mut level)),
            b')' | b']' | b'}' => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.chain += inner.longest + 1;
            }
            b',' | b'&' | b'|' => level.chain = 0,
            b'_' => {}
            _ => level.chain += usize::from(byte.is_ascii_punctuation()),
        }
        level.longest = level.longest.max(level.chain);
        if level.longest > LONGEST_CHAIN || outer.len() > DEEPEST.into() {
            return true;
        }
    }
    false
}

fn skip_string(bytes: &mut impl Iterator<Item = u8>, quote: u8) {
    while let Some(byte) = bytes.next().filter(|byte| *byte != quote) {
        if byte == b'\\' {
            bytes.next();
        }
    }
}
