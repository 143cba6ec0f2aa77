//! What is read of a group's Machines: their errors, their revision, and whether they can be named.

use serde_json::{Value, json};

use super::{NOW, annotated, answer, group, infrastructure, machine, owned_by, read_group};

const NO_STOCK: &str = "api error InsufficientInstanceCapacity";

fn failing(kind: &str, message: &str) -> Value {
    let condition = json!({ "type": kind, "status": "False", "reason": "InstanceProvisionFailed", "message": message });
    json!({ "conditions": [condition] })
}

/// Where v1beta2 and v1beta1 keep their own conditions and each other's.
fn in_each_place(status: Value) -> [Value; 3] {
    [status.clone(), json!({ "v1beta2": status }), json!({ "deprecated": { "v1beta1": status } })]
}

fn instance(status: Value) -> Value {
    let web = group("MachineSet", 1);
    read_group(&[machine(&web, "web-1", status), web])["instances"][0].take()
}

fn each(group: &Value, field: &str) -> Vec<bool> {
    group["instances"].as_array().unwrap().iter().map(|instance| instance[field] == true).collect()
}

#[test]
fn a_shortage_fails_a_machine_and_another_error_is_only_shown() {
    for status in in_each_place(failing("InfrastructureReady", NO_STOCK)) {
        let failed =
            json!({ "failed": { "code": "InstanceProvisionFailed", "message": NO_STOCK } });
        assert_eq!(instance(status)["phase"], failed);
    }
    for kind in ["InfrastructureReady", "BootstrapConfigReady", "BootstrapReady"] {
        let waiting = instance(failing(kind, "no such\nimage"));
        assert_eq!(waiting["provisioningError"]["message"], "no such image");
        assert!(waiting["phase"].is_null());
    }
    assert!(instance(failing("NodeHealthy", "no Node"))["provisioningError"].is_null());
}

#[test]
fn a_machine_that_has_joined_is_not_failed_by_a_condition() {
    let web = group("MachineSet", 1);
    let mut joined = machine(&web, "web-1", failing("InfrastructureReady", NO_STOCK));
    joined["status"]["nodeRef"] = json!({ "name": "node" });
    let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "node" } });
    let instance = read_group(&[web, joined, node])["instances"][0].take();
    assert_eq!((&instance["node"], &instance["phase"]), (&json!("node"), &Value::Null));
}

#[test]
fn the_cause_behind_a_count_of_steps_is_read_from_one_infrastructure_machine() {
    let web = group("MachineSet", 2);
    let [first, second] = ["web-1", "web-2"]
        .map(|name| machine(&web, name, failing("InfrastructureReady", "0 of 2 completed")));
    let vm = infrastructure("Vm", "web-1", failing("InstanceReady", NO_STOCK));
    let unread = read_group(&[web.clone(), first.clone()]);
    assert_eq!(unread["instances"][0]["provisioningError"]["code"], "InstanceProvisionFailed");
    assert_eq!(
        read_group(&[web, first, second, vm])["instances"][1]["phase"]["failed"]["message"],
        NO_STOCK
    );
}

#[test]
fn a_replica_without_a_machine_has_its_error_on_the_pool_or_the_set() {
    let state = json!({ "version": 1, "scaleUp": { "from": 0, "to": 2, "at": NOW } }).to_string();
    for (kind, condition) in
        [("MachinePool", "InfrastructureReady"), ("MachineSet", "MachinesCreated")]
    {
        let report = |status: Value| {
            let mut web = annotated(group(kind, 2), "autoscale/group-state", &state);
            web["status"] = status;
            answer("", &[web])
        };
        for status in in_each_place(failing(condition, NO_STOCK)) {
            assert_eq!(
                report(status)["groups"][0]["backoff"]["code"],
                "InstanceProvisionFailed",
                "{kind}"
            );
        }
        let waiting = report(failing(condition, "no such image"));
        assert!(waiting["groups"][0]["backoff"].is_null());
        assert!(
            waiting["errors"][0]["message"].as_str().unwrap().ends_with("no such image"),
            "{waiting}"
        );
    }
}

#[test]
fn a_machine_of_an_older_template_is_outdated() {
    let web = group("MachineDeployment", 2);
    let outdated = |change: fn(&mut Value)| {
        let [mut old, mut new] = [(); 2].map(|()| owned_by(&web, group("MachineSet", 1)));
        old["metadata"]["name"] = json!("old");
        new["metadata"]["name"] = json!("new");
        change(&mut old["spec"]["template"]["spec"]);
        let objects = [
            machine(&old, "web-1", json!({})),
            machine(&new, "web-2", json!({})),
            old,
            new,
            web.clone(),
        ];
        // Listed by MachineSet, `new` first.
        each(&read_group(&objects), "outdated")
    };
    assert_eq!(outdated(|spec| spec["infrastructureRef"]["name"] = json!("tiny")), [false, true]);
    assert_eq!(
        outdated(|spec| spec["bootstrap"]["configRef"]["name"] = json!("older")),
        [false, true]
    );
    assert_eq!(outdated(|spec| spec["minReadySeconds"] = json!(5)), [false, false]);
}

#[test]
fn in_a_machine_set_of_its_own_the_infrastructure_machines_say_which_are_outdated() {
    for old in 0..=4 {
        let web = group("MachineSet", 4);
        let mut objects = vec![web.clone()];
        for number in 0..4 {
            let (name, template) =
                (format!("web-{number}"), if number < old { "tiny" } else { "small" });
            objects.push(machine(&web, &name, json!({})));
            objects.push(annotated(
                infrastructure("Vm", &name, json!({})),
                "cluster.x-k8s.io/cloned-from-name",
                template,
            ));
        }
        assert_eq!(
            each(&read_group(&objects), "outdated"),
            [0, 1, 2, 3].map(|number| number < old)
        );
    }
}

#[test]
fn a_pools_provider_picks_the_victim_unless_its_kind_is_known_to_obey_the_mark() {
    let provider_picks = |kind: &str, flags: &str| {
        let mut pool = group("MachinePool", 1);
        pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"] = json!(kind);
        let snapshot =
            answer(&format!("snapshot {flags}"), &[machine(&pool, "web-1", json!({})), pool]);
        each(&snapshot["snapshot"]["inventory"]["groups"][0], "anonymous") == [true]
    };
    assert!(provider_picks("AWSMachinePool", ""));
    assert!(!provider_picks("OCIMachinePool", "--clusterapi-delete-machine-kinds=OCIMachinePool"));
    for kind in ["AzureMachinePool", "DockerMachinePool", "DevMachinePool"] {
        assert!(!provider_picks(kind, ""), "{kind}");
    }
}
