//! Stands in for the Retail Prices API, on a loopback port of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use reqwest::Url;
use serde_json::{Value, json};

use super::LOCATION;
use crate::support::http::{Answer, Request, Response, Server};
use crate::support::merged;

/// Small, so that a few sizes need a second page.
const PAGE_ROWS: usize = 10;
const PLAIN_HEADERS: [&str; 4] = ["host", "accept", "accept-encoding", "user-agent"];

type Fault = Box<dyn Fn(&Request) -> Answer + Send>;

#[derive(Default)]
pub struct PriceList {
    /// By size: a regular Linux VM's price. Windows costs twice that, and spot a quarter.
    pub prices: BTreeMap<&'static str, f64>,
    /// Answers in place of the list.
    pub fault: Option<Fault>,
    requests: Vec<Request>,
}

pub struct RetailPrices {
    server: Server,
    list: Arc<Mutex<PriceList>>,
}

impl RetailPrices {
    pub fn start(prices: impl IntoIterator<Item = (&'static str, f64)>) -> Self {
        let list = PriceList { prices: prices.into_iter().collect(), ..PriceList::default() };
        let list = Arc::new(Mutex::new(list));
        let shared = list.clone();
        let answer = move |request: Request| {
            let list = &mut *shared.lock().unwrap();
            list.requests.push(request.clone());
            match &list.fault {
                Some(fault) => fault(&request),
                None => Answer::Respond(list.page(&request)),
            }
        };
        Self { server: Server::start(|stream| stream, answer), list }
    }

    pub fn url(&self) -> String {
        format!("http://{}/api/retail/prices", self.server.address)
    }

    /// The only way in which a test switches the look-up on, so that none reaches Azure.
    pub fn flags(&self) -> String {
        format!("--azure-retail-prices --azure-retail-prices-url={}", self.url())
    }

    pub fn list(&self) -> MutexGuard<'_, PriceList> {
        self.list.lock().unwrap()
    }

    pub fn reply(&self, response: Response) {
        self.list().fault = Some(Box::new(move |_| Answer::Respond(response.clone())));
    }

    /// The filter of each request since the last call. None may have carried a credential.
    #[track_caller]
    pub fn take_filters(&self) -> Vec<String> {
        let requests = std::mem::take(&mut self.list().requests);
        for (name, _) in requests.iter().flat_map(|request| &request.headers) {
            assert!(PLAIN_HEADERS.contains(&name.as_str()), "{name} was sent");
        }
        requests.iter().map(|request| parameter(request, "$filter").unwrap_or_default()).collect()
    }
}

impl PriceList {
    fn page(&self, request: &Request) -> Response {
        let filter = parameter(request, "$filter").unwrap_or_default();
        // As at Azure, case matters.
        let is_wanted = |size: &str| {
            filter.contains(&format!("armRegionName eq '{LOCATION}'"))
                && filter.contains(&format!("armSkuName eq '{size}'"))
        };
        let wanted = self.prices.iter().filter(|(size, _)| is_wanted(size));
        let rows: Vec<Value> = wanted.flat_map(|(size, price)| rows(size, *price)).collect();

        let skip = parameter(request, "$skip").map_or(0, |skip| skip.parse().unwrap());
        let next = (skip + PAGE_ROWS < rows.len()).then(|| {
            let mut url = url_of(request);
            url.query_pairs_mut()
                .clear()
                .append_pair("$filter", &filter)
                .append_pair("$skip", &(skip + PAGE_ROWS).to_string());
            url.to_string()
        });
        let items: Vec<&Value> = rows.iter().skip(skip).take(PAGE_ROWS).collect();
        let page = json!({ "BillingCurrency": "USD", "Items": items, "NextPageLink": next, "Count": items.len() });
        Response::json(200, &page)
    }
}

fn rows(size: &str, price: f64) -> [Value; 7] {
    let row = |product: &str, meter: &str, factor: f64| {
        let name = format!("{}{meter}", size.trim_start_matches("Standard_").replace('_', " "));
        json!({
            "currencyCode": "USD", "retailPrice": price * factor, "armRegionName": LOCATION, "armSkuName": size,
            "productName": product, "skuName": name, "meterName": name, "serviceName": "Virtual Machines",
            "unitOfMeasure": "1 Hour", "type": "Consumption", "isPrimaryMeterRegion": true,
            "effectiveStartDate": "2021-11-01T00:00:00Z",
        })
    };
    let (linux, windows) = ("Virtual Machines D Series", "Virtual Machines D Series Windows");
    [
        merged(row(linux, "", 1.0), json!({ "retailPrice": "malformed" })),
        row("D Series Cloud Services", "", 3.0),
        row(linux, " Low Priority", 0.2),
        row(linux, "", 1.0),
        row(linux, " Spot", 0.25),
        row(windows, "", 2.0),
        row(windows, " Spot", 0.5),
    ]
}

pub fn url_of(request: &Request) -> Url {
    format!("http://{}{}", request.header("host").unwrap(), request.path).parse().unwrap()
}

fn parameter(request: &Request, name: &str) -> Option<String> {
    url_of(request).query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
