//! Says what a lever would do, and what would keep it from that, by planning with it.

use crate::model::{
    Direction, Lever, LeverCause, LeverEdit, LeverKind, LeverList, Levers, Stored, Target,
    TimeStyle, Why, listed,
};
use crate::pass::live::Error;
use crate::pass::view::View;
use crate::plan::{MoveStage, NodeReadiness, plan};
use crate::report::Action;
use crate::report::levers::LeverReport;

/// `list` is as the edit leaves it.
pub(super) fn add(
    edit: &LeverEdit,
    list: LeverList,
    view: Option<View>,
    report: &mut LeverReport,
) -> Result<(), Error> {
    match (edit, view) {
        (LeverEdit::Resume { group: Some(name), direction }, _) => {
            check_resumed(name, *direction, list, report)
        }
        (LeverEdit::Set(lever), Some(mut view)) => {
            view.snapshot.levers.list = Stored::Valid(list);
            view.plan = plan(&view.snapshot, &view.settings);
            match &lever.kind {
                LeverKind::Minimum { group, nodes } => {
                    of_minimum(lever, group, *nodes, &view, report)
                }
                LeverKind::Removal { node, .. } => of_removal(node, &view, report),
                LeverKind::Pause { .. } => {}
            }
            let stops = what_stops_passes(&view);
            if !stops.is_empty() {
                report.next_actions.clear();
            }
            report.warnings.extend(stops.into_iter().map(|it| format!("{it}, so no pass acts")));
            Ok(())
        }
        _ => Ok(()),
    }
}

fn what_stops_passes(view: &View) -> Vec<&'static str> {
    let cron_job = view.installation.cron_job.as_ref();
    let causes = [
        (!view.settings_errors.is_empty(), "the ConfigMap has faults"),
        (view.installation.dry_run_set_by.is_some(), "the settings say dry-run: true"),
        (view.settings.shadow, "the settings say shadow: true"),
        (cron_job.is_some_and(|it| it.suspended), "the CronJob is suspended"),
    ];
    causes.into_iter().filter_map(|(holds, cause)| holds.then_some(cause)).collect()
}

/// A person who resumes one group must not believe that it scales while a wider pause holds.
fn check_resumed(
    name: &str,
    direction: Direction,
    list: LeverList,
    report: &mut LeverReport,
) -> Result<(), Error> {
    let groups = report.lifted.iter().filter_map(|lever| match &lever.kind {
        LeverKind::Pause { group, .. } => group.as_deref().filter(|id| id.len() > name.len()),
        _ => None,
    });
    let groups: std::collections::BTreeSet<&str> = groups.collect();
    if groups.len() > 1 {
        return Err(Error::Failed(format!("{name} could be {}; name one", listed(groups))));
    }
    let levers = Levers::of(list.levers);
    let now = report.time;
    let remark = match levers.pause(name, direction, now) {
        Some(why) => format!("{}; `resume` with no group lifts that", why.message_at(now)),
        None if report.lifted.is_empty() => {
            let pauses =
                levers.unexpired(now).filter(|it| matches!(it.kind, LeverKind::Pause { .. }));
            let pauses: Vec<String> =
                pauses.map(|it| it.describe(TimeStyle::RelativeTo(now))).collect();
            if pauses.is_empty() {
                return Ok(());
            }
            format!("no such pause is set for {name}, but {}", listed(pauses))
        }
        None => return Ok(()),
    };
    if report.lifted.is_empty() {
        return Err(Error::Failed(format!("nothing was resumed: {remark}")));
    }
    report.warnings.push(remark);
    Ok(())
}

fn of_minimum(lever: &Lever, id: &str, wanted: u32, view: &View, report: &mut LeverReport) {
    let Some(group) = view.plan.groups.iter().find(|group| group.name == id) else { return };
    let target = Target::Group(id.to_owned());
    let mut obstacles: Vec<Why> = Vec::new();
    if let Some(max) = group.max.filter(|max| *max < wanted) {
        obstacles.push(LeverCause::MinimumCutShort { wanted, max, source: "--min".into() }.into());
    }
    if let Some(min) = group.min.filter(|min| *min > wanted) {
        report
            .warnings
            .push(format!("the group's own minimum of {min} is higher, and still holds"));
    }
    if lever.is_in_force(report.time) && group.size.is_none_or(|size| size < wanted) {
        obstacles.extend(group.scale_up_blocked.clone());
        let problems = view.plan.problems.iter().filter(|problem| problem.target == target);
        obstacles.extend(problems.map(|problem| problem.why.clone()));
        report.next_actions = Action::all_of(&view.plan);
        report.next_actions.retain(|action| action.target == target && !action.is_routine());
    }
    obstacles.dedup();
    report.warnings.extend(obstacles.iter().map(|why| why.message_at(report.time)));
}

fn of_removal(name: &str, view: &View, report: &mut LeverReport) {
    let (plan, target) = (&view.plan, Target::Node(name.to_owned()));
    let is_it = |node: &String| node == name;
    report.next_actions = Action::all_of(plan);
    report.next_actions.retain(|action| {
        !action.is_routine() && (action.target == target || action.nodes.iter().any(is_it))
    });
    let finding = plan.nodes.iter().find(|node| node.name == name);
    let is_going = plan.drains.iter().any(|drain| is_it(&drain.node))
        || finding.is_some_and(|node| node.standing == NodeReadiness::Leaving);
    let obstacle = match plan.moves.iter().find(|it| it.nodes.iter().any(is_it)) {
        _ if is_going => None,
        Some(it) if matches!(it.stage, MoveStage::Beginning | MoveStage::Provisioning) => None,
        Some(it) => Some(it.why.clone()),
        None => finding.map(|node| node.why.clone()),
    };
    let group = plan
        .groups
        .iter()
        .find(|it| finding.is_some_and(|node| node.group.as_ref() == Some(&it.name)));
    if let Some(group) = group.filter(|_| obstacle.is_some())
        && let (Some(min), Some(max), Some(size)) = (group.min, group.max, group.size)
        && min == max
        && size == min
    {
        report.warnings.push(format!(
            "the minimum and the maximum of {} are both {min}, so no pass can remove {name}; raise the maximum or lower the minimum by one until it is gone",
            group.name
        ));
    }
    let held_up = obstacle.map(|obstacle| Why::from(LeverCause::RemovalHeldUp { obstacle }));
    report.warnings.extend(held_up.map(|why| why.message_at(report.time)));
}
