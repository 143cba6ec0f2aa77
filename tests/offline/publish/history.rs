//! The stored history and the shadow's memory: their formats and their bounds.

use autoscale::kube::packed::{pack, unpack};
use autoscale::model::{Format, Span, Stored, Timestamp};
use autoscale::pass::shadow::Memory;
use autoscale::publish::history::{Archive, Draft, MOST_BYTES, Notes};
use autoscale::report::history::{Entry, EntryKind, History, Resize, Subject};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

const DAY: i64 = 86_400;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("tests/fixtures/formats/{name}")).unwrap()
}

fn stored() -> ConfigMap {
    serde_json::from_str(&fixture("history-v1.json")).unwrap()
}

/// So many seconds into the fixture's day.
fn at(seconds: i64) -> Timestamp {
    "2026-03-02T00:00:00Z".parse::<Timestamp>().unwrap() + Span::seconds(seconds)
}

fn all(archive: &Archive) -> History {
    archive.query(&Subject::Cluster, at(0), at(100 * DAY)).unwrap()
}

fn command(seconds: i64, message: &str) -> Entry {
    Entry::of_command(at(seconds), "pause", message, None)
}

fn noise(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| random.digit(36)).collect()
}

#[test]
fn version_1_of_the_history_opens_and_loses_no_field() {
    let history = all(&stored().into());
    let lines = history.entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n");
    assert_eq!(lines.collect::<String>(), fixture("history-v1.jsonl"));
    assert_eq!(history.recorded_since, Some(at(3 * 3600)));
    let text = history.render();
    for part in [
        "1 -> 3, +0.38 an hour",
        "1 -> 0, cost unknown",
        "+0.19 an hour, not counting MachinePool/default/batch",
    ] {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}

#[test]
fn version_1_of_the_notes_and_of_the_shadows_memory_opens() {
    fn check<T: Format>(name: &str) {
        let text = fixture(name);
        let again = Stored::<T>::decode(Some(&text)).valid().unwrap().encode();
        assert_eq!(again.parse::<Value>().unwrap(), text.parse::<Value>().unwrap());
    }
    check::<Notes>("history-notes-v1.json");
    check::<Memory>("shadow-v1.json");
}

#[test]
fn a_query_picks_by_period_group_and_node() {
    let archive = Archive::from(stored());
    let count = |subject, since, until| {
        archive.query(&subject, at(since), at(until)).unwrap().entries.len()
    };
    assert_eq!(count(Subject::Cluster, 3 * 3600 + 900, 3 * 3600 + 960), 3);
    assert_eq!(count(Subject::Node("web-2".into()), 0, DAY), 4);
    let groups =
        ["Batch", "default/batch", "atch"].map(|name| count(Subject::Group(name.into()), 0, DAY));
    assert_eq!(groups, [1, 1, 0]);
}

#[test]
fn damage_costs_one_day_and_lines_of_a_later_release_survive() {
    let mut map = stored();
    let files = map.binary_data.as_mut().unwrap();
    files.insert("2026-03-03.jsonl.gz".into(), ByteString(b"not gzip".to_vec()));
    files.insert("2026-03-04.jsonl.gz".into(), pack("{\"kind\":\"added-later\"}\n"));
    files.insert("2026-03-05.jsonl.gz".into(), pack(&"\n".repeat(9 << 20)));
    let mut archive = Archive::from(map);
    assert_eq!((all(&archive).entries.len(), all(&archive).warnings.len()), (12, 3));

    archive.append(&[command(DAY, "a")]).unwrap();
    archive.append(&[command(2 * DAY, "b")]).unwrap();
    let history = all(&archive);
    assert_eq!((history.entries.len(), history.recorded_since), (14, Some(at(DAY))));
    assert!(history.warnings[0].contains("03-04.jsonl.gz has 1 line"), "{:?}", history.warnings);
}

#[test]
fn an_append_that_is_repeated_adds_nothing() {
    let mut archive = Archive::default();
    for _ in 0..2 {
        archive.append(&[command(0, "a"), command(0, "b")]).unwrap();
    }
    assert_eq!(all(&archive).entries.len(), 2);
}

#[test]
fn foreign_text_stays_text() {
    let mut archive = Archive::default();
    archive.append(&[Entry::of_command(at(0), "pause", "a\nb\x1b[2J", Some("\u{202e}x"))]).unwrap();
    let text = all(&archive).render();
    assert!(text.contains(r"a\nb\u{1b}[2J") && text.contains(r"by \u{202e}x"), "{text}");
}

#[test]
fn the_oldest_entries_make_room_and_the_history_says_since_when_it_is_complete() {
    let (mut archive, mut random) = (Archive::default(), fastrand::Rng::with_seed(1));
    for day in 0..3 {
        let entries: Vec<Entry> =
            (0..900).map(|i| command(day * DAY + i, &noise(&mut random, 600))).collect();
        archive.append(&entries).unwrap();
        assert!(archive.size() <= MOST_BYTES);
    }
    let history = all(&archive);
    assert_eq!(history.entries.last().unwrap().time, at(2 * DAY + 899));
    let since = history.recorded_since.unwrap();
    let complete = history.entries.iter().filter(|entry| entry.time >= since).count();
    assert!(since > at(2 * DAY) && complete as i64 == (at(2 * DAY + 900) - since).as_seconds());

    let mut quiet = Archive::default();
    for day in 0..40 {
        quiet.append(&[command(day * DAY, "a")]).unwrap();
    }
    assert_eq!((all(&quiet).entries.len(), all(&quiet).recorded_since), (31, Some(at(9 * DAY))));
}

/// Each day 20 groups have 300 scale-ups for 3 of 200 workloads, and lose 600 nodes one by one.
#[test]
fn a_week_of_a_busy_cluster_fits() {
    let (mut archive, mut random) = (Archive::default(), fastrand::Rng::with_seed(1));
    let workloads: Vec<String> = (0..200)
        .map(|i| format!("team-{}/Deployment/{}", i % 15, noise(&mut random, 12)))
        .collect();
    for day in 0..7 {
        let mut entries = Vec::new();
        for i in 0..600 {
            let (time, group) = (at(day * DAY + i * 144), format!("pool-{}", random.u32(..20)));
            let node = [format!("{group}-7d9c4-{}", noise(&mut random, 5))];
            let (size, id) = (random.u32(5..50), format!("MachineDeployment/fleet/{group}"));
            let mut pods = || -> Vec<String> {
                (0..3)
                    .flat_map(|_| vec![workloads[random.usize(..200)].clone(); random.usize(1..9)])
                    .collect()
            };
            let entry = |kind, reason, message: String| {
                Entry::new(time, kind, reason, &message).in_group(&*id)
            };
            let resize = |to| Some(Resize::new(size, to, "0.192".parse().ok()));
            if i % 2 == 0 {
                let pods = pods();
                let message = format!("2 more nodes for {} pending pods", pods.len());
                let up = entry(EntryKind::ScaleUp, "pending-pods", message).for_workloads(pods);
                entries.push(Entry { resize: resize(size + 2), ..up });
            }
            let message = format!("its cpu is {}% requested, and its pods fit elsewhere", size);
            entries.push(
                entry(EntryKind::DrainNode, "underutilized", message)
                    .on_nodes(&node)
                    .for_workloads(pods()),
            );
            let down =
                entry(EntryKind::RemoveNodes, "underutilized", format!("removed {}", node[0]));
            entries.push(Entry { resize: resize(size - 1), ..down.on_nodes(&node) });
        }
        archive.append(&entries).unwrap();
    }
    println!("a week takes {} KiB", archive.size() / 1024);
    assert_eq!((all(&archive).entries.len(), all(&archive).recorded_since), (10_500, Some(at(0))));
}

#[test]
fn lasting_conditions_are_recorded_once_an_hour_and_only_so_many() {
    let mut notes = Notes::default();
    let mut admitted = |minute: i64, kind, count| {
        let entry = Entry::new(at(minute * 60), kind, "", "");
        let draft = |i| Draft { entry: entry.clone(), condition: Some(format!("{kind} {i}")) };
        notes.admit((0..count).map(draft).collect(), at(minute * 60)).len()
    };
    assert_eq!([0, 1, 59, 60].map(|minute| admitted(minute, EntryKind::Failure, 1)), [1, 0, 0, 1]);
    assert_eq!(
        [EntryKind::Unserved, EntryKind::Failure].map(|kind| admitted(61, kind, 1000)),
        [29, 30]
    );
}

#[test]
fn a_shadow_remembers_5000_nodes_whole_and_stays_bounded_beyond() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut kept = |count: usize, name_length| {
        let seen = json!({ "group": "MachineDeployment/fleet/web", "keptFor": "utilized" });
        let nodes: serde_json::Map<_, _> =
            (0..count).map(|_| (noise(&mut random, name_length), seen.clone())).collect();
        let packed =
            serde_json::from_value::<Memory>(json!({ "nodes": nodes })).unwrap().pack_to_fit();
        assert!(packed.0.len() <= 512 * 1024);
        unpack(&packed).unwrap().parse::<Value>().unwrap()["nodes"].as_object().unwrap().len()
    };
    assert_eq!((kept(5000, 40), kept(5000, 250)), (5000, 2500));
}
