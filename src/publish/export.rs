//! Hands a pass's metrics to a Pushgateway or a text file.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use reqwest::{Method, Url};

use super::metrics::{self, Totals};
use super::{history, shadow_metrics};
use crate::kube::api::root_cause;
use crate::model::{Problem, Reason};
use crate::report::{PassStatus, Report};
use crate::runtime::context::PassContext;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::runtime::files;
use crate::settings::Settings;

/// Makes the URL to push to. The error never repeats the URL, which may hold a password.
pub fn pushgateway(settings: &Settings) -> anyhow::Result<Option<Url>> {
    let Some(text) = &settings.pushgateway_url else { return Ok(None) };
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url = url.context("--pushgateway-url is not a URL; write it like http://HOST:9091")?;
    if !url.path().contains("/metrics/job") {
        let base = url.path().trim_end_matches('/').trim_end_matches("/metrics");
        url.set_path(&format!("{base}/metrics/job/autoscale"));
    }
    Ok(Some(url))
}

/// Exports the metrics, and returns what went wrong. A pass that stood back for another leaves them
/// to that one.
pub async fn export(
    report: &Report,
    totals: Option<&Totals>,
    history: Option<&history::Notes>,
    gateway: Option<Url>,
    context: &PassContext,
    settings: &Settings,
) -> Vec<Problem> {
    let is_dry_run = report.dry_run && report.shadow.is_none();
    if is_dry_run || report.cause.as_ref().is_some_and(|cause| cause.reason == Reason::Locked) {
        return Vec::new();
    }
    let render = |earlier: Option<String>| {
        let earlier = earlier
            .map(|page| if settings.shadow { shadow_metrics::restore_names(&page) } else { page });
        let last_success = earlier.as_deref().and_then(metrics::last_success);
        let mut page = metrics::render(report, totals, last_success, settings);
        page.extend(history.map(history::Notes::metrics));
        page.extend(report.shadow.as_ref().map(shadow_metrics::of_comparison));
        if settings.shadow { shadow_metrics::rename(&page) } else { page }
    };
    let mut faults = Vec::new();
    if let Some(path) = &settings.metrics_file {
        let earlier = if path.is_file() {
            files::read_text(path, files::SMALL_FILE_LIMIT).ok()
        } else {
            None
        };
        if let Err(error) = replace(path, &render(earlier)) {
            faults.push(format!("cannot write {}: {error}", path.display()));
        }
    }
    if let Some(url) = gateway {
        // PUT drops the series of groups that are gone; POST keeps the time of the last success.
        let method = if report.status == PassStatus::Ran { Method::PUT } else { Method::POST };
        let request = push(method, url, render(None));
        if let Err(failure) = context.bound_last("push the metrics", request).await {
            faults.push(failure.message);
        }
    }
    faults.into_iter().map(|message| Problem::cluster(Reason::ActionFailed, message)).collect()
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
        let client =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        client
            .request(method, url)
            .header("content-type", "text/plain; version=0.0.4")
            .body(page)
            .send()
            .await
    };
    match send.await.map_err(|error| failed(root_cause(&error.without_url())))?.status() {
        status if status.is_success() => Ok(()),
        status => Err(failed(format!("HTTP {status}"))),
    }
}

/// Writes the page beside the file and renames it into place, so that a collector never reads half
/// a page.
fn replace(path: &Path, page: &str) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("--metrics-file must name a regular file"));
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // Readable as any new file is: the collector is often another user.
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(page.as_bytes())?;
    draft.persist(&path)?;
    Ok(())
}
