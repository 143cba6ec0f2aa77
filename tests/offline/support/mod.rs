//! Running the binary, and drawing small clusters for the planner.

#[path = "../../shared/binary.rs"]
mod binary;
pub mod builder;
pub mod commands;
#[path = "../../shared/shapes.rs"]
pub mod shapes;

use std::io::Write;
use std::process::{Command, Stdio};

pub use binary::binary;

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn stdout(self) -> String {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }

    /// The one message of a run that was refused as bad usage.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert_eq!((self.code, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
        self.stderr
    }
}

pub fn autoscale(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
    finish(binary().args(arguments), stdin)
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Outcome {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A run that ends without reading closes the pipe.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

/// Those that `SEEDS` names, if it is set.
pub fn chosen_seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is like 17 or 0..100000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}
