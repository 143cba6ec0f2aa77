//! What must hold for any bytes at all. The property tests and the fuzzer both call these.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::io::Write;
use std::rc::Rc;
use std::str::FromStr;

use autoscale::apply::Environment;
use autoscale::kube::api::path_segment;
use autoscale::kube::framing::{JsonListDecoder, ListDecoder};
use autoscale::kube::levers::LeverClient;
use autoscale::kube::{LiveCluster, Need, wire};
use autoscale::model::{
    Format, GroupState, NodeState, PassRecord, Price, Span, Stored, Taint, Timestamp, parse_share,
    quantity,
};
use autoscale::offline::{
    File, dump::Dump, recording::Recording, saved_plan::SavedPlan, what_if::Additions,
};
use autoscale::plan::plan;
use autoscale::provider::azure;
use autoscale::provider::cluster_api::{ClusterApi, Options};
use autoscale::publish::metrics;
use autoscale::report::style::{inert, is_active};
use autoscale::report::{Report, text};
use autoscale::runtime::context::PassContext;
use autoscale::settings::{Document, Expander, Flag, Layers, Settings, Source};
use autoscale::simulate::{self, Scenario};
use autoscale::{cli, input, pass};
use prost::Message;

/// Says whether the input was accepted, and panics where it did harm.
pub type Check = fn(&[u8]) -> bool;

/// Each has valid examples under its name in `fuzz/seeds`.
pub const TARGETS: [(&str, Check); 11] = [
    ("value", value),
    ("arguments", arguments),
    ("settings", settings),
    ("scenario", scenario),
    ("state", state),
    ("protobuf", protobuf),
    ("list", list),
    ("azure", azure),
    ("dump", dump),
    ("snapshot", snapshot),
    ("plan", saved_plan),
];

/// One value of a flag, an annotation or a field.
pub fn value(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).into_owned();
    assert!(!inert(&text).contains(is_active));
    let segment = path_segment(&text);
    assert!(
        !segment.contains(['/', '\\', '?', '#']) && segment != "." && segment != "..",
        "{segment}"
    );

    let amounts =
        quantity::parse(&text).and_then(|whole| Ok((whole, quantity::parse_millis(&text)?)));
    if let Ok((whole, millis)) = amounts {
        assert!((0..=quantity::CEILING).contains(&millis) && whole <= millis, "{text:?}");
        assert!(millis == quantity::CEILING || whole == (millis + 999) / 1000, "{text:?}");
    }
    assert!(parse_share(&text).ok().is_none_or(|share| (0.0..=1.0).contains(&share)));
    for flag in Flag::all() {
        let _ = Layers::default().set(flag, vec![text.clone()], Source::CommandLine);
    }
    let filtered =
        Settings { node_group_auto_discovery: vec![text.clone()], ..Settings::default() };
    let accepted = [
        amounts.is_ok(),
        reads_back::<Span>(&text),
        reads_back::<Timestamp>(&text),
        reads_back::<Taint>(&text),
        reads_back::<Price>(&text),
        Options::new(&filtered, &BTreeMap::new()).is_ok(),
        azure::Selection::new(&filtered.node_group_auto_discovery, &[]).is_ok(),
        azure::Selection::new(&[], &filtered.node_group_auto_discovery).is_ok(),
    ];
    accepted.contains(&true)
}

fn reads_back<T: FromStr<Err = String> + Display + PartialEq + Debug>(text: &str) -> bool {
    text.parse()
        .map(|value: T| assert_eq!(value.to_string().parse().as_ref(), Ok(&value), "{text:?}"))
        .is_ok()
}

pub fn arguments(bytes: &[u8]) -> bool {
    let line = format!("autoscale {}", String::from_utf8_lossy(bytes));
    cli::args::parse(line.split(' ').map(Into::into).collect()).is_ok()
}

/// What a snapshot carries of them must mean the same when it is read back.
pub fn settings(bytes: &[u8]) -> bool {
    let export = |layers: &Layers| serde_json::to_string(&layers.export(|_| true)).unwrap();
    let read = |text: &str| {
        let (mut layers, documents) = (Layers::default(), input::parse_yaml::<Document>(text)?);
        documents
            .into_iter()
            .try_for_each(|document| layers.add_document(document, &Source::File("f".into())))?;
        layers.settings().map(|_| export(&layers))
    };
    let Ok(first) = read(&String::from_utf8_lossy(bytes)) else { return false };
    let mut layers = Layers::default();
    layers.add_document(serde_json::from_str(&first).unwrap(), &Source::Saved("f".into())).unwrap();
    assert_eq!(export(&layers), first);
    true
}

/// Small ones are played too.
pub fn scenario(bytes: &[u8]) -> bool {
    let Ok(scenario) = Scenario::parse(&String::from_utf8_lossy(bytes), "f") else { return false };
    let Ok(settings) = scenario.settings(Layers::default()) else { return false };
    let nodes = scenario.groups.iter().map(|group| group.max.max(group.size.unwrap_or(0)));
    let pods = scenario.workloads.iter().flat_map(|workload| workload.replicas.values().copied());
    if scenario.duration <= Span::minutes(10) && nodes.chain(pods).all(|count| count <= 20) {
        assert_inert(&block_on(simulate::play(&scenario, &settings)).render());
    }
    true
}

pub fn state(bytes: &[u8]) -> bool {
    fn survives_storing<T: Format + PartialEq + Debug>(text: &str) -> bool {
        let stored = Stored::<T>::decode(Some(text));
        assert_ne!(stored, Stored::Absent);
        stored
            .valid()
            .map(|state| assert_eq!(Stored::decode(Some(&state.encode())), stored))
            .is_some()
    }
    let text = String::from_utf8_lossy(bytes);
    survives_storing::<GroupState>(&text)
        | survives_storing::<NodeState>(&text)
        | survives_storing::<PassRecord>(&text)
}

/// One object from the API server.
pub fn protobuf(bytes: &[u8]) -> bool {
    let accepted = [
        wire::Pod::decode(bytes).map(|pod| drop(pod.into_model(&wire::Shapes::default()))),
        wire::Node::decode(bytes).map(|node| drop(node.into_model())),
        wire::DaemonSet::decode(bytes).map(|set| drop(set.into_model())),
        wire::Pdb::decode(bytes).map(|budget| drop(budget.into_model())),
        wire::Pvc::decode(bytes).map(|claim| drop(claim.into_model())),
        wire::Volume::decode(bytes).map(|volume| drop(volume.into_model())),
        wire::CsiNode::decode(bytes).map(|node| drop(node.into_model())),
    ];
    accepted.iter().any(Result::is_ok)
}

/// A list reply gives the same pods however it is cut into chunks.
pub fn list(bytes: &[u8]) -> bool {
    let read = |chunk_size: usize| {
        let (mut protobuf, mut json, mut nodes) =
            (ListDecoder::default(), JsonListDecoder::default(), Vec::new());
        let mut keep = |pod: wire::Pod| nodes.push(pod.node_name().to_owned());
        let mut chunks = bytes.chunks(chunk_size);
        let next_page = if bytes.starts_with(b"k8s") {
            chunks
                .try_for_each(|chunk| protobuf.feed(chunk, &mut keep))
                .and_then(|()| protobuf.finish())
        } else {
            chunks.try_for_each(|chunk| json.feed(chunk, &mut keep)).and_then(|()| json.finish())
        };
        Some((next_page.ok()?, nodes))
    };
    let whole = read(usize::MAX);
    assert!([1, 7].into_iter().all(|chunk_size| read(chunk_size) == whole));
    whole.is_some()
}

/// `azure.json`, as a file of one's own and as the cluster may hold it.
pub fn azure(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let _ = azure::Sources::new(None, &BTreeMap::new()).unwrap().shared_place("f", &text);
    azure::Sources::new(Some(("f", &text)), &BTreeMap::new())
        .and_then(|sources| sources.place())
        .is_ok()
}

/// People edit snapshots, so the planner meets models that no cluster would give.
pub fn snapshot(bytes: &[u8]) -> bool {
    let mut layers = Layers::default();
    let Some(Ok(recording)) = file(bytes).map(|file| Recording::restore(&file, &mut layers)) else {
        return false;
    };
    let Ok(settings) = layers.settings() else { return false };
    check_report(
        &Report::of_dry_run(recording.snapshot.now, plan(&recording.snapshot, &settings)),
        &settings,
    );
    true
}

/// Whatever it says, it approves no resize, drain or removal that it does not list.
pub fn saved_plan(bytes: &[u8]) -> bool {
    let mut layers = Layers::default();
    let Some(Ok(saved)) = file(bytes).map(|file| SavedPlan::read(&file, &mut layers)) else {
        return false;
    };
    let cluster = file(include_bytes!("../../fixtures/formats/snapshot-v1.json")).unwrap();
    let Ok(Recording { snapshot, .. }) = Recording::restore(&cluster, &mut layers) else {
        return false;
    };
    let Ok(settings) = layers.settings() else { return false };
    let Ok(approved) = saved.approve(plan(&snapshot, &settings), &snapshot) else { return true };
    let report = Report::of_dry_run(snapshot.now, approved);
    check_report(&report, &settings);
    // Read without the code under test. Only JSON can be.
    if let Ok(document) = serde_json::from_slice(bytes) {
        let listed = changes(&document);
        for change in changes(&serde_json::to_value(&report).unwrap()) {
            assert!(
                listed.contains(&change),
                "{change} is approved, and the file lists only {listed:?}"
            );
        }
    }
    true
}

/// The actions of a report that add or remove nodes, each as its kind and its target.
fn changes(report: &serde_json::Value) -> Vec<String> {
    let kinds = ["scale-up", "undo-scale-up", "drain-node", "remove-nodes"];
    let actions = report["actions"].as_array().into_iter().flatten();
    let changes = actions.filter(|action| kinds.iter().any(|kind| action["kind"] == *kind));
    changes.map(|action| format!("{} {}", action["kind"], action["target"]["name"])).collect()
}

/// A whole cluster, through the code that reads a live one, to the plan and all that is printed of
/// it.
pub fn dump(bytes: &[u8]) -> bool {
    plan_dump(bytes).map(|(report, settings)| check_report(&report, &settings)).is_some()
}

fn file(bytes: &[u8]) -> Option<File> {
    let mut saved = tempfile::NamedTempFile::new().unwrap();
    saved.write_all(bytes).unwrap();
    File::read(saved.path()).ok()
}

fn check_report(report: &Report, settings: &Settings) {
    assert_inert(&text::render(report));
    let totals = metrics::Totals { capacity: Default::default(), tally: Default::default() };
    let page = metrics::render(report, Some(&totals), None, settings);
    assert_inert(&page);
    for line in page.lines().filter(|line| !line.starts_with("# ")) {
        let quotes = line.replace(r"\\", "").replace("\\\"", "").matches('"').count();
        let is_ours = line.starts_with("autoscale_") || line.starts_with("cluster_autoscaler_");
        assert!(is_ours && [0, 2, 4].contains(&quotes), "{line}");
        assert!(line.rsplit(' ').next().unwrap().parse::<f64>().is_ok(), "{line}");
    }
    for group in report.groups.iter().filter(|group| group.planned_size > group.size) {
        assert!(group.planned_size <= group.max, "{group:?}");
    }
}

pub fn plan_dump(bytes: &[u8]) -> Option<(Report, Settings)> {
    let files = vec![file(bytes)?];
    let _ = Additions::of(&files);
    let dump = Dump::of(files, Timestamp::from_unix(i64::MAX)).ok()?;
    let mut settings = Settings { scale_down_delay_after_add: Span::ZERO, ..Settings::default() };
    settings.expander.0 = vec![Expander::Priority, Expander::Price];
    let report = block_on(async {
        let context = Rc::new(PassContext::new(Span::minutes(10)));
        let api = dump.serve(&context);
        let provider =
            ClusterApi::new(api.clone(), Options::new(&settings, &BTreeMap::new()).unwrap());
        let cluster = LiveCluster {
            api: &api,
            priorities_namespace: Some(&settings.namespace.0),
            deployments: Need::Required,
            own_pod: None,
            on_pods: &|_| {},
        };
        let env = Environment {
            cluster: &cluster,
            levers: &LeverClient { api: api.clone(), namespace: settings.namespace.0.clone() },
            provider: &provider,
            clock: &*context,
            settings: &settings,
        };
        let mut snapshot = pass::observe(env, None).await.ok()?;
        snapshot.last_pass = Some(PassRecord { at: snapshot.now, ..PassRecord::default() });
        Some(Report::of_dry_run(snapshot.now, pass::decide(env, &mut snapshot).await.ok()?))
    });
    Some((report?, settings))
}

/// Our own colours aside.
fn assert_inert(output: &str) {
    let colours = ["0", "1", "2", "31", "32", "33"].map(|code| format!("\u{1b}[{code}m"));
    let plain = colours.iter().fold(output.to_owned(), |text, colour| text.replace(colour, ""));
    assert!(!plain.contains(|c| c != '\n' && is_active(c)), "{output:?}");
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}
