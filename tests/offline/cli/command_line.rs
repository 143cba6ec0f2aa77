//! Cluster Autoscaler's spellings, and what a mistake gets.

use autoscale::cli::args;
use autoscale::model::Span;
use autoscale::settings::{Flag, Layers, Settings, Source};

use crate::support::autoscale;

fn settings(line: &str) -> Settings {
    let arguments = ["autoscale"].into_iter().chain(line.split(' ')).map(Into::into).collect();
    let mut layers = Layers::default();
    for (flag, texts) in args::parse(arguments).unwrap().flags {
        layers.set(flag, texts, Source::CommandLine).unwrap();
    }
    layers.settings().unwrap()
}

#[test]
fn flags_are_spelt_as_cluster_autoscaler_spells_them() {
    for line in ["--v=4", "-v=4", "-v 4", "-v4", "--v 1 --v 4"] {
        assert_eq!(settings(line).verbosity, 4, "{line}");
    }
    for line in ["--scale-down-unready-time=1.5h", "--scale_down_unready_time 1h30m0s"] {
        assert_eq!(settings(line).scale_down_unready_time, Span::minutes(90), "{line}");
    }
    assert_eq!(
        settings("--scale-down-unready-time -1s").scale_down_unready_time,
        Span::seconds(-1)
    );
    assert_eq!(settings("--scale-down-unready-time=0").scale_down_unready_time, Span::ZERO);
    assert!(settings("--balance-similar-node-groups").balance_similar_node_groups);
    assert!(!settings("--scale-down-enabled=F").scale_down_enabled);
    assert_eq!(
        settings("--startup-taint=a,b simulate --startup-taint c").startup_taint,
        ["a,b", "c"]
    );
    assert_eq!(
        settings("--bypassed-scheduler-names=a,b --bypassed-scheduler-names=c")
            .bypassed_scheduler_names
            .0,
        ["a", "b", "c"]
    );
}

#[test]
fn daemon_flags_and_features_that_are_switched_off_are_accepted() {
    let line = "--scan-interval=10s --logtostderr=true --stderrthreshold=info --leader-elect=false --address=:8085 \
        --max-empty-bulk-delete=10 --enable-provisioning-requests=false --grpc-expander-url=";
    assert_eq!(settings(line), Settings::default());
}

#[test]
fn a_mistake_gets_one_message_with_the_thing_and_the_remedy() {
    for (line, parts) in [
        (
            "--scale-down-uneeded-time=1m",
            ["--scale-down-uneeded-time", "--scale-down-unneeded-time"],
        ),
        ("--scale-down-unneeded-time=600", ["--scale-down-unneeded-time", "like 90s"]),
        ("--scale-down-unneeded-time", ["--scale-down-unneeded-time", "needs a value"]),
        ("--scale-down-enabled false", ["switch", "--scale-down-enabled=false"]),
        ("--scale-down-utilization-threshold=50", ["\"50\"", "from 0 to 1"]),
        ("--expander=least-wast", ["--expander", "did you mean least-waste?"]),
        ("--expander=random,price", ["after random", "put random last"]),
        ("--cloud-provider=aws", ["\"aws\"", "clusterapi, azure"]),
        ("--cores-total=10", ["--cores-total", "MIN:MAX"]),
        ("--capacity-quotas-enabled", ["--capacity-quotas-enabled is not supported", "remove it"]),
        (
            "--drain-priority-config=0:60 --max-graceful-termination-sec=5",
            ["--drain-priority-config", "only one"],
        ),
        ("--config=/no/such/file", ["--config", "/no/such/file"]),
        ("--kubeconfig=/no/such/file", ["kubeconfig", "/no/such/file"]),
        ("status --expandr=price", ["no flag --expandr", "did you mean --expander?"]),
        ("statu", ["no command \"statu\"", "did you mean status?"]),
        ("status extra", ["\"extra\" is not expected", "autoscale status --help"]),
        ("explain", ["<KIND/NAME>... is missing", "autoscale explain --help"]),
        ("completions cmd", ["\"cmd\"", "one of bash"]),
        ("unstick --yes --yes", ["--yes is given twice", "autoscale unstick --help"]),
        ("--from", ["--from <FILE> needs a value", "autoscale --help"]),
    ] {
        let message = autoscale(&line.split(' ').collect::<Vec<_>>(), "").refusal();
        assert!(parts.iter().all(|part| message.contains(part)), "{line}: {message}");
        assert_eq!(message.matches("error:").count(), 1, "{line}: {message}");
        assert!(
            message.starts_with("error: ") && message.lines().count() == 1,
            "{line}: {message}"
        );
    }
}

#[test]
fn an_unreachable_server_is_named() {
    // Nothing listens on a port that has just been given back.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let outcome = autoscale(&[&format!("--kubernetes=http://{address}"), "-o", "json"], "");
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains(&address.to_string()), "{}", outcome.stderr);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap()["status"],
        "failed"
    );
}

#[test]
fn the_short_help_leaves_out_what_only_a_daemon_needs() {
    let [short, long] = ["-h", "--help"].map(|flag| autoscale(&[flag], "").stdout());
    assert!(
        short.contains("--dry-run")
            && !short.contains("--scan-interval")
            && long.contains("--scan-interval")
    );
}

#[test]
fn the_long_help_has_each_flag_and_its_description_on_one_line() {
    let help = autoscale(&["--help"], "").stdout();
    for flag in Flag::all() {
        let is_its_line =
            |line: &str| line.contains(&format!("--{}", flag.name)) && line.contains(flag.help);
        assert!(help.lines().any(is_its_line), "{}", flag.name);
    }
}

#[test]
fn a_subcommand_lists_its_own_flags_and_takes_all_others() {
    for (command, own, other) in [
        ("status", "--with <", "--timeout <"),
        ("explain", "--from <", "--expander <"),
        ("unstick", "--give-up-waiting", "--with <"),
        ("snapshot", "--kubeconfig <", "--with <"),
        ("apply", "--dry-run[", "--from <"),
        ("simulate", "--config <", "--kubeconfig <"),
        ("completions", "<SHELL>", "--output <"),
    ] {
        let help = autoscale(&[command, "--help"], "").stdout();
        assert!(help.contains(own) && !help.contains(other) && help.lines().count() < 40, "{help}");
        assert!(help.contains("run: autoscale --help"), "{help}");
    }
    for line in ["--max-nodes-total=7 status", "status --max-nodes-total 7"] {
        assert_eq!(settings(line).max_nodes_total, 7, "{line}");
    }
}
