//! `pause`, `resume`, `scale`, `remove` and `adopt`.

use clap::ArgMatches;

use super::{Call, Error};

pub enum Options {}

impl Options {
    pub(super) fn read(_name: &str, _matches: &ArgMatches) -> Result<Option<Self>, String> {
        Ok(None)
    }
}

pub(super) fn definitions(_program: &str) -> Vec<clap::Command> {
    Vec::new()
}

pub(super) async fn run(_call: &Call, options: &Options) -> Result<u8, Error> {
    match *options {}
}
