//! What the commands print.

mod foreign_text;
mod views;
