//! Which flags each page of help lists, and the text around them.

use crate::settings::{Flag, Support};

const EVERYDAY: &[&str] = &[
    "dry-run",
    "output",
    "detailed-exit-code",
    "timeout",
    "watch",
    "from",
    "with",
    "cloud-provider",
    "cloud-config",
    "node-group-auto-discovery",
    "expander",
    "scale-down-unneeded-time",
    "scale-down-utilization-threshold",
];

/// Listed by every command that reads a cluster.
const WHICH_CLUSTER: &[&str] = &["kubeconfig", "context", "namespace", "config"];

const SETTINGS_NOTE: &str = "\
Flags have Cluster Autoscaler's names and defaults. Each can also be set as an AUTOSCALE_* variable,
in --config FILE, or in the ConfigMap `autoscale`. A switch is turned off with --flag=false.";

#[derive(Clone, Copy)]
pub(super) enum Page<'a> {
    /// `-h`.
    Everyday,
    /// `--help`.
    AllFlags,
    Subcommand(&'a str),
}

impl Page<'_> {
    pub fn lists(self, flag: &str) -> bool {
        let own: &[&str] = match self {
            Self::AllFlags => return true,
            Self::Everyday => EVERYDAY,
            Self::Subcommand("status") => &["output", "detailed-exit-code", "from", "with"],
            Self::Subcommand("cost") => {
                &["output", "from", "with", "azure-retail-prices", "replace-min-saving"]
            }
            Self::Subcommand("explain") => &["output", "from", "with"],
            Self::Subcommand("unstick") => &[
                "dry-run",
                "output",
                "detailed-exit-code",
                "timeout",
                "ignore-cluster-autoscaler",
                "from",
            ],
            Self::Subcommand("pause" | "resume" | "scale" | "remove" | "adopt" | "clean-up") => {
                &["dry-run", "output", "timeout"]
            }
            Self::Subcommand("history" | "validate") => &["output"],
            Self::Subcommand("snapshot") => &["output", "from"],
            Self::Subcommand("apply") => {
                &["dry-run", "output", "detailed-exit-code", "timeout", "ignore-cluster-autoscaler"]
            }
            Self::Subcommand("simulate") => {
                return ["output", "watch", "config", "from", "with", "detailed-exit-code"]
                    .contains(&flag);
            }
            Self::Subcommand(_) => return false,
        };
        own.contains(&flag) || WHICH_CLUSTER.contains(&flag)
    }

    /// Gives the command that prints the help that fits.
    pub fn command(self, program: &str) -> String {
        match self {
            Self::Subcommand(name) => format!("{program} {name} --help"),
            Self::Everyday | Self::AllFlags => format!("{program} --help"),
        }
    }
}

/// Describes a flag in a line that needs no heading above it.
pub(super) fn describe(flag: &Flag) -> String {
    match flag.support {
        Support::NoEffect => format!("Accepted without effect. {}", flag.help),
        Support::Unsupported => format!("Not supported. {}", flag.help),
        _ if flag.default.is_empty() || flag.default == "false" => flag.help.to_owned(),
        _ => format!("{} [default: {}]", flag.help, flag.default),
    }
}

pub(super) fn main_footer(program: &str, page: Page) -> String {
    let examples = examples(
        program,
        &[
            ("simulate", "Watch autoscale work, with no cluster"),
            ("status", "See what needs attention"),
            ("--dry-run -o json", "Print what one pass would do"),
            ("--with app.yaml", "See which nodes a workload would need"),
            ("", "Run one pass"),
            ("--watch 55s", "Run one pass, and another whenever pods turn unschedulable"),
        ],
    );
    match page {
        Page::AllFlags => format!("{examples}\n\n{SETTINGS_NOTE}"),
        _ => format!(
            "{examples}\n\n{SETTINGS_NOTE}\nThese are the everyday flags. To list all, run: {program} --help"
        ),
    }
}

pub(super) fn subcommand_footer(program: &str, rows: &[(&str, &str)]) -> String {
    let examples = examples(program, rows);
    format!(
        "{examples}\n\nEvery other setting works as a flag too, before or after the command. To list all, run: {program} --help"
    )
}

/// Lays examples out. Each row is the words after the program's name, and what they do.
fn examples(program: &str, rows: &[(&str, &str)]) -> String {
    let width = rows.iter().map(|(words, _)| words.len()).max().unwrap_or(0);
    let lines =
        rows.iter().map(|(words, purpose)| format!("\n  {program} {words:width$}  {purpose}"));
    format!("Examples:{}", lines.collect::<String>())
}
