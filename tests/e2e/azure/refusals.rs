//! Quotas, throttling, and a Resource Manager that fails or misleads.

use serde_json::json;

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{Group, Interception, error, group, pool, throttled, with_header};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::http::Response;
use crate::support::kube::CONFIG_MAPS;
use crate::support::proxy::Fault;

/// `a` and `b` can each serve the pending pods, and `a` is the first choice.
fn two_candidates(pods: usize) -> AzureCluster {
    let cluster =
        AzureCluster::with([group("a", 0), Group { vm_size: "Standard_D4ps_v5", ..group("b", 0) }]);
    cluster.deploy("shop", pods as u32, "3", json!({}));
    cluster.await_pods(0, pods);
    cluster
}

#[test]
fn what_the_family_quota_cannot_hold_goes_to_another_family_in_the_same_pass() {
    let of_size = |name, vm_size| Group { vm_size, ..group(name, 0) };
    let cluster = AzureCluster::with([
        of_size("a", "Standard_D8s_v5"),
        of_size("b", "Standard_D8s_v5"),
        of_size("c", "Standard_E8s_v5"),
    ]);
    cluster.cloud.world().quotas.insert("standardDSv5Family", (986, 1000));
    cluster.deploy("shop", 8, "7", json!({}));
    cluster.await_pods(0, 8);

    cluster.run("").cleanly();
    assert_eq!((cluster.capacity("a") + cluster.capacity("b"), cluster.capacity("c")), (1, 7));
}

#[test]
fn spot_vms_draw_on_their_own_quota_and_a_spent_one_is_named() {
    let cluster = AzureCluster::with([group("a", 0), Group { is_spot: true, ..group("b", 0) }]);
    cluster.cloud.world().quotas.extend([("cores", (100, 100)), ("lowPriorityCores", (0, 8))]);
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(0, 3);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up b 0->2 done"]);
    assert!(
        run.stdout.contains("the quota cores in westeurope (100 of 100 used)"),
        "{}",
        run.stdout
    );
}

#[test]
fn a_reservation_or_a_dedicated_host_needs_no_more_quota() {
    let id = json!({ "id": "/subscriptions/s/reserved" });
    let set =
        |name, properties| Group { set: json!({ "properties": properties }), ..group(name, 0) };
    let groups = [
        Group { pool: json!({ "capacityReservationGroupID": id["id"] }), ..pool("a", 0) },
        Group { pool: json!({ "hostGroupID": id["id"] }), ..pool("b", 0) },
        set("c", json!({ "hostGroup": id })),
        set(
            "d",
            json!({ "virtualMachineProfile": { "capacityReservation": { "capacityReservationGroup": id } } }),
        ),
        group("e", 0),
    ];
    let cluster = AzureCluster::with(groups.clone());
    cluster.cloud.world().quotas.extend([("cores", (40, 40)), ("standardDSv5Family", (40, 40))]);
    groups.iter().for_each(|group| cluster.deploy(group.name, 1, "3", only_in(group.name)));
    cluster.await_pods(0, 5);

    assert_eq!(
        cluster.run("").exits(0).actions(),
        ["a", "b", "c", "d"].map(|name| format!("scale-up {name} 0->1 done"))
    );
}

#[test]
fn a_size_that_the_subscription_may_not_have_is_skipped_until_it_may() {
    let zoned = |name, zones| Group {
        vm_size: "Standard_D8s_v5",
        set: json!({ "zones": zones }),
        ..group(name, 0)
    };
    let groups = [
        group("a", 0),
        zoned("b", json!(["1"])),
        zoned("c", json!(["1", "2"])),
        zoned("d", json!([])),
    ];
    let cluster = AzureCluster::with(groups.clone());
    let restriction = |kind, zones| json!({ "type": kind, "restrictionInfo": { "zones": zones }, "reasonCode": "NotAvailableForSubscription" });
    cluster.cloud.world().restrictions.extend([
        ("Standard_D4s_v5", restriction("Location", json!(null))),
        ("Standard_D8s_v5", restriction("Zone", json!(["1", "3"]))),
    ]);
    groups.iter().for_each(|group| cluster.deploy(group.name, 1, "3", only_in(group.name)));
    cluster.await_pods(0, 4);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up c 0->1 done", "scale-up d 0->1 done"]);
    assert!(
        finding(&run, "a")["scaleUpBlocked"]["message"]
            .to_string()
            .contains("NotAvailableForSubscription")
    );
    cluster.settle(2, 2);
    cluster.cloud.world().restrictions.clear();
    cluster.advance(61);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["scale-up a 0->1 done", "scale-up b 0->1 done"]
    );
}

#[test]
fn cores_that_aks_has_yet_to_take_are_not_promised_twice() {
    let cluster = AzureCluster::with([pool("a", 0), pool("b", 0)]);
    cluster.cloud.world().quotas.insert("standardDSv5Family", (0, 12));
    cluster.deploy("shop", 2, "3", only_in("a"));
    cluster.await_pods(0, 2);
    cluster.run("").cleanly();
    cluster.deploy("batch", 2, "3", only_in("b"));
    cluster.await_pods(0, 4);

    assert_eq!(cluster.run("").exits(0).actions(), ["scale-up b 0->1 done"]);
}

#[test]
fn a_quota_refusal_that_could_not_be_foreseen_backs_off_and_falls_back() {
    let cluster = two_candidates(2);
    cluster.cloud.world().quotas.insert("standardDSv5Family", (0, 4));
    cluster.cloud.reply("GET", "/usages", error(403, "AuthorizationFailed", "No."));

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up a 0->2 failed", "scale-up b 0->2 done"]);
    assert_says(&run, "scaling up without a quota check");
    assert_eq!(cluster.state("a")["backoff"]["code"], "OperationNotAllowed");
    assert_eq!(cluster.cloud.take_writes().len(), 2, "a refused write is not repeated");
}

#[test]
fn a_group_whose_reads_are_throttled_gets_no_write_and_no_read_until_the_stated_time() {
    let cluster = two_candidates(1);
    cluster.cloud.reply("GET", "/a/virtualMachines", throttled("OperationNotAllowed", 1200));
    let asked_of_a = || {
        cluster.cloud.take_requests().iter().filter(|it| it.path.contains("ScaleSets/a")).count()
    };

    let run = cluster.run("").exits(0);
    assert_eq!(
        (run.actions(), run.errors()),
        (vec!["scale-up b 0->1 done".into()], vec!["throttled a".into()])
    );
    assert_eq!(asked_of_a(), 1);
    cluster.settle(1, 0);
    cluster.cloud.stop_intercepting();
    cluster.advance(18);
    assert_eq!((cluster.run("").exits(0).errors(), asked_of_a()), (vec!["throttled a".into()], 0));
    cluster.advance(3);
    cluster.run("").cleanly();
}

#[test]
fn a_throttled_write_binds_later_passes() {
    let cluster = AzureCluster::with([group("web", 0)]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.cloud.reply("PATCH", "/web", throttled("OperationNotAllowed", 1200));
    assert_eq!(cluster.run("").actions(), ["scale-up web 0->1 skipped"]);

    cluster.cloud.stop_intercepting();
    cluster.advance(10);
    assert_eq!(finding(&cluster.run("").exits(0), "web")["scaleUpBlocked"]["reason"], "throttled");
    assert_eq!(cluster.cloud.take_writes().len(), 1);
    cluster.advance(11);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 0->1 done"]);
}

#[test]
fn a_limit_on_the_whole_subscription_stops_every_read() {
    let of_compute = error(
        429,
        "OperationNotAllowed",
        "Too many requests have been received for this subscription.",
    );
    for reply in [
        throttled("SubscriptionRequestsThrottled", 300),
        with_header(of_compute, "retry-after", "300"),
    ] {
        let cluster = two_candidates(1);
        cluster.cloud.reply("GET", "/a/virtualMachines", reply);
        cluster.run("");
        cluster.cloud.take_requests();

        assert_says(&cluster.run("").exits(1), "Azure asked for no such request until");
        assert_eq!(cluster.cloud.take_requests().len(), 0);
    }
}

#[test]
fn a_busy_group_is_not_backed_off_and_is_asked_again_as_soon_as_azure_allows() {
    let busy = |status, code, message| (error(status, code, message), 0);
    let cluster = AzureCluster::with([pool("web", 0)]);
    for (pods, (reply, minutes)) in (1..).zip([
        busy(
            409,
            "OperationNotAllowed",
            "Operation is not allowed: Another operation is in progress.",
        ),
        busy(
            400,
            "OperationNotAllowed",
            "Operation is not allowed because there's an in-progress update.",
        ),
        busy(409, "EtagMismatch", "Try again."),
        (throttled("TooManyRequests", 5), 1),
    ]) {
        cluster.deploy(&format!("shop{pods}"), 1, "3", json!({}));
        cluster.await_pods(pods - 1, 1);
        cluster.cloud.reply("PUT", "/web", reply);
        let growth = format!("scale-up web {}->{pods}", pods - 1);
        assert_eq!(cluster.run("").exits(0).actions(), [format!("{growth} skipped")]);
        assert!(cluster.state("web")["backoff"].is_null());

        cluster.cloud.stop_intercepting();
        cluster.advance(minutes);
        assert_eq!(cluster.run("").cleanly().actions(), [format!("{growth} done")]);
        assert_eq!(cluster.cloud.take_writes().len(), 2);
        cluster.settle(pods, 0);
    }
}

#[test]
fn a_refusal_is_reported_with_the_cause_that_its_details_hold() {
    let cluster = two_candidates(1);
    let details = json!([{ "code": "SubnetIsFull", "message": "The subnet has no address left." }]);
    let body = json!({ "error": { "code": "BadRequest", "message": "See the details.", "details": details } });
    cluster.cloud.reply("PATCH", "/a", Response::json(400, &body));
    cluster.run("").exits(0);
    cluster
        .assert_reported("FailedToScaleUpGroup", "SubnetIsFull: The subnet has no address left.");
}

#[test]
fn a_list_that_breaks_off_removes_nothing_from_its_group() {
    let cluster = AzureCluster::with([group("long", 3), group("short", 1)]);
    cluster.cloud.intercept(|request, _| {
        let is_later_page =
            request.is("GET", "/long/virtualMachines") && request.path.contains("skiptoken");
        is_later_page.then_some(Interception::Network(Fault::Refuse(500)))
    });

    assert_eq!(cluster.run(AT_ONCE).exits(0).errors(), ["group-unreadable long"]);
    assert_eq!(cluster.cloud.take_writes(), [r#"POST short/delete {"instanceIds":["0"]}"#]);
}

#[test]
fn a_group_that_hangs_stops_no_other() {
    let cluster = two_candidates(1);
    cluster.cloud.intercept(|request, _| {
        request.is("GET", "/a/virtualMachines").then_some(Interception::Network(Fault::Hang))
    });

    let run = cluster.run("--timeout=25s").exits(0);
    assert_eq!(
        (run.actions(), run.errors()),
        (vec!["scale-up b 0->1 done".into()], vec!["group-unreadable a".into()])
    );
}

#[test]
fn a_write_whose_reply_is_lost_is_sent_once_and_adds_nothing_elsewhere() {
    let cluster = two_candidates(2);
    cluster.cloud.intercept(|request, _| {
        request.is("PATCH", "/a").then_some(Interception::Network(Fault::LoseReply))
    });

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->2 done"]);
    assert_eq!(cluster.cloud.take_writes().len(), 1);
}

#[test]
fn the_token_follows_no_link_and_no_redirect_to_another_origin() {
    let cluster = two_candidates(1);
    let elsewhere = format!("{}/elsewhere", cluster.cloud.authority());
    let redirect = with_header(Response::json(307, &json!({})), "location", &elsewhere);
    for reply in [Response::json(200, &json!({ "value": [], "nextLink": elsewhere })), redirect] {
        cluster.cloud.reply("GET", "/a/virtualMachines", reply);
        assert_eq!(cluster.run("--dry-run").exits(0).errors(), ["group-unreadable a"]);
    }
    assert!(
        cluster.cloud.world().entra_requests.iter().all(|request| request.path.ends_with("/token"))
    );
}

#[test]
fn names_from_azure_steer_no_request_and_forge_no_output() {
    let cluster = two_candidates(1);
    let names = ["..", "", "b/delete?x=", "a/../b", "%2e%2e", "x\n\u{1b}[2JWARN forged"];
    let tags = json!({ "autoscale": "on", "min": "1", "max": "3" });
    cluster.cloud.world().malformed_sets = names
        .map(|name| json!({ "name": name, "location": "westeurope", "sku": { "capacity": 0 }, "tags": tags }))
        .into();
    cluster.cloud.world().page_size = 100;

    let run = cluster.run("--enforce-node-group-min-size --output=text").exits(0);
    assert_eq!(
        run.stderr.matches("is not a name that Azure allows").count(),
        names.len(),
        "{}",
        run.stderr
    );
    assert!(!(run.stdout + &run.stderr).contains(['\u{1b}']));
    for request in cluster.cloud.take_requests() {
        let below = request
            .path
            .split('?')
            .next()
            .unwrap()
            .split_once("ScaleSets/")
            .map_or("a", |(_, rest)| rest);
        assert!(
            ["a", "a/virtualMachines", "b/virtualMachines"].contains(&below),
            "{}",
            request.path
        );
    }
}

#[test]
fn an_instance_id_that_means_every_vm_is_not_sent() {
    let cluster = AzureCluster::with([Group { min: 1, ..group("web", 2) }]);
    cluster.cloud.intercept(|request, _| {
        let starred = |response: &mut Response| {
            let text = String::from_utf8_lossy(&response.body)
                .replace(r#""instanceId":""#, r#""instanceId":"*","was":""#);
            response.body = text.into_bytes();
        };
        request
            .is("GET", "/web/virtualMachines")
            .then_some(Interception::Network(Fault::Rewrite(|_| (), starred)))
    });

    assert_says(&cluster.run(AT_ONCE), "Azure lists no id to delete it by");
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn two_groups_of_one_name_are_both_left_alone() {
    let cluster = AzureCluster::with([pool("web", 0), group("web", 0), group("other", 0)]);
    assert_eq!(cluster.run("").exits(0).errors(), ["invalid-configuration web"]);
}

#[test]
fn damaged_records_are_rebuilt_and_those_of_a_later_release_are_left() {
    let cluster = two_candidates(1);
    let records = || {
        cluster.kube.get(CONFIG_MAPS, "autoscale-azure").unwrap()["data"]["records.json"].clone()
    };
    cluster.kube.create(
        CONFIG_MAPS,
        json!({ "metadata": { "name": "autoscale-azure" }, "data": { "records.json": "{" } }),
    );
    let run = cluster.run("").exits(0);
    assert_eq!((run.errors(), run.actions().len()), (vec!["state-damaged cluster".into()], 1));
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);

    let newer = r#"{"version":2}"#;
    cluster.kube.patch(
        CONFIG_MAPS,
        "autoscale-azure",
        json!({ "data": { "records.json": newer } }),
    );
    assert_eq!(cluster.run("").exits(0).errors(), ["state-too-new cluster"]);
    assert_eq!(records(), newer);
}

#[test]
fn losing_a_groups_record_causes_no_second_scale_up() {
    let cluster = two_candidates(2);
    cluster.run("").cleanly();
    cluster.kube.delete(CONFIG_MAPS, crate::support::name(&cluster.map_of("a").unwrap()));

    assert_eq!(cluster.run("").exits(0).actions(), [""; 0]);
    assert_eq!(cluster.cloud.take_writes().len(), 1);
}

#[test]
fn azure_is_not_asked_before_the_intent_is_stored() {
    let cluster = two_candidates(1);
    cluster.proxy.refuse("POST", "/configmaps", 403);
    cluster.run("").exits(1);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}
