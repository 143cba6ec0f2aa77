//! The binary under test, for every suite.

use std::process::Command;

/// The binary, with none of this machine's variables. `AUTOSCALE_BINARY` names another build of it.
pub fn binary() -> Command {
    let mut command = Command::new(
        std::env::var_os("AUTOSCALE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_autoscale").into()),
    );
    command.env_clear();
    command
}
