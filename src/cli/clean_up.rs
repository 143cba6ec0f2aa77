//! `clean-up`.

use clap::ArgMatches;

use super::{Call, Error, commands};

pub struct Options {}

impl Options {
    pub(super) fn read(_matches: &ArgMatches) -> Result<Self, String> {
        Ok(Self {})
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    commands::command(program, "clean-up", "", &[])
}

pub(super) async fn run(_call: &Call, _options: &Options) -> Result<u8, Error> {
    Err(Error::usage("not built"))
}
