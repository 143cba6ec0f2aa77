//! The arguments and the help of the levers' commands.

use clap::{Arg, ArgAction, ArgMatches};

use crate::cli::commands::command;
use crate::model::{Direction, MOST_REASON_CHARS, Span, Timestamp};
use crate::pass::levers::{Moment, Order, Period};
use crate::provider::registry;

/// Long enough for a new node to come, and for a second try.
const REMOVAL_TIME: Span = Span::minutes(120);

pub struct Options {
    pub order: Order,
    pub reason: Option<String>,
    pub yes: bool,
}

impl Options {
    /// Nothing if the command is not a lever's.
    pub(in crate::cli) fn read(name: &str, matches: &ArgMatches) -> Result<Option<Self>, String> {
        let given = Given { name, matches };
        let terms = ["min", "for", "until", "start"];
        if given.has("cancel")
            && let Some(term) = terms.iter().find(|id| given.text(id).is_some())
        {
            return Err(format!("--cancel takes no --{term}; remove one of the two"));
        }
        let order = match name {
            "pause" => Order::Pause {
                group: given.target("group")?,
                direction: given.direction(),
                period: given.period(None)?,
            },
            "resume" => {
                Order::Resume { group: given.target("group")?, direction: given.direction() }
            }
            "scale" if given.has("cancel") => {
                Order::CancelScale { group: given.required("group")? }
            }
            "scale" => Order::Scale {
                group: given.required("group")?,
                nodes: given.minimum()?,
                period: given.period(None)?,
            },
            "remove" if given.has("cancel") => {
                Order::CancelRemove { node: given.required("node")? }
            }
            "remove" => Order::Remove {
                node: given.required("node")?,
                period: given.period(Some(REMOVAL_TIME))?,
            },
            "adopt" => match (given.target("group")?, given.has("all")) {
                (group, all) if group.is_some() != all => Order::Adopt { group },
                _ => return Err("adopt takes either group/NAME or --all".into()),
            },
            _ => return Ok(None),
        };
        let reason = given.text("reason").map(str::trim).filter(|text| !text.is_empty());
        if reason.is_some_and(|text| text.chars().count() > MOST_REASON_CHARS) {
            return Err(format!(
                "--reason is longer than {MOST_REASON_CHARS} characters; shorten it"
            ));
        }
        Ok(Some(Self { order, reason: reason.map(str::to_owned), yes: given.has("yes") }))
    }
}

/// Not every command has every argument.
struct Given<'a> {
    name: &'a str,
    matches: &'a ArgMatches,
}

impl Given<'_> {
    fn text(&self, id: &str) -> Option<&str> {
        self.matches.try_get_one::<String>(id).ok().flatten().map(String::as_str)
    }

    fn has(&self, id: &str) -> bool {
        matches!(self.matches.try_get_one::<bool>(id), Ok(Some(true)))
    }

    /// Reads `KIND/NAME`, or `KIND NAME` as kubectl does.
    fn target(&self, kind: &str) -> Result<Option<String>, String> {
        let Some(words) = self.matches.get_many::<String>("target") else { return Ok(None) };
        let text = words.cloned().collect::<Vec<_>>().join("/");
        if kind == "group" && registry::is_group_id(&text) {
            return Ok(Some(text));
        }
        match text.split_once('/') {
            Some((given, name))
                if given.trim_end_matches('s').eq_ignore_ascii_case(kind) && !name.is_empty() =>
            {
                Ok(Some(name.to_owned()))
            }
            _ => Err(format!("{} takes {kind}/NAME, not {text:?}", self.name)),
        }
    }

    fn required(&self, kind: &str) -> Result<String, String> {
        self.target(kind)?.ok_or_else(|| format!("{} needs {kind}/NAME", self.name))
    }

    fn direction(&self) -> Direction {
        match self.text("direction") {
            Some("up") => Direction::Up,
            Some("down") => Direction::Down,
            _ => Direction::Both,
        }
    }

    fn minimum(&self) -> Result<u32, String> {
        let text = self.text("min").ok_or("scale needs --min NODES, or --cancel")?;
        let nodes = text.parse().ok().filter(|nodes| *nodes > 0);
        nodes.ok_or_else(|| format!("--min: {text:?} is not a whole number of 1 or more"))
    }

    fn period(&self, default: Option<Span>) -> Result<Period, String> {
        let end = match (self.text("for"), self.text("until"), default) {
            (Some(_), Some(_), _) => return Err("give --for or --until, not both".into()),
            (Some(text), ..) => {
                Moment::After(span(text).map_err(|error| format!("--for: {error}"))?)
            }
            (_, Some(text), _) => {
                Moment::At(text.parse().map_err(|error| format!("--until: {error}"))?)
            }
            (.., Some(span)) => Moment::After(span),
            _ => {
                return Err(format!(
                    "say when it ends, as in `{} --for 2h`, or with --until TIME",
                    self.name
                ));
            }
        };
        let start = self.text("start").map(|text| {
            let moment = text.parse::<Timestamp>().map(Moment::At).or_else(|_| span(text).map(Moment::After));
            moment.map_err(|_| format!("--start: {text:?} is neither a time like 2026-01-31T08:00:00Z nor a delay like 90m"))
        });
        Ok(Period { start: start.transpose()?, end })
    }
}

fn span(text: &str) -> Result<Span, String> {
    let span: Span = text.parse()?;
    if span > Span::ZERO { Ok(span) } else { Err(format!("{text:?} is not above 0")) }
}

pub(in crate::cli) fn definitions(program: &str) -> Vec<clap::Command> {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).allow_hyphen_values(name != "reason").help(help)
    };
    let switch = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
    };
    let target = |name: &'static str, help: &'static str| {
        Arg::new("target").value_name(name).num_args(1..=2).help(help)
    };
    let reason = option("reason", "TEXT", "Why; it is recorded with your user name");
    let end = [
        option("for", "DURATION", "How long it holds"),
        option("until", "TIME", "When it ends, like 2026-01-31T18:00:00+01:00"),
    ];
    let start =
        option("start", "TIME", "When it begins: a time, or a delay like 90m; now by default");
    let direction = option("direction", "up|down|both", "Which scaling is meant; both by default")
        .value_parser(["up", "down", "both"])
        .hide_possible_values(true);
    let any_group = target("group/NAME", "The node group; without one, all groups");
    vec![
        command(
            program,
            "pause",
            "Stop the scaling of one node group, or of all, for a time",
            &[
                ("pause --for 1h --reason outage", "Stop everything, and cancel the drains"),
                ("pause group/web --for 2h", "Stop one group; its pending pods go to other groups"),
                ("pause --direction down --for 12h", "Remove no node"),
            ],
        )
        .args([any_group.clone(), direction.clone()])
        .args(end.clone())
        .args([start.clone(), reason.clone()]),
        command(
            program,
            "resume",
            "End a pause early",
            &[("resume", "Lift every pause"), ("resume group/web", "Lift the pauses of one group")],
        )
        .args([any_group, direction, reason.clone()]),
        command(
            program,
            "scale",
            "Raise a node group's minimum for a time",
            &[
                (
                    "scale group/web --min 14 --for 3h",
                    "Have at least 14 nodes, from the next pass on",
                ),
                ("scale group/web --min 14 --start 8h --for 3h", "The same, beginning in 8 hours"),
                ("scale group/web --cancel", "Go back to the group's own minimum"),
            ],
        )
        .arg(target("group/NAME", "The node group"))
        .arg(option("min", "NODES", "The minimum; the group's maximum still holds"))
        .args(end.clone())
        .args([start, reason.clone()])
        .arg(switch("cancel", "Lift the group's minimums, also those that have not begun")),
        command(
            program,
            "remove",
            "Drain one node and delete its machine, after buying room if its pods need it",
            &[
                ("remove node/web-3 --dry-run", "Show what it would take"),
                (
                    "remove node/web-3 --reason disk-errors",
                    "Ask, and have passes work on it for up to 2 hours",
                ),
                ("remove node/web-3 --cancel", "Call it off, unless the machine is being deleted"),
            ],
        )
        .arg(target("node/NAME", "The node"))
        .arg(switch("yes", "Do not ask").short('y'))
        .args(end)
        .arg(reason.clone())
        .arg(switch("cancel", "Withdraw the request")),
        command(
            program,
            "adopt",
            "Take a node group over from the installation in another namespace",
            &[
                (
                    "adopt group/web --namespace autoscale",
                    "Give the group to the installation in that namespace",
                ),
                ("adopt --all --namespace autoscale", "The same for every group that it finds"),
            ],
        )
        .args([
            target("group/NAME", "The node group"),
            switch("all", "Every group that this installation finds"),
            reason,
        ]),
    ]
}
