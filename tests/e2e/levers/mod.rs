//! The levers and the owners of groups. People use the admin's credentials, and passes the shipped ones.

mod minimums;
mod owners;
mod pauses;
mod previews;
mod removals;

pub use owners::Second;

use crate::support::cluster::TestCluster;
use crate::support::control_plane::ADMIN_TOKEN;
use crate::support::run::Run;

const NONE: [&str; 0] = [];

/// The flag that makes a run the admin's.
pub fn admin(cluster: &TestCluster) -> String {
    let path = cluster.plane.kubeconfig("person", &cluster.proxy.url(), ADMIN_TOKEN);
    format!("--kubeconfig={}", path.display())
}

fn person(cluster: &TestCluster, words: &str) -> Run {
    cluster.run(&format!("{words} {}", admin(cluster)))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text}");
}
