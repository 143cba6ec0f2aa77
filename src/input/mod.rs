//! Reads the text, YAML and JSON that people give to `autoscale`.

pub mod json;
mod settings;
mod yaml;

pub use settings::{add_good_settings, add_good_values};
pub use yaml::{DEEPEST_NESTING, YamlError, add_settings, parse_yaml};

pub use crate::runtime::files::{SMALL_FILE_LIMIT, name_of, read_text};
