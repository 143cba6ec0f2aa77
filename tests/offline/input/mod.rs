//! Input that is untidy, damaged or meant to do harm.

mod checks;
mod files;
mod parsers;
