//! What can be checked of the Dockerfile without building it.

use std::process::Command;

use crate::support::commands::read;

#[test]
fn cargo_accepts_the_files_that_the_dockerfile_copies() {
    let (dockerfile, folder) = (read("Dockerfile"), tempfile::tempdir().unwrap());
    let copies =
        dockerfile.lines().filter_map(|line| line.strip_prefix("COPY ")).filter(|rest| !rest.starts_with("--from"));
    for source in copies.flat_map(|rest| rest.split(' ').rev().skip(1)) {
        assert!(read(".dockerignore").lines().any(|line| line == format!("!{source}")), "{source} is ignored");
        assert!(Command::new("cp").args(["-R", source]).arg(folder.path()).status().unwrap().success());
    }
    // Cargo looks for the binary only once it has accepted the manifest, and then has nothing to build.
    let mut build = Command::new(env!("CARGO"));
    let output = build.args(["build", "--offline", "--locked", "--bin=none"]).current_dir(&folder).output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(complaint.contains("no bin target named `none`"), "{complaint}");
}
