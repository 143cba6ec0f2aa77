//! One run of the built binary.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use super::binary::binary;
use super::http::Request;
use super::{items, wait_until};

pub struct Running {
    child: Child,
    outputs: [File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(outputs[0].try_clone().unwrap())
            .stderr(outputs[1].try_clone().unwrap())
            .spawn()
            .unwrap();
        Self { child, outputs }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `meanwhile` is called over and over until the process ends.
    pub fn finish(mut self, mut meanwhile: impl FnMut()) -> Run {
        // It makes requests, so it is called less often than the process is checked.
        let mut next_call = Instant::now();
        wait_until("autoscale exits", || {
            if Instant::now() >= next_call {
                meanwhile();
                next_call = Instant::now() + Duration::from_millis(200);
            }
            self.child.try_wait().unwrap().is_some()
        });
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        assert!(!stderr.contains("panicked"), "{stderr}");
        Run {
            code: self.child.wait().unwrap().code(),
            report: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
            requests: Vec::new(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has usually ended by itself.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// `name` is like `TERM`.
pub fn signal(process: u32, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {process}")])
            .status()
            .unwrap()
            .success()
    );
}

pub struct Run {
    /// Absent when a signal ended it.
    pub code: Option<i32>,
    pub report: Value,
    pub stdout: String,
    pub stderr: String,
    /// What it asked of the workload cluster.
    pub requests: Vec<Request>,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Exit code 0 and no error in the report.
    #[track_caller]
    pub fn cleanly(self) -> Self {
        assert_eq!(self.errors(), [""; 0], "{}", self.stdout);
        self.exits(0)
    }

    /// Each action but bookkeeping, like `scale-up web 1->3 done` or `drain-node web-2
    /// in-progress`.
    pub fn actions(&self) -> Vec<String> {
        let describe = |action: &Value| {
            let sizes = if action["before"].is_number() {
                format!(" {}->{}", action["before"], action["after"])
            } else {
                String::new()
            };
            let result = action["result"]["status"]
                .as_str()
                .map(|status| format!(" {status}"))
                .unwrap_or_default();
            format!(
                "{} {}{sizes}{result}",
                action["kind"].as_str().unwrap(),
                short_name(&action["target"])
            )
        };
        items(&self.report["actions"])
            .iter()
            .filter(|action| action["kind"] != "remember")
            .map(describe)
            .collect()
    }

    /// Like `group-unreadable web`.
    pub fn errors(&self) -> Vec<String> {
        items(&self.report["errors"])
            .iter()
            .map(|error| {
                format!("{} {}", error["reason"].as_str().unwrap(), short_name(&error["target"]))
            })
            .collect()
    }

    #[track_caller]
    pub fn node_reason(&self, node: &str) -> &str {
        let finding = items(&self.report["nodes"]).iter().find(|finding| finding["name"] == node);
        finding.unwrap_or_else(|| panic!("no finding for {node} in {}", self.stdout))["reason"]
            .as_str()
            .unwrap()
    }

    pub fn writes(&self) -> Vec<&Request> {
        self.requests.iter().filter(|request| request.method != "GET").collect()
    }
}

fn short_name(target: &Value) -> &str {
    target["name"].as_str().map_or("cluster", |name| name.rsplit('/').next().unwrap())
}
