//! Running commands as a person would: in a shell, on saved files, or pasted from advice.

use std::process::Command;

use serde_json::Value;

use super::cluster::TestCluster;
use super::control_plane::ADMIN_TOKEN;
use super::items;
use super::run::{Run, Running, binary};

/// Returns the file's path.
pub fn save(cluster: &TestCluster, name: &str, text: &str) -> String {
    let path = cluster.plane.directory.join(name);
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
        let name = finding["target"]["name"]
            .as_str()
            .map_or("cluster", |name| name.rsplit('/').next().unwrap());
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
pub fn shell(cluster: &TestCluster, script: &str) -> Command {
    let (folder, plane) = (cluster.plane.directory.join("bin"), &cluster.plane);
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
pub fn paste(cluster: &TestCluster, command: &Value) -> Run {
    cluster.finish(Running::start(&mut shell(cluster, command.as_str().unwrap()))).exits(0)
}
