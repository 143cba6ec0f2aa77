//! The docs and the other files that must keep in step with the source.

mod chart_schema;
mod dockerfile;
pub mod docs;
mod features;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let inside = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    paths
        .flat_map(inside)
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}
