//! The Events and history entries that a command leaves. Its change holds without them.

use super::Connection;
use crate::model::{Lever, LeverKind, TimeStyle, listed};
use crate::publish::cluster::Publisher;
use crate::publish::events::{self, Event};
use crate::publish::history;
use crate::report::history::Entry;
use crate::report::levers::LeverReport;

pub(super) async fn leave(
    connection: &Connection<'_>,
    command: &str,
    report: &mut LeverReport,
    user: &str,
    reason: Option<String>,
) {
    let reason = reason.map(|text| format!(": {text}")).unwrap_or_default();
    let now = connection.now();
    let entry = |message: &str| Entry::of_command(now, command, message, Some(user));
    let (mut events, mut entries) = (Vec::new(), Vec::new());
    if let Some(lever) = &report.set {
        let message = lever.describe(TimeStyle::Absolute);
        events.push(Event::of_lever(lever, "LeverSet", &message));
        entries.push(about(lever, entry(&message)));
    }
    for lever in &report.lifted {
        let message = format!("lifted by {user}{reason} ({})", lever.describe(TimeStyle::Absolute));
        events.push(Event::of_lever(lever, "LeverLifted", &message));
        entries.push(about(lever, entry(&message)));
    }
    for adoption in &report.adopted {
        let message = format!("{}, by {user}{reason}", adoption.describe());
        events.push(Event::of_adoption(&message));
        entries.push(entry(&message).in_group(adoption.group.as_str()));
    }
    if !report.released.is_empty() {
        entries.push(entry(&format!("released {}{reason}", listed(&report.released))));
    }
    if report.erases_damaged_list {
        entries.push(entry(&format!("erased the damaged list of levers{reason}")));
    }

    let (api, namespace) = (&connection.client.api, &connection.client.namespace);
    let status_config_map = &connection.settings.status_config_map_name.0;
    let publisher = Publisher { api, namespace, status_config_map };
    for problem in
        publisher.publish(&events::within_limits(events.into_iter()), None).await.problems
    {
        report.warnings.push(format!("no Event was left: {}", problem.why.message()));
    }
    if !entries.is_empty()
        && let Err(failure) = history::append(api, namespace, &entries).await
    {
        report.warnings.push(format!("the history misses entries: {failure}"));
    }
}

fn about(lever: &Lever, entry: Entry) -> Entry {
    match &lever.kind {
        LeverKind::Pause { group, .. } => entry.in_group(group.as_deref()),
        LeverKind::Minimum { group, .. } => entry.in_group(group.as_str()),
        LeverKind::Removal { node, .. } => entry.on_nodes(std::slice::from_ref(node)),
    }
}
