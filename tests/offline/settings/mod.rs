//! How settings are read and checked.

mod groups;
