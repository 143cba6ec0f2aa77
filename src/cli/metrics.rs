//! Hands a pass's metrics to a Pushgateway or a text file.

use std::io::{self, Write};
use std::path::Path;
use std::{fs, process};

use reqwest::{Method, Url};

use super::{Call, Error, output};
use crate::input;
use crate::kube::api::root_cause;
use crate::model::{Problem, Reason, Why};
use crate::report::metrics::{self, Totals};
use crate::report::{PassStatus, Report};
use crate::runtime::clock::Clock;
use crate::runtime::context::PassContext;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::settings::{Flag, Settings, Source};

/// Where to push. The message never repeats the URL, which may hold a password.
pub(super) fn pushgateway(settings: &Settings) -> Result<Option<Url>, Error> {
    let Some(text) = &settings.pushgateway_url else { return Ok(None) };
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url =
        url.ok_or_else(|| Error::Usage("--pushgateway-url is not a URL; write it like http://HOST:9091".into()))?;
    if !url.path().contains("/metrics/job") {
        let base = url.path().trim_end_matches('/').trim_end_matches("/metrics");
        url.set_path(&format!("{base}/metrics/job/autoscale"));
    }
    Ok(Some(url))
}

/// What went wrong. A pass that stood back for another leaves the metrics to that one.
pub(super) async fn publish(
    report: &Report,
    totals: Option<&Totals>,
    gateway: Option<Url>,
    gate: &PassContext,
    settings: &Settings,
) -> Vec<Problem> {
    if report.dry_run || report.cause.as_ref().is_some_and(|cause| cause.reason == Reason::Locked) {
        return Vec::new();
    }
    let mut faults = Vec::new();
    if let Some(path) = &settings.metrics_file {
        let earlier = path.is_file().then(|| input::read_text(path, input::SMALL_FILE_LIMIT).ok()).flatten();
        let page = metrics::render(report, totals, earlier.as_deref().and_then(metrics::last_success), settings);
        faults.extend(replace(path, &page).err().map(|error| format!("cannot write {}: {error}", path.display())));
    }
    if let Some(url) = gateway {
        // PUT drops the series of groups that are gone; POST keeps the time of the last success.
        let method = if report.status == PassStatus::Ran { Method::PUT } else { Method::POST };
        let request = push(method, url, metrics::render(report, totals, None, settings));
        faults.extend(gate.bound_last("push the metrics", request).await.err().map(|it| it.message));
    }
    faults.into_iter().map(|message| Problem::cluster(Reason::ActionFailed, message)).collect()
}

/// A pass that its settings kept from starting has failed too. The metrics go wherever the valid settings say.
pub(super) async fn publish_bad_settings(call: &Call, message: &str) {
    let mut layers = call.layers.clone();
    // Reading stopped at the bad value, which is already being reported.
    for (flag, texts) in &call.invocation.flags {
        let _ = layers.set(flag, texts.clone(), Source::CommandLine);
    }
    for flag in Flag::all() {
        if let Some((name, text)) = call.variables.get_key_value(&flag.variable()) {
            let _ = layers.add_environment(&[(name.clone(), text.clone())].into());
        }
    }
    let Ok(settings) = layers.unchecked() else { return };
    let gate = PassContext::new(settings.timeout);
    let why = Why::new(Reason::InvalidConfiguration, message);
    let report = Report::without_plan(gate.now(), settings.dry_run, PassStatus::Failed, why);
    for problem in publish(&report, None, pushgateway(&settings).ok().flatten(), &gate, &settings).await {
        output::print_error(&problem.why.message);
    }
}

async fn push(method: Method, url: Url, page: String) -> Fallible<()> {
    let host = url.host_str().unwrap_or_default().to_owned();
    let failed = |cause: String| {
        Failure::new(
            FailureKind::Refused,
            format!("cannot push the metrics to {host}: {cause}; check --pushgateway-url"),
        )
    };
    let send = async {
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        client.request(method, url).header("content-type", "text/plain; version=0.0.4").body(page).send().await
    };
    match send.await.map_err(|error| failed(root_cause(&error.without_url())))?.status() {
        status if status.is_success() => Ok(()),
        status => Err(failed(format!("HTTP {status}"))),
    }
}

/// Renamed into place, so that a collector never reads half a page.
fn replace(path: &Path, page: &str) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("--metrics-file must name a regular file"));
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = path.with_added_extension(format!("{}-{:08x}", process::id(), fastrand::u32(..)));
    let mut file = fs::File::create_new(&draft)?;
    file.write_all(page.as_bytes()).and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    })
}
