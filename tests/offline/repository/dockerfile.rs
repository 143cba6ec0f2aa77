//! What can be checked of the Dockerfile without a container engine. No image is built.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{captures, files};
use crate::support::commands::read;

/// A folder with only the files that the Dockerfile copies from the checkout.
fn copied_files() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for sources in captures(r"(?m)^COPY ([^-].*) \S+$", &read("Dockerfile")) {
        for source in sources.split(' ') {
            assert!(
                read(".dockerignore").lines().any(|line| line == format!("!{source}")),
                "{source} is ignored"
            );
            assert!(
                Command::new("cp")
                    .args(["-R", source])
                    .arg(folder.path())
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    folder
}

#[test]
fn cargo_accepts_the_manifest_with_only_the_copied_files() {
    let folder = copied_files();
    // Cargo looks for the binary only once it has accepted the manifest, and then has nothing to
    // build.
    let mut build = Command::new(env!("CARGO"));
    let output = build
        .args(["build", "--offline", "--locked", "--bin=none"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(complaint.contains("no bin target named `none`"), "{complaint}");
}

#[test]
fn the_copied_files_hold_all_that_the_source_embeds() {
    let folder = copied_files();
    assert!(folder.path().join("src/main.rs").exists());
    for path in files(&folder.path().join("src"), "rs") {
        let pattern = r#"(?:include(?:_str|_bytes)?!\(\s*|#\[path = )"([^"]+)""#;
        for embedded in captures(pattern, &fs::read_to_string(&path).unwrap()) {
            assert!(
                path.with_file_name(&embedded).exists(),
                "{} embeds {embedded}",
                path.display()
            );
        }
    }
}

#[test]
fn the_build_image_has_the_rust_version_of_the_manifest() {
    assert_eq!(
        captures(r"BUILD_IMAGE=rust:([0-9.]+)", &read("Dockerfile")),
        [env!("CARGO_PKG_RUST_VERSION")]
    );
}

#[test]
fn the_jobs_run_as_the_user_of_the_image() {
    let manifests =
        ["yaml", "tpl"].into_iter().flat_map(|extension| files(Path::new("jobs"), extension));
    let mut users: Vec<String> = manifests
        .flat_map(|path| captures(r"runAsUser: (\d+)", &fs::read_to_string(path).unwrap()))
        .collect();
    users.dedup();
    assert_eq!(users.len(), 1, "{users:?}");
    assert_eq!(captures(r"(?m)^USER (\d+)", &read("Dockerfile")), users);
}
