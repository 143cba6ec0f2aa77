//! A ConfigMap with a typo, on a live cluster.

use crate::support::cluster::TestCluster;
use crate::support::commands::findings;

#[test]
fn commands_that_read_lead_with_it_and_nothing_writes() {
    let cluster = TestCluster::with_work_to_do(2);
    assert_eq!(cluster.run("validate").exits(0).report["valid"], true);
    cluster.store_settings(
        "scale-down-enabeld: false\nexpander: cheap\ngroups: [{match: ., hourly-price: 2}]\n",
    );

    let checked = cluster.run("validate").exits(2).report;
    assert_eq!(checked["inputs"][0]["errors"].as_array().unwrap().len(), 2);
    for (command, list) in [("status", "attention"), ("unstick --dry-run", "findings")] {
        let report = cluster.run(command).exits(0).report;
        assert_eq!(findings(&report[list])[..2], ["critical invalid-configuration cluster"; 2]);
    }
    for command in ["cost", "explain group/grows", "snapshot"] {
        let report = cluster.run(command).exits(0).report;
        assert_eq!(report["settingsErrors"], checked["inputs"][0]["errors"], "{command}");
    }
    for command in ["", "--dry-run", "unstick --yes", "--watch 2s"] {
        assert_eq!(cluster.run(command).exits(2).writes().len(), 0, "{command}");
    }
    assert_eq!(cluster.capi.size("grows"), 0);
}
