//! Running commands as a person would: in a shell, on saved files, or pasted from advice.

use std::process::Command;

use serde_json::Value;

use super::control_plane::ADMIN_TOKEN;
use super::items;
use super::run::{Run, Running, binary};
use super::stage::Stage;

/// Returns the file's path.
pub fn save(stage: &Stage, name: &str, text: &str) -> String {
    let path = stage.plane.directory.join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

/// With no cluster to reach.
pub fn offline(flags: &str) -> Run {
    Running::start(binary().arg("--output=json").args(flags.split_whitespace())).finish(|| {})
}

/// Like `critical backoff web done`.
pub fn findings(list: &Value) -> Vec<String> {
    let describe = |finding: &Value| {
        let name = finding["target"]["name"].as_str().map_or("cluster", |name| name.rsplit('/').next().unwrap());
        let words = [
            finding["severity"].as_str(),
            finding["reason"].as_str(),
            Some(name),
            finding["result"]["status"].as_str(),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    items(list).iter().map(describe).collect()
}

/// A shell as the admin, with `autoscale` and the control plane's programs on its PATH.
pub fn shell(stage: &Stage, script: &str) -> Command {
    let (folder, plane) = (stage.plane.directory.join("bin"), &stage.plane);
    std::fs::create_dir_all(&folder).unwrap();
    if !folder.join("autoscale").exists() {
        std::os::unix::fs::symlink(binary().get_program(), folder.join("autoscale")).unwrap();
    }
    let programs = std::env::var("CONTROL_PLANE_PATH").or_else(|_| std::env::var("PATH")).unwrap();
    let mut command = Command::new("bash");
    command.env_clear().args(["-eo", "pipefail", "-c", script]).env("HOME", &plane.directory);
    command.env("PATH", format!("{}:{programs}", folder.display()));
    command.env("KUBECONFIG", plane.kubeconfig("admin", &plane.url, ADMIN_TOKEN));
    command
}

/// Pastes a command that autoscale has printed.
#[track_caller]
pub fn paste(stage: &Stage, command: &Value) -> Run {
    stage.finish(Running::start(&mut shell(stage, command.as_str().unwrap()))).exits(0)
}
