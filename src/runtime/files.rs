//! Reads text files as people save them: any line ending, a byte-order mark, UTF-16.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Far above any real settings file, scenario or kubeconfig.
pub const SMALL_FILE_LIMIT: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{name} is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { name: String, limit: u64 },
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name} is not UTF-8 or UTF-16 text; save it as UTF-8")]
    NotText { name: String },
}

/// Names the file for a message.
pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Reads the text of a file, or of standard input for `-`.
pub fn read_text(path: &Path, limit: u64) -> Result<String, FileError> {
    let name = name_of(path);
    if path.metadata().is_ok_and(|file| file.len() > limit) {
        return Err(FileError::TooLarge { name, limit });
    }
    let bytes = match read_at_most(path, limit + 1) {
        Ok(bytes) if bytes.len() as u64 > limit => return Err(FileError::TooLarge { name, limit }),
        Ok(bytes) => bytes,
        Err(cause) => return Err(FileError::Unreadable { name, cause }),
    };
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // UTF-16 without its byte-order mark passes for UTF-8 with a zero after each letter.
    if is_malformed || text.contains('\0') {
        return Err(FileError::NotText { name });
    }
    Ok(text.into_owned())
}

fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
