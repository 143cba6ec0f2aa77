//! `scale`, and a maximum of 0.

use super::{NONE, assert_has, person};
use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::findings;

#[test]
fn a_minimum_begins_later_is_cut_short_and_can_be_cancelled() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: 3, ..group("web", 0) });
    let tried = person(&cluster, "scale group/web --min 2 --for 3h --dry-run").exits(0);
    assert_eq!(
        (tried.report["nextActions"][0]["after"].as_u64(), tried.writes().len()),
        (Some(2), 0)
    );
    person(&cluster, "scale group/web --min 2 --until 2020-01-01T00:00:00Z").exits(2);

    let set = person(&cluster, "scale group/web --min 14 --start 10m --for 3h -o text").exits(0);
    assert_has(&set.stdout, "maximum of 3 cuts short the minimum of 14");
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), NONE);
    cluster.proxy.advance(11);
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), ["scale-up web 0->3 done"]);
    cluster.capi.reconcile();
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("web-1"), "requested-minimum");
    assert_eq!(findings(&cluster.run("status").report["attention"]), ["warning at-maximum web"]);
    assert_has(
        &cluster.run("explain node/web-1").stdout,
        "scale group/MachineDeployment/default/web",
    );

    person(&cluster, "scale group/web --cancel --detailed-exit-code").exits(3);
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.capi.size("web"), 0);
}

#[test]
fn status_names_a_group_with_a_maximum_of_0_whatever_its_minimum() {
    let cluster = TestCluster::new();
    for (name, min, max) in [("off", 0, 0), ("on", 0, 3), ("shut", 2, 0)] {
        cluster.capi.add(Group { min, max, ..group(name, 0) });
    }
    cluster.run("").cleanly();
    let attention = findings(&cluster.run("status").report["attention"]);
    assert_eq!(attention, ["note switched-off off", "note switched-off shut"]);
}
