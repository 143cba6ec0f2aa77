//! Requests to the Retail Prices API. It takes no credentials, so it shares nothing with `Arm`.
//! Messages never quote a reply, which may echo the URL.

use std::fmt;

use anyhow::anyhow;
use http::StatusCode;
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::rows::Row;
use crate::kube::api::root_cause;
use crate::model::{Timestamp, digest};
use crate::provider::azure::{arm, objects};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

const API_VERSION: &str = "2023-01-01-preview";
const RETRY_HEADERS: [&str; 2] = ["x-ms-ratelimit-retailprices-retry-after", "retry-after"];
/// A page holds 1,000 rows in under a megabyte, and a size has about ten.
const MOST_PAGES: usize = 5;
const PAGE_BYTES: usize = 4 << 20;

/// Shown as its origin alone, since a mirror's path may hold a key.
pub(super) struct Endpoint(Url);

impl Endpoint {
    /// The error never quotes the text.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let fault = match text.parse::<Url>() {
            Err(_) => "is not a URL",
            Ok(url) if !["https", "http"].contains(&url.scheme()) => {
                "must start with https:// or http://"
            }
            Ok(url) if has_credentials(&url) => "must hold no user name or password",
            Ok(url) if url.query().or(url.fragment()).is_some() => "must hold no ? or #",
            Ok(url) => return Ok(Self(url)),
        };
        Err(anyhow!(
            "--azure-retail-prices-url {fault}; write it like https://HOST/api/retail/prices"
        ))
    }

    pub fn digest(&self) -> String {
        format!("{:08x}", digest(self.0.as_str()) as u32)
    }

    fn first_page(&self, location: &str, sizes: &[String]) -> Url {
        let equals =
            |field: &str, value: &str| format!("{field} eq '{}'", value.replace('\'', "''"));
        let sizes: Vec<String> = sizes.iter().map(|size| equals("armSkuName", size)).collect();
        let filter = [
            equals("serviceName", "Virtual Machines"),
            equals("priceType", "Consumption"),
            equals("armRegionName", location),
            format!("({})", sizes.join(" or ")),
        ];
        let mut url = self.0.clone();
        url.query_pairs_mut()
            .append_pair("api-version", API_VERSION)
            .append_pair("$filter", &filter.join(" and "));
        url
    }

    fn own_url(&self, link: &str) -> Option<Url> {
        link.parse()
            .ok()
            .filter(|url: &Url| url.origin() == self.0.origin() && !has_credentials(url))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

pub(super) struct Client<'a> {
    http: reqwest::Client,
    endpoint: &'a Endpoint,
}

impl<'a> Client<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Fallible<Self> {
        let built = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("autoscale/", env!("CARGO_PKG_VERSION")))
            .build();
        let http = built.map_err(|error| {
            Failure::new(
                FailureKind::Refused,
                format!("cannot set up TLS ({})", root_cause(&error)),
            )
        })?;
        Ok(Self { http, endpoint })
    }

    /// All pages or none, as the best row may be on the last. The caller bounds the time.
    pub async fn rows(
        &self,
        location: &str,
        sizes: &[String],
        now: Timestamp,
    ) -> Fallible<Vec<Row>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Page<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
            next_page_link: Option<String>,
        }
        let (mut rows, mut url) = (Vec::new(), self.endpoint.first_page(location, sizes));
        for _ in 0..MOST_PAGES {
            let body = self.get(url, now).await?;
            let page: Page = serde_json::from_slice(&body)
                .map_err(|_| self.fault("sent something other than a price list"))?;
            // A malformed row must hide no other.
            rows.extend(page.items.into_iter().flat_map(objects::entry::<Row>));
            let Some(link) = page.next_page_link.filter(|link| !link.is_empty()) else {
                return Ok(rows);
            };
            url = self
                .endpoint
                .own_url(&link)
                .ok_or_else(|| self.fault("sent a NextPageLink that leads elsewhere"))?;
        }
        Err(self.fault(&format!("sent more than {MOST_PAGES} pages")))
    }

    async fn get(&self, url: Url, now: Timestamp) -> Fallible<Vec<u8>> {
        let unreachable = |error: reqwest::Error| {
            let cause = root_cause(&error.without_url());
            let message = format!("no answer from {} ({cause})", self.endpoint);
            Failure::new(FailureKind::OutcomeUnknown, message)
        };
        let mut response = self.http.get(url).send().await.map_err(unreachable)?;
        tracing::debug!(status = response.status().as_u16(), "request to the Retail Prices API");
        if !response.status().is_success() {
            return Err(self.refusal(&response, now));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() > PAGE_BYTES {
                return Err(self.fault(&format!("sent a page of over {} MiB", PAGE_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn refusal(&self, response: &Response, now: Timestamp) -> Failure {
        let failure = self.fault(&format!("answered HTTP {}", response.status()));
        // Every reply states a wait, but only a 429 means it.
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return failure;
        }
        let stated = |name| arm::retry_after(response.headers().get(name)?.to_str().ok()?, now);
        let until = RETRY_HEADERS.into_iter().filter_map(stated).filter(|until| now < *until).max();
        let retry_after = until.map(|until| until - now);
        Failure { kind: FailureKind::Throttled, retry_after, ..failure }
    }

    fn fault(&self, deed: &str) -> Failure {
        Failure::new(FailureKind::Refused, format!("{} {deed}", self.endpoint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint() -> Endpoint {
        Endpoint::parse("https://127.0.0.1/prices").unwrap()
    }

    #[test]
    fn a_quote_cannot_widen_the_filter() {
        let url = endpoint().first_page("it's", &["a' or 'b".into(), "c&d".into()]);
        assert_eq!(
            url.query_pairs().find(|(key, _)| key == "$filter").unwrap().1,
            "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq 'it''s' \
             and (armSkuName eq 'a'' or ''b' or armSkuName eq 'c&d')"
        );
    }

    #[test]
    fn a_link_must_stay_on_the_origin() {
        // Azure's links spell the port out.
        assert!(endpoint().own_url("https://127.0.0.1:443/prices?$skip=1000").is_some());
        for link in ["http://127.0.0.1/", "https://127.0.0.1:444/", "https://:a@127.0.0.1/", "next"]
        {
            assert_eq!(endpoint().own_url(link), None, "{link}");
        }
    }
}
