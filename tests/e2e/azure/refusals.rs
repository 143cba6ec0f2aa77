//! Quotas, throttling, and a Resource Manager that fails or misleads.

use serde_json::json;

use super::site::{Site, assert_says, finding};
use super::stand_in::{Group, Trouble, error, group, pool, throttled, with_header};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::http::Response;
use crate::support::kube::CONFIG_MAPS;
use crate::support::proxy::Fault;

/// `a` and `b` can each serve the pending pods, and `a` is the first choice.
fn two_candidates(pods: usize) -> Site {
    let site = Site::with([group("a", 0), Group { vm_size: "Standard_D4ps_v5", ..group("b", 0) }]);
    site.deploy("shop", pods as u32, "3", json!({}));
    site.await_pods(0, pods);
    site
}

#[test]
fn what_the_family_quota_cannot_hold_goes_to_another_family_in_the_same_pass() {
    let of_size = |name, vm_size| Group { vm_size, ..group(name, 0) };
    let site =
        Site::with([of_size("a", "Standard_D8s_v5"), of_size("b", "Standard_D8s_v5"), of_size("c", "Standard_E8s_v5")]);
    site.cloud.world().quotas.insert("standardDSv5Family", (986, 1000));
    site.deploy("shop", 8, "7", json!({}));
    site.await_pods(0, 8);

    site.run("").cleanly();
    assert_eq!((site.capacity("a") + site.capacity("b"), site.capacity("c")), (1, 7));
}

#[test]
fn spot_vms_draw_on_their_own_quota_and_a_spent_one_is_named() {
    let site = Site::with([group("a", 0), Group { is_spot: true, ..group("b", 0) }]);
    site.cloud.world().quotas.extend([("cores", (100, 100)), ("lowPriorityCores", (0, 8))]);
    site.deploy("shop", 3, "3", json!({}));
    site.await_pods(0, 3);

    let run = site.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up b 0->2 done"]);
    assert!(run.stdout.contains("the quota cores in westeurope (100 of 100 used)"), "{}", run.stdout);
}

#[test]
fn a_reservation_or_a_dedicated_host_needs_no_more_quota() {
    let id = json!({ "id": "/subscriptions/s/reserved" });
    let set = |name, properties| Group { set: json!({ "properties": properties }), ..group(name, 0) };
    let groups = [
        Group { pool: json!({ "capacityReservationGroupID": id["id"] }), ..pool("a", 0) },
        Group { pool: json!({ "hostGroupID": id["id"] }), ..pool("b", 0) },
        set("c", json!({ "hostGroup": id })),
        set("d", json!({ "virtualMachineProfile": { "capacityReservation": { "capacityReservationGroup": id } } })),
        group("e", 0),
    ];
    let site = Site::with(groups.clone());
    site.cloud.world().quotas.extend([("cores", (40, 40)), ("standardDSv5Family", (40, 40))]);
    groups.iter().for_each(|group| site.deploy(group.name, 1, "3", only_in(group.name)));
    site.await_pods(0, 5);

    assert_eq!(site.run("").exits(0).actions(), ["a", "b", "c", "d"].map(|name| format!("scale-up {name} 0->1 done")));
}

#[test]
fn a_size_that_the_subscription_may_not_have_is_skipped_until_it_may() {
    let zoned = |name, zones| Group { vm_size: "Standard_D8s_v5", set: json!({ "zones": zones }), ..group(name, 0) };
    let groups = [group("a", 0), zoned("b", json!(["1"])), zoned("c", json!(["1", "2"])), zoned("d", json!([]))];
    let site = Site::with(groups.clone());
    let restriction = |kind, zones| json!({ "type": kind, "restrictionInfo": { "zones": zones }, "reasonCode": "NotAvailableForSubscription" });
    site.cloud.world().restrictions.extend([
        ("Standard_D4s_v5", restriction("Location", json!(null))),
        ("Standard_D8s_v5", restriction("Zone", json!(["1", "3"]))),
    ]);
    groups.iter().for_each(|group| site.deploy(group.name, 1, "3", only_in(group.name)));
    site.await_pods(0, 4);

    let run = site.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up c 0->1 done", "scale-up d 0->1 done"]);
    assert!(finding(&run, "a")["scaleUpBlocked"]["message"].to_string().contains("NotAvailableForSubscription"));
    site.settle(2, 2);
    site.cloud.world().restrictions.clear();
    site.advance(61);
    assert_eq!(site.run("").cleanly().actions(), ["scale-up a 0->1 done", "scale-up b 0->1 done"]);
}

#[test]
fn cores_that_aks_has_yet_to_take_are_not_promised_twice() {
    let site = Site::with([pool("a", 0), pool("b", 0)]);
    site.cloud.world().quotas.insert("standardDSv5Family", (0, 12));
    site.deploy("shop", 2, "3", only_in("a"));
    site.await_pods(0, 2);
    site.run("").cleanly();
    site.deploy("batch", 2, "3", only_in("b"));
    site.await_pods(0, 4);

    assert_eq!(site.run("").exits(0).actions(), ["scale-up b 0->1 done"]);
}

#[test]
fn a_quota_refusal_that_could_not_be_foreseen_backs_off_and_falls_back() {
    let site = two_candidates(2);
    site.cloud.world().quotas.insert("standardDSv5Family", (0, 4));
    site.cloud.reply("GET", "/usages", error(403, "AuthorizationFailed", "No."));

    let run = site.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up a 0->2 failed", "scale-up b 0->2 done"]);
    assert_says(&run, "scaling up without a quota check");
    assert_eq!(site.state("a")["backoff"]["code"], "OperationNotAllowed");
    assert_eq!(site.cloud.take_writes().len(), 2, "a refused write is not repeated");
}

#[test]
fn a_group_whose_reads_are_throttled_gets_no_write_and_no_read_until_the_stated_time() {
    let site = two_candidates(1);
    site.cloud.reply("GET", "/a/virtualMachines", throttled("OperationNotAllowed", 1200));
    let asked_of_a = || site.cloud.take_requests().iter().filter(|it| it.path.contains("ScaleSets/a")).count();

    let run = site.run("").exits(0);
    assert_eq!((run.actions(), run.errors()), (vec!["scale-up b 0->1 done".into()], vec!["throttled a".into()]));
    assert_eq!(asked_of_a(), 1);
    site.settle(1, 0);
    site.cloud.behave();
    site.advance(18);
    assert_eq!((site.run("").exits(0).errors(), asked_of_a()), (vec!["throttled a".into()], 0));
    site.advance(3);
    site.run("").cleanly();
}

#[test]
fn a_throttled_write_binds_later_passes() {
    let site = Site::with([group("web", 0)]);
    site.deploy("shop", 1, "3", json!({}));
    site.await_pods(0, 1);
    site.cloud.reply("PATCH", "/web", throttled("OperationNotAllowed", 1200));
    assert_eq!(site.run("").actions(), ["scale-up web 0->1 skipped"]);

    site.cloud.behave();
    site.advance(10);
    assert_eq!(finding(&site.run("").exits(0), "web")["scaleUpBlocked"]["reason"], "throttled");
    assert_eq!(site.cloud.take_writes().len(), 1);
    site.advance(11);
    assert_eq!(site.run("").cleanly().actions(), ["scale-up web 0->1 done"]);
}

#[test]
fn a_limit_on_the_whole_subscription_stops_every_read() {
    let of_compute = error(429, "OperationNotAllowed", "Too many requests have been received for this subscription.");
    for reply in [throttled("SubscriptionRequestsThrottled", 300), with_header(of_compute, "retry-after", "300")] {
        let site = two_candidates(1);
        site.cloud.reply("GET", "/a/virtualMachines", reply);
        site.run("");
        site.cloud.take_requests();

        assert_says(&site.run("").exits(1), "Azure asked for no such request until");
        assert_eq!(site.cloud.take_requests().len(), 0);
    }
}

#[test]
fn a_busy_group_is_not_backed_off_and_is_asked_again_as_soon_as_azure_allows() {
    let busy = |status, code, message| (error(status, code, message), 0);
    let site = Site::with([pool("web", 0)]);
    for (pods, (reply, minutes)) in (1..).zip([
        busy(409, "OperationNotAllowed", "Operation is not allowed: Another operation is in progress."),
        busy(400, "OperationNotAllowed", "Operation is not allowed because there's an in-progress update."),
        busy(409, "EtagMismatch", "Try again."),
        (throttled("TooManyRequests", 5), 1),
    ]) {
        site.deploy(&format!("shop{pods}"), 1, "3", json!({}));
        site.await_pods(pods - 1, 1);
        site.cloud.reply("PUT", "/web", reply);
        let growth = format!("scale-up web {}->{pods}", pods - 1);
        assert_eq!(site.run("").exits(0).actions(), [format!("{growth} skipped")]);
        assert!(site.state("web")["backoff"].is_null());

        site.cloud.behave();
        site.advance(minutes);
        assert_eq!(site.run("").cleanly().actions(), [format!("{growth} done")]);
        assert_eq!(site.cloud.take_writes().len(), 2);
        site.settle(pods, 0);
    }
}

#[test]
fn a_refusal_is_told_with_the_cause_that_its_details_hold() {
    let site = two_candidates(1);
    let details = json!([{ "code": "SubnetIsFull", "message": "The subnet has no address left." }]);
    let body = json!({ "error": { "code": "BadRequest", "message": "See the details.", "details": details } });
    site.cloud.reply("PATCH", "/a", Response::json(400, &body));
    site.run("").exits(0);
    site.assert_tells("FailedToScaleUpGroup", "SubnetIsFull: The subnet has no address left.");
}

#[test]
fn a_list_that_breaks_off_removes_nothing_from_its_group() {
    let site = Site::with([group("long", 3), group("short", 1)]);
    site.cloud.meddle(|request, _| {
        let is_later_page = request.is("GET", "/long/virtualMachines") && request.path.contains("skiptoken");
        is_later_page.then_some(Trouble::Network(Fault::Refuse(500)))
    });

    assert_eq!(site.run(AT_ONCE).exits(0).errors(), ["group-unreadable long"]);
    assert_eq!(site.cloud.take_writes(), [r#"POST short/delete {"instanceIds":["0"]}"#]);
}

#[test]
fn a_group_that_hangs_stops_no_other() {
    let site = two_candidates(1);
    site.cloud.meddle(|request, _| request.is("GET", "/a/virtualMachines").then_some(Trouble::Network(Fault::Hang)));

    let run = site.run("--timeout=25s").exits(0);
    assert_eq!((run.actions(), run.errors()), (vec!["scale-up b 0->1 done".into()], vec!["group-unreadable a".into()]));
}

#[test]
fn a_write_whose_reply_is_lost_is_sent_once_and_buys_nothing_elsewhere() {
    let site = two_candidates(2);
    site.cloud.meddle(|request, _| request.is("PATCH", "/a").then_some(Trouble::Network(Fault::LoseReply)));

    assert_eq!(site.run("").cleanly().actions(), ["scale-up a 0->2 done"]);
    assert_eq!(site.cloud.take_writes().len(), 1);
}

#[test]
fn the_token_follows_no_link_and_no_redirect_to_another_origin() {
    let site = two_candidates(1);
    let elsewhere = format!("{}/elsewhere", site.cloud.authority());
    let redirect = with_header(Response::json(307, &json!({})), "location", &elsewhere);
    for reply in [Response::json(200, &json!({ "value": [], "nextLink": elsewhere })), redirect] {
        site.cloud.reply("GET", "/a/virtualMachines", reply);
        assert_eq!(site.run("--dry-run").exits(0).errors(), ["group-unreadable a"]);
    }
    assert!(site.cloud.world().entra_requests.iter().all(|request| request.path.ends_with("/token")));
}

#[test]
fn names_from_azure_steer_no_request_and_forge_no_output() {
    let site = two_candidates(1);
    let names = ["..", "", "b/delete?x=", "a/../b", "%2e%2e", "x\n\u{1b}[2JWARN forged"];
    let tags = json!({ "autoscale": "on", "min": "1", "max": "3" });
    site.cloud.world().odd_sets = names
        .map(|name| json!({ "name": name, "location": "westeurope", "sku": { "capacity": 0 }, "tags": tags }))
        .into();
    site.cloud.world().page_size = 100;

    let run = site.run("--enforce-node-group-min-size --output=text").exits(0);
    assert_eq!(run.stderr.matches("is not a name that Azure allows").count(), names.len(), "{}", run.stderr);
    assert!(!(run.stdout + &run.stderr).contains(['\u{1b}']));
    for request in site.cloud.take_requests() {
        let below = request.path.split('?').next().unwrap().split_once("ScaleSets/").map_or("a", |(_, rest)| rest);
        assert!(["a", "a/virtualMachines", "b/virtualMachines"].contains(&below), "{}", request.path);
    }
}

#[test]
fn an_instance_id_that_means_every_vm_is_not_sent() {
    let site = Site::with([Group { min: 1, ..group("web", 2) }]);
    site.cloud.meddle(|request, _| {
        let starred = |response: &mut Response| {
            let text =
                String::from_utf8_lossy(&response.body).replace(r#""instanceId":""#, r#""instanceId":"*","was":""#);
            response.body = text.into_bytes();
        };
        request.is("GET", "/web/virtualMachines").then_some(Trouble::Network(Fault::Rewrite(|_| (), starred)))
    });

    assert_says(&site.run(AT_ONCE), "Azure lists no id to delete it by");
    assert_eq!(site.cloud.take_writes(), [""; 0]);
}

#[test]
fn two_groups_of_one_name_are_both_left_alone() {
    let site = Site::with([pool("web", 0), group("web", 0), group("other", 0)]);
    assert_eq!(site.run("").exits(0).errors(), ["invalid-configuration web"]);
}

#[test]
fn damaged_records_are_rebuilt_and_those_of_a_later_release_are_left() {
    let site = two_candidates(1);
    let records = || site.kube.get(CONFIG_MAPS, "autoscale-azure").unwrap()["data"]["records.json"].clone();
    site.kube
        .create(CONFIG_MAPS, json!({ "metadata": { "name": "autoscale-azure" }, "data": { "records.json": "{" } }));
    let run = site.run("").exits(0);
    assert_eq!((run.errors(), run.actions().len()), (vec!["state-damaged cluster".into()], 1));
    assert_eq!(site.run("").cleanly().actions(), [""; 0]);

    let newer = r#"{"version":2}"#;
    site.kube.patch(CONFIG_MAPS, "autoscale-azure", json!({ "data": { "records.json": newer } }));
    assert_eq!(site.run("").exits(0).errors(), ["state-too-new cluster"]);
    assert_eq!(records(), newer);
}

#[test]
fn losing_a_groups_record_causes_no_second_scale_up() {
    let site = two_candidates(2);
    site.run("").cleanly();
    site.kube.delete(CONFIG_MAPS, crate::support::name(&site.map_of("a").unwrap()));

    assert_eq!(site.run("").exits(0).actions(), [""; 0]);
    assert_eq!(site.cloud.take_writes().len(), 1);
}

#[test]
fn azure_is_not_asked_before_the_intent_is_stored() {
    let site = two_candidates(1);
    site.proxy.refuse("POST", "/configmaps", 403);
    site.run("").exits(1);
    assert_eq!(site.cloud.take_writes(), [""; 0]);
}
