//! `validate`.

use autoscale::input::add_settings;
use autoscale::settings::{Arity, Flag, Layers, Source, Support};
use serde_json::{Value, json};

use crate::support::autoscale;
use crate::support::commands::{each, run, text};

const FAULTY: &str = "\
scale-down-enabeld: false
expander: cheapest
max-nodes-total: 40
node-group-auto-discovery: [clusterapi:namespace]
balancing-label: [a]
balancing-ignore-label: [b]
groups:
  - {match: web, hourly-prize: 1, headroom: {nodes: many}}
  - {hourly-price: 1}
";

fn indented(text: &str, margin: &str) -> String {
    text.lines().map(|line| format!("{margin}{line}\n")).collect()
}

fn config_map(settings: &str) -> String {
    let head =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: autoscale}\ndata:\n  config.yaml: |\n";
    head.to_owned() + &indented(settings, "    ")
}

#[track_caller]
fn refused(words: &str, stdin: &str) -> Value {
    let outcome = run(&format!("validate -o json {words}"), stdin);
    assert_eq!(outcome.code, Some(2), "{}", outcome.stdout);
    let result: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(result["valid"], false);
    result["inputs"][0].clone()
}

#[test]
fn every_fault_is_listed_at_once_in_each_kind_of_file() {
    let secret = "kind: Secret\nmetadata: {name: autoscale}\nstringData: {config.yaml: hunter2}\n";
    for file in [
        FAULTY.to_owned(),
        format!("image: {{tag: v1}}\nsettings:\n{}", indented(FAULTY, "  ")),
        config_map(FAULTY),
        format!("{secret}---\n{}", config_map(FAULTY)),
    ] {
        let input = refused("-", &file);
        let keys = [
            "expander",
            "scale-down-enabeld",
            "groups",
            "groups",
            "groups",
            "node-group-auto-discovery",
            "balancing-label",
        ];
        assert_eq!(each(&input["errors"], "key"), keys, "{input:#}");
        assert!(input.to_string().contains("did you mean scale-down-enabled?"));
        assert!(input.to_string().contains("did you mean hourly-price?"));
        assert!(!input.to_string().contains("hunter2"));
    }
    assert_eq!(refused("--config -", FAULTY)["errors"].as_array().unwrap().len(), 7);
}

#[test]
fn the_files_that_are_shipped_are_valid() {
    let files = "jobs/chart/values.yaml jobs/base/settings.yaml jobs/azure/settings.yaml";
    assert_eq!(text(&format!("validate {files}"), "").matches(": valid\n").count(), 3);
}

#[test]
fn settings_that_would_be_silently_dropped_are_refused() {
    for (file, fault) in [
        ("provider: azure\nsetings: {expander: price}", "did you mean settings?"),
        ("settings:\nexpander: price", "expander belongs under settings"),
        ("settings: {kubeconfig: /a}", "never taken from the cluster"),
        ("provider: azure\nsettings: {nodes: ['9:1:web']}", "minimum above its maximum"),
        ("args: [--pushgateway=x]", "did you mean --pushgateway-url?"),
        ("schedule: Mon-Fri", "there is no setting"),
        ("expander: price\nexpander: random", "line 2"),
        (&config_map("a: 1").replace("config.yaml", "config.yml"), "put the settings under"),
        (&config_map("v: 1").replace(": |", ":"), "must be text"),
        ("kind: Service", "has no ConfigMap autoscale"),
        ("", "is empty"),
    ] {
        let errors = refused("-", file)["errors"].to_string();
        assert!(errors.contains(fault), "{file}: {errors}");
    }
}

#[test]
fn all_refused_flags_are_listed_and_the_rest_is_a_config_file() {
    let words = "./cluster-autoscaler --regional --expander price --scan-interval=10s -v=4 --nodes=1:5:a \
        --nodes=b --scale_down_enabled=false --skip-nodes-with-local-storage false --namespace=ops \
        --max-nodes-totl=3 --cores-total=$(CORES) --grpc-expander-url=x";
    let input = refused(&format!("-- {words}"), "");
    let keys = [
        "skip-nodes-with-local-storage",
        "max-nodes-totl",
        "cores-total",
        "grpc-expander-url",
        "regional",
        "nodes",
    ];
    assert_eq!(each(&input["errors"], "key"), keys);
    assert_eq!(input["localFlags"], json!(["namespace"]));
    assert_eq!(input["flagsWithoutEffect"], json!(["scan-interval"]));
    let rest =
        json!({"expander": "price", "nodes": ["1:5:a"], "scale-down-enabled": false, "v": 4});
    assert_eq!(input["config"], rest);

    let printed = run(&format!("validate -- {words}"), "").stdout;
    assert_eq!(
        text("validate -", config_map(&printed)),
        "ConfigMap autoscale in standard input: valid\n"
    );
}

#[test]
fn the_printed_config_gives_the_same_settings_as_the_arguments() {
    let awkward = [
        "no",
        "1.10",
        "007",
        "1e3",
        "null",
        "~",
        "a: b #c",
        "[x]",
        "'",
        "\u{202e}é\n\x1b[0m",
        "12:30",
    ];
    let mut given: Vec<(&Flag, Vec<String>)> = Vec::new();
    for flag in Flag::all().filter(|it| matches!(it.support, Support::Honoured | Support::RunOnly))
    {
        let texts = match (flag.name, flag.arity, flag.default) {
            ("startup-taint", ..) => awkward.to_vec(),
            ("check-capacity-processor-instance", ..) => vec!["1.10"],
            ("expander", ..) => vec!["random", "priority,least-waste"],
            (_, Arity::Switch, default) => vec![if default == "true" { "F" } else { "1" }],
            (_, _, "") => continue,
            (_, _, default) => vec![default],
        };
        given.push((flag, texts.into_iter().map(str::to_owned).collect()));
    }
    let (mut direct, mut loaded) = (Layers::default(), Layers::default());
    let mut words = vec!["validate".to_owned(), "--".to_owned()];
    for (flag, texts) in given {
        words.extend(texts.iter().map(|text| format!("--{}={text}", flag.name)));
        direct.set(flag, texts, Source::CommandLine).unwrap();
    }
    let printed = autoscale(&words.iter().map(String::as_str).collect::<Vec<_>>(), "").stdout();
    add_settings(&mut loaded, &printed, &Source::ConfigMap("a/b".into())).unwrap();
    assert_eq!(loaded.settings().unwrap(), direct.settings().unwrap());
}

#[test]
fn arguments_are_found_in_a_deployment_a_list_and_a_shell_line() {
    let deployment = |container: &str| {
        format!(
            "kind: Deployment\nmetadata: {{name: ca}}\nspec: {{template: {{spec: {{containers: [\n  {{name: proxy, args: [--listen]}},\n  {{image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.0, {container}}}]}}}}}}"
        )
    };
    for file in [
        deployment("command: [/cluster-autoscaler, --v=2], args: [--expander, price]"),
        deployment(
            "command: [/bin/sh, -c], args: ['exec ./cluster-autoscaler --v=2 --expander=price']",
        ),
        "- --v=2\n- --expander=price\n".into(),
        "cluster-autoscaler --v=2 \\\r\n  --expander='price'\r\n".into(),
    ] {
        assert!(text("validate -", &file).ends_with(": valid\nexpander: price\nv: 2\n"), "{file}");
    }
}

#[test]
fn no_secret_is_printed() {
    let words = "-- --kubernetes=https://me:hunter2@host --pushgateway-url http://me:hunter2@host \
        --client-secret=hunter2 --token hunter2 hunter2 --password:hunter2 --grpc-expander-cert=hunter2 --address=hunter2";
    let pod = "kind: Pod\nspec: {containers: [{name: cluster-autoscaler, args: [--key hunter2], env: [{name: A, value: hunter2}]}]}";
    let values = "settings: {kubernetes: 'https://me:hunter2@host', token: hunter2}\nargs: [--token=hunter2]";
    for (words, stdin) in [(words, ""), ("-", pod), ("-", values), ("-", "hunter2")] {
        for format in ["text", "json"] {
            let outcome = run(&format!("validate -o {format} {words}"), stdin);
            let all = outcome.stdout + &outcome.stderr;
            assert!(outcome.code == Some(2) && !all.contains("hunter2"), "{all}");
        }
    }
}
