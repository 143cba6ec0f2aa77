//! List prices from the Retail Prices API.

use std::collections::BTreeMap;

use autoscale::provider::Provider;
use autoscale::provider::azure::{Azure, Sources};
use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::entra::SECRET_MARK;
use super::stand_in::retail_prices::{RetailPrices, url_of};
use super::stand_in::{Group, Kind, error, group, pool, trusted_certificate, with_header};
use crate::provider::conformance::Connection;
use crate::support::http::{Answer, Response};
use crate::support::kube::CONFIG_MAPS;
use crate::support::run::Run;

const D4: &str = "Standard_D4s_v5";
const D8: &str = "Standard_D8s_v5";
const E8: &str = "Standard_E8s_v5";
const NO_PRICE: &str = "price-lookup-failed cluster";

#[track_caller]
fn price(run: &Run, group: &str) -> Option<f64> {
    finding(run, group)["hourlyPrice"].as_f64()
}

fn page_leading_to(link: &str) -> Response {
    Response::json(200, &json!({ "Items": [], "NextPageLink": link }))
}

#[test]
fn each_kind_of_group_gets_its_price_unless_the_user_gave_one() {
    let windows = json!({ "properties": { "virtualMachineProfile": { "osProfile": { "windowsConfiguration": {} } } } });
    let mix = json!({ "sku": { "name": "Mix" }, "properties": { "skuProfile": { "vmSizes": [{ "name": D4 }, { "name": D8 }] } } });
    let own =
        json!({ "k8s.io_cluster-autoscaler_node-template_autoscaling-options_hourlyprice": "7" });
    let cluster = AzureCluster::with([
        Group { vm_size: "standard_d4S_v5", ..group("linux", 0) },
        Group { is_spot: true, ..pool("spot", 0) },
        Group { set: windows, ..group("windows", 0) },
        Group { is_spot: true, pool: json!({ "osType": "Windows" }), ..pool("both", 0) },
        Group { kind: Kind::VmPool("vms"), vm_size: D8, ..group("vms", 0) },
        Group { kind: Kind::Flexible, set: mix, ..group("mix", 0) },
        Group { vm_size: E8, tags: own, ..group("tagged", 0) },
        Group { vm_size: E8, ..group("entry", 0) },
    ]);
    cluster.store_settings("groups: [{match: entry, hourly-price: 8}]");
    let api = RetailPrices::start([(D4, 0.2), (D8, 0.5), (E8, 0.6)]);

    let run = cluster.run(&format!("--dry-run {}", api.flags())).cleanly();
    let vms = format!("vms/{D8}");
    let prices = ["linux", "spot", "windows", "both", &vms, "mix", "tagged", "entry"]
        .map(|group| price(&run, group));
    assert_eq!(prices, [0.2, 0.05, 0.4, 0.1, 0.5, 0.5, 7.0, 8.0].map(Some));
    let filter = format!(
        "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq 'westeurope' \
         and (armSkuName eq '{D4}' or armSkuName eq '{D8}')"
    );
    assert_eq!(api.take_filters(), [filter.as_str(); 2], "one request, of two pages");

    let explained = cluster.run(&format!("explain group/spot {}", api.flags())).exits(0);
    assert!(explained.stdout.contains("the cloud's price list"), "{}", explained.stdout);
    assert!(run.writes().is_empty() && explained.writes().is_empty());
    assert_eq!(cluster.kube.get(CONFIG_MAPS, "autoscale-azure"), None);
}

#[test]
fn a_price_is_kept_for_half_a_day_and_outlasts_failed_look_ups() {
    let cluster = AzureCluster::with([group("web", 0)]);
    let api = RetailPrices::start([(D4, 0.2)]);
    // The price, the requests and the errors of a pass so many minutes later.
    let after = |minutes: u64| {
        cluster.advance(minutes);
        let run = cluster.run(&api.flags()).exits(0);
        (price(&run, "web"), api.take_filters().len(), run.errors().join(", "))
    };
    assert_eq!(after(0), (Some(0.2), 1, String::new()));
    api.list().prices.insert(D4, 0.3);
    assert_eq!(after(710), (Some(0.2), 0, String::new()));
    assert_eq!(after(11), (Some(0.3), 1, String::new()));

    api.reply(error(503, "Unavailable", "down"));
    assert_eq!(after(721), (Some(0.3), 1, NO_PRICE.into()));
    assert_eq!(after(1), (Some(0.3), 0, NO_PRICE.into()));

    let wait = "x-ms-ratelimit-retailprices-retry-after";
    api.reply(with_header(error(429, "429", "too many"), wait, "1800"));
    assert_eq!(after(10), (Some(0.3), 1, "throttled cluster".into()));
    assert_eq!(after(25), (Some(0.3), 0, "throttled cluster".into()));

    api.list().fault = None;
    api.list().prices.clear();
    assert_eq!(after(6), (Some(0.3), 1, NO_PRICE.into()));
    api.list().prices.insert(D4, 0.4);
    assert_eq!(after(55), (Some(0.3), 0, NO_PRICE.into()));
    assert_eq!(after(6), (Some(0.4), 1, String::new()));

    for minutes in [0, 721] {
        cluster.advance(minutes);
        let off = cluster.run(&format!("--azure-retail-prices-url={}", api.url())).cleanly();
        assert_eq!((price(&off, "web"), api.take_filters().len()), (None, 0));
    }
}

#[test]
fn an_unknown_price_is_not_free_and_a_hanging_endpoint_stops_nothing() {
    let cluster = AzureCluster::with([group("a", 0), Group { vm_size: D8, ..group("b", 0) }]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    let api = RetailPrices::start([(D4, 0.0), (D8, 0.5)]);
    let run = cluster.run(&format!("--dry-run --expander=price {}", api.flags())).exits(0);
    assert_eq!((price(&run, "a"), run.actions()), (None, vec!["scale-up b 0->1".into()]));
    assert_says(&run, "with no price for Standard_D4s_v5 in westeurope");

    let hanging = RetailPrices::start([]);
    hanging.list().fault = Some(Box::new(|_| Answer::Hang));
    let run = cluster.run(&hanging.flags()).exits(0);
    assert_eq!(run.actions(), ["scale-up a 0->1 done"]);
    assert_eq!(run.errors(), [NO_PRICE]);
    assert_eq!(finding(&run, "a")["error"], Value::Null);
    assert_says(&run, "within 5s");
    assert_says(&cluster.run(&hanging.flags()).exits(0), "within 5s");
    assert_eq!(hanging.take_filters().len(), 1);

    // Another URL does not wait for that one's next try.
    assert_eq!(price(&cluster.run(&api.flags()).exits(0), "b"), Some(0.5));
}

#[test]
fn bad_replies_and_bad_urls_are_reported_without_secrets() {
    let cluster = AzureCluster::with([group("web", 0)]);
    let (api, elsewhere) = (RetailPrices::start([]), RetailPrices::start([(D4, 0.2)]));
    // Every run is searched for the mark.
    let fails_with = |cause: &str, requests: usize| {
        let run = cluster.run(&format!("--dry-run {}/{SECRET_MARK}", api.flags())).exits(0);
        assert_says(&run, cause);
        assert_eq!((price(&run, "web"), api.take_filters().len()), (None, requests), "{cause}");
    };
    for (response, cause) in [
        (page_leading_to(&elsewhere.url()), "a NextPageLink that leads elsewhere"),
        (with_header(error(302, "", ""), "location", &elsewhere.url()), "answered HTTP 302"),
        (error(404, "NotFound", SECRET_MARK), "answered HTTP 404"),
        (Response::json(200, &json!({ "Items": SECRET_MARK })), "other than a price list"),
        (Response { status: 200, headers: Vec::new(), body: vec![b' '; 5 << 20] }, "over 4 MiB"),
    ] {
        api.reply(response);
        fails_with(cause, 1);
    }
    assert_eq!(elsewhere.take_filters(), [""; 0]);
    api.list().fault =
        Some(Box::new(|request| Answer::Respond(page_leading_to(url_of(request).as_str()))));
    fails_with("more than 5 pages", 5);
    api.list().fault = Some(Box::new(|_| Answer::Disconnect));
    fails_with("no answer from http://127.0.0.1", 1);

    for (url, fault) in [
        (SECRET_MARK.to_owned(), "is not a URL"),
        (api.url().replace("http://", "ftp://"), "must start with https://"),
        (api.url().replace("//", &format!("//me:{SECRET_MARK}@")), "must hold no user name"),
        (format!("{}?key={SECRET_MARK}", api.url()), "must hold no ?"),
    ] {
        let run = cluster.run(&format!("--azure-retail-prices --azure-retail-prices-url={url}"));
        assert_says(&run.exits(2), &format!("--azure-retail-prices-url {fault}"));
    }
    assert_eq!(api.take_filters(), [""; 0]);
}

#[test]
fn a_group_that_is_read_again_keeps_its_price() {
    let mut cluster = AzureCluster::with([group("web", 0)]);
    cluster.configure(json!({ "resourceManagerEndpoint": cluster.cloud.endpoint() }));
    let api = RetailPrices::start([(D4, 0.2)]);
    let variables =
        BTreeMap::from([("AZURE_AUTHORITY_HOST".to_owned(), cluster.cloud.authority())]);
    let sources =
        Sources::new(Some(("azure.json", &cluster.config.to_string())), &variables).unwrap();
    let sources = sources.trusting(trusted_certificate()).unwrap();
    let mut connection = Connection::new(&cluster, "label:autoscale=on");
    connection.settings.azure_retail_prices_url = api.url();
    connection.settings.azure_retail_prices = true;
    connection.runtime.block_on(async {
        let provider = Azure::new(&sources, &connection.settings, &connection.api).await.unwrap();
        provider.observe(&[]).await.unwrap();
        assert_eq!(provider.finish().await, []);
        assert_eq!(provider.refresh("web", &[]).await.unwrap().list_price, "0.2".parse().ok());
    });
    assert_eq!(api.take_filters().len(), 1);
}
