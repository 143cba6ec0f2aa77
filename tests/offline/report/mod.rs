//! What the commands print.

mod foreign_text;
mod text;
mod views;
