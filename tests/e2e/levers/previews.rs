//! The commands promise nothing that no pass will do.

use serde_json::json;

use super::{assert_has, person};
use crate::support::cluster::TestCluster;

#[test]
fn settings_that_stop_the_passes_are_named() {
    let cluster = TestCluster::with_work_to_do(2);
    for (settings, cause) in [("shadow: true", "shadow: true"), ("expandr: price", "has faults")] {
        cluster.store_settings(settings);
        for words in ["scale group/grows --min 3 --for 1h", "remove node/shrinks-1"] {
            let report = person(&cluster, &format!("{words} --dry-run")).exits(0).report;
            assert_has(&report["warnings"].to_string(), cause);
            assert_eq!(report["nextActions"], json!([]));
        }
    }
    for words in ["remove node/shrinks-1", "clean-up"] {
        let report = person(&cluster, &format!("{words} --dry-run")).exits(0).report;
        assert_has(&report["settingsErrors"].to_string(), "expandr");
    }
}

#[test]
fn remove_says_what_to_do_where_the_minimum_is_the_maximum() {
    let cluster = TestCluster::with_work_to_do(2);
    let annotations = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "1",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "1",
    });
    cluster.capi.patch("shrinks", json!({ "metadata": { "annotations": annotations } }));
    let run = person(&cluster, "remove node/shrinks-1 --dry-run").exits(0);
    assert_has(&run.stdout, "raise the maximum or lower the minimum");
}
