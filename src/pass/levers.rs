//! The commands that set and lift levers. They take no lock and change no group or node: passes
//! act on what they record.

mod adoption;
mod preview;
mod trace;

use super::live::{Error, Request};
use super::view::{Depth, Files, View};
use crate::diagnose::explain::find_group;
use crate::kube::lease;
use crate::kube::levers::{ATTEMPTS, LeverClient, Revised};
use crate::model::{
    Direction, INSTALLATION, Lever, LeverEdit, LeverKind, LeverList, Levers, MOST_LEVERS, Span,
    Stored, Target, Timestamp, listed, names_group,
};
use crate::report::levers::LeverReport;
use crate::runtime::clock::Clock;
use crate::runtime::context::Permit;
use crate::runtime::failure::FailureKind;
use crate::settings::{Settings, suggestion};

/// A command as it was typed.
#[derive(Debug, Clone)]
pub enum Order {
    Pause {
        group: Option<String>,
        direction: Direction,
        period: Period,
    },
    Resume {
        group: Option<String>,
        direction: Direction,
    },
    Scale {
        group: String,
        nodes: u32,
        period: Period,
    },
    CancelScale {
        group: String,
    },
    Remove {
        node: String,
        period: Period,
    },
    CancelRemove {
        node: String,
    },
    /// Without a group, all that are found.
    Adopt {
        group: Option<String>,
    },
}

impl Order {
    fn command(&self) -> &'static str {
        match self {
            Self::Pause { .. } => "pause",
            Self::Resume { .. } => "resume",
            Self::Scale { .. } | Self::CancelScale { .. } => "scale",
            Self::Remove { .. } | Self::CancelRemove { .. } => "remove",
            Self::Adopt { .. } => "adopt",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Period {
    pub start: Option<Moment>,
    /// A span counts from the start.
    pub end: Moment,
}

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    At(Timestamp),
    After(Span),
}

impl Moment {
    fn counted_from(self, origin: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::After(span) => origin + span,
        }
    }
}

/// An order with its names and times worked out, and nothing written yet.
pub struct Proposal {
    command: &'static str,
    change: Change,
    reason: Option<String>,
    pub report: LeverReport,
}

enum Change {
    Levers(LeverEdit),
    Owners(adoption::Transfer),
}

/// A connection that needs neither the cluster's settings nor the provider, so that `pause` works
/// when those are broken.
struct Connection<'a> {
    request: Request<'a>,
    settings: Settings,
    client: LeverClient,
}

/// Checks the order against the cluster, and says what it would do.
pub async fn propose(
    request: Request<'_>,
    order: &Order,
    reason: Option<String>,
) -> Result<Proposal, Error> {
    let connection = Connection::open(request).await?;
    let stored = connection.client.read().await?.stored;
    let now = connection.now();
    let mut report = LeverReport::new(now, true);
    let lever = |kind, period: &Period| new_lever(kind, *period, reason.clone(), now);
    let mut view = None;
    let edit = match order {
        Order::Adopt { group } => {
            let transfer = adoption::propose(&connection, group.as_deref(), &mut report).await?;
            return Ok(Proposal {
                command: order.command(),
                change: Change::Owners(transfer),
                reason,
                report,
            });
        }
        Order::Pause { group: None, direction, period } => {
            LeverEdit::Set(lever(LeverKind::Pause { group: None, direction: *direction }, period)?)
        }
        Order::Pause { group: Some(name), direction, period } => {
            let group = Some(connection.group_to_pause(name, &mut report.warnings).await?);
            LeverEdit::Set(lever(LeverKind::Pause { group, direction: *direction }, period)?)
        }
        Order::Scale { group, nodes, period } => {
            let group = own_group(view.insert(connection.view().await?), group)?;
            LeverEdit::Set(lever(LeverKind::Minimum { group, nodes: *nodes }, period)?)
        }
        Order::Remove { node, period } => {
            let uid = removable_node(view.insert(connection.view().await?), node)?;
            LeverEdit::Set(lever(LeverKind::Removal { node: node.clone(), uid }, period)?)
        }
        Order::Resume { group, direction } => {
            LeverEdit::Resume { group: group.clone(), direction: *direction }
        }
        Order::CancelScale { group } => LeverEdit::CancelMinimums { group: group.clone() },
        Order::CancelRemove { node } => LeverEdit::CancelRemoval { node: node.clone() },
    };
    // Reading the view may have used up the time.
    let connection = Connection::open(request).await?;
    let list = edited(stored, &edit, &mut report)?;
    if !matches!(order, Order::Resume { .. }) || report.lifted.is_empty() {
        connection.check_installation(order, &mut report.warnings).await?;
    }
    preview::add(&edit, list, view, &mut report)?;
    Ok(Proposal { command: order.command(), change: Change::Levers(edit), reason, report })
}

/// Records what was proposed, and leaves an Event and an entry in the history.
pub async fn record(request: Request<'_>, proposal: Proposal) -> Result<LeverReport, Error> {
    let Proposal { command, change, reason, mut report } = proposal;
    report.dry_run = false;
    let connection = Connection::open(request).await?;
    let client = &connection.client;
    // Every write here is conditional or an Event, so none needs the lock.
    let permit = Permit::from_now(connection.settings.timeout.to_duration());
    client.api.context().set_permit(Some(permit));
    let user = client.user().await.ok().flatten().unwrap_or_else(|| "an unknown user".into());
    match change {
        Change::Levers(mut edit) => {
            if let LeverEdit::Set(lever) = &mut edit {
                lever.by.clone_from(&user);
            }
            connection.store(&edit, &mut report).await?;
        }
        Change::Owners(transfer) => transfer.store(client).await?,
    }
    trace::leave(&connection, command, &mut report, &user, reason).await;
    Ok(report)
}

fn new_lever(
    kind: LeverKind,
    period: Period,
    reason: Option<String>,
    now: Timestamp,
) -> Result<Lever, Error> {
    let start = period.start.map(|start| start.counted_from(now));
    let until = period.end.counted_from(start.unwrap_or(now));
    let start = start.filter(|start| *start > now);
    match start {
        Some(start) if until <= start => {
            Err(Error::Usage(format!("the end, {until}, is not after the start, {start}")))
        }
        _ if until <= now => {
            Err(Error::Usage(format!("the end, {until}, has passed: the cluster's time is {now}")))
        }
        _ => Ok(Lever { kind, by: "you".into(), reason, set_at: now, start, until }),
    }
}

/// Returns the list after the edit, and notes the changes in the report.
fn edited(
    stored: Stored<LeverList>,
    edit: &LeverEdit,
    report: &mut LeverReport,
) -> Result<LeverList, Error> {
    // Whatever a damaged list held, these two say what is to hold for every group.
    let is_for_everything = matches!(
        edit,
        LeverEdit::Resume { group: None, direction: Direction::Both }
            | LeverEdit::Set(Lever {
                kind: LeverKind::Pause { group: None, direction: Direction::Both },
                start: None,
                ..
            })
    );
    let levers = Levers { list: stored, ..Levers::default() };
    if let Some(fault) = levers.fault() {
        if !(is_for_everything && matches!(levers.list, Stored::Garbled(_))) {
            return Err(Error::Failed(fault.message()));
        }
        report.erases_damaged_list = true;
    }
    let mut list = levers.list.valid().cloned().unwrap_or_default();
    report.lifted = list.edit(edit, report.time);
    if let LeverEdit::Set(lever) = edit {
        // There is always room for the pause of everything.
        if list.levers.len() > MOST_LEVERS && !is_for_everything {
            return Err(Error::Failed(format!(
                "{MOST_LEVERS} levers are set already; lift some, or wait until they expire"
            )));
        }
        report.set = Some(lever.clone());
    }
    Ok(list)
}

fn own_group(view: &View, name: &str) -> Result<String, Error> {
    let id = &find_group(name, &view.plan.groups).map_err(Error::Failed)?.name;
    match view.snapshot.levers.ownership.hold(id) {
        Some(why) => Err(Error::Failed(format!("{id}: {}", why.message()))),
        None => Ok(id.clone()),
    }
}

/// Returns the node's UID, unless no pass could ever remove that node and no other.
fn removable_node(view: &View, name: &str) -> Result<String, Error> {
    let nodes = &view.snapshot.nodes;
    let node = nodes.iter().find(|node| node.name == name).ok_or_else(|| {
        let hint = suggestion(name, nodes.iter().map(|node| node.name.as_str()));
        Error::Failed(format!("there is no node {name}{hint}"))
    })?;
    let mut groups = view.snapshot.inventory.groups.iter();
    let (group, instance) =
        groups.find_map(|group| Some((group, group.instance_of(name)?))).ok_or_else(|| {
            Error::Failed(format!("node {name} is in no node group that could be read"))
        })?;
    own_group(view, &group.id)?;
    if instance.anonymous {
        return Err(Error::Failed(format!(
            "{} has no machine to name, so its provider could delete another node than {name}",
            group.id
        )));
    }
    Ok(node.uid.clone())
}

impl<'a> Connection<'a> {
    /// Starts the clock of `--timeout` anew.
    async fn open(request: Request<'a>) -> Result<Self, Error> {
        let settings = request.local_settings()?;
        let api = request.connect(&request.start_clock(&settings)).await?;
        let client = LeverClient { api, namespace: settings.namespace.0.clone() };
        Ok(Self { request, settings, client })
    }

    fn now(&self) -> Timestamp {
        self.client.api.context().now()
    }

    async fn view(&self) -> Result<View, Error> {
        View::take(self.request, &Files::default(), Depth::Installation).await
    }

    /// The list of owners has the ids, so the provider is asked only about a group that is new.
    async fn group_to_pause(
        &self,
        name: &str,
        warnings: &mut Vec<String>,
    ) -> Result<String, Error> {
        let owners = self.client.read_owners().await.ok();
        let known = owners.iter().filter_map(|it| it.stored.valid()).flat_map(|it| &it.groups);
        let named: Vec<_> = known.filter(|(id, _)| names_group(name, id)).collect();
        if let [(id, owner)] = named[..]
            && *owner == self.client.namespace
        {
            return Ok(id.clone());
        }
        let failure = match self.view().await {
            Ok(view) => match view
                .snapshot
                .inventory
                .unreadable
                .iter()
                .find(|it| it.target == Target::Cluster)
            {
                Some(problem) if find_group(name, &view.plan.groups).is_err() => {
                    problem.why.message()
                }
                _ => return own_group(&view, name),
            },
            Err(error) => error.to_string(),
        };
        if let [(id, owner)] = named[..] {
            return Err(Error::Failed(format!(
                "{id} belongs to the installation in the namespace {owner}; pass --namespace={owner}"
            )));
        }
        warnings.push(format!(
            "the name is not checked, and the pause holds for every group called {name}: {failure}"
        ));
        Ok(name.to_owned())
    }

    /// A lever that no pass reads must not look as if it held.
    async fn check_installation(
        &self,
        order: &Order,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        let (client, namespace) = (&self.client, &self.client.namespace);
        let (lease, owners) =
            futures::join!(lease::read(&client.api, namespace, INSTALLATION), client.read_owners());
        let owners = owners.ok().and_then(|it| it.stored.valid().cloned()).unwrap_or_default();
        if let Ok(Some(other)) = client.installed_elsewhere(&owners).await {
            return Err(Error::Failed(format!(
                "--namespace says where autoscale is installed, and that is {other}, not {namespace}; pass --namespace={other}"
            )));
        }
        for other in owners.others(namespace) {
            if !owners.has_installation(namespace) {
                warnings.push(format!("the installation in {namespace} owns no group; the one in {other} does, and has levers of its own"));
            } else if matches!(order, Order::Pause { group: None, .. }) {
                let groups = owners.groups.iter().filter(|(_, owner)| *owner == other);
                let groups = listed(groups.map(|(id, _)| id));
                warnings.push(format!("the pause does not hold for {groups}, which the installation in {other} owns; pause that one too, with --namespace={other}"));
            }
        }
        match lease.map(|lease| lease.map(|it| it.record()).unwrap_or_default()) {
            Ok(Stored::Absent) => warnings.push(format!("no pass is on record in the namespace {namespace}")),
            Ok(Stored::Valid(last)) if last.tally.last_pass.is_none() => warnings.push(
                "the last pass was made by a release that ignores levers; upgrade it, or suspend its CronJob".into(),
            ),
            Ok(Stored::Valid(last)) if self.now() - last.at > self.settings.max_pass_gap => warnings.push(format!(
                "the last pass in the namespace {namespace} was at {}; check that autoscale still runs there", last.at
            )),
            _ => {}
        }
        Ok(())
    }

    async fn store(&self, edit: &LeverEdit, report: &mut LeverReport) -> Result<(), Error> {
        for attempt in 1..=ATTEMPTS {
            let Revised { stored, revision } = self.client.read().await?;
            let list = edited(stored, edit, report)?;
            if !report.has_changes() {
                break;
            }
            match self.client.write(&list, revision.as_deref()).await {
                Err(failure) if failure.kind == FailureKind::Conflict && attempt < ATTEMPTS => {
                    continue;
                }
                written => written?,
            }
            break;
        }
        // Also without a change, as an earlier command may have failed to make the copy.
        if let Err(failure) = self.client.copy_to_lease().await {
            report.warnings.push(format!(
                "passes whose RBAC rules are older than levers will not see this change: {failure}"
            ));
        }
        Ok(())
    }
}
