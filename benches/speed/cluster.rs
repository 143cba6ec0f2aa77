//! A real API server, filled through etcd.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::objects;
use crate::stencil::{APP, GROUP, NODE, OWNER_UID, SERIAL, Stencil, TEAM, ZONE};
use crate::support::capi::{Capi, GROUP_STATE, Group, group};
use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane};
use crate::support::kube::NODES;
use crate::support::{etcd, name};

pub const GROUPS: [&str; 10] = [
    "pool-0", "pool-1", "pool-2", "pool-3", "pool-4", "pool-5", "pool-6", "pool-7", "pool-8",
    "pool-9",
];
/// Older releases of Cluster Autoscaler know no later one.
const VERSION: &str = "v1beta1";
const TEAMS: usize = 20;
const DAEMONS: usize = 2;
const WORKERS_PER_NODE: usize = 28;
const REPLICAS: usize = 50;
pub const PODS_PER_NODE: usize = DAEMONS + WORKERS_PER_NODE;
pub const PENDING_PER_NODE: usize = 10;
/// The namespace of all pending pods.
const BURST: &str = "burst";

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub nodes: usize,
    pub pending: usize,
}

pub struct Cluster {
    pub plane: ControlPlane,
    pub kubeconfig: PathBuf,
    pub capi: Capi,
    stencils: Stencils,
    /// By group: the UID of its MachineSet.
    machine_sets: Vec<String>,
    nodes: usize,
    /// The first so many nodes run workloads.
    busy_nodes: usize,
}

struct Stencils {
    running: Stencil,
    daemon: Stencil,
    pending: Stencil,
    replica_set: Stencil,
    node: Stencil,
    csi_node: Stencil,
    machine: Stencil,
}

impl Cluster {
    pub fn start() -> Self {
        // Without notices of progress, a server on an older etcd cannot tell that its cache is up
        // to date.
        let plane =
            ControlPlane::start_api_with("--experimental-watch-progress-notify-interval=200ms");
        let (kube, capi) = (&plane.admin, Capi::new(&plane.admin, &plane.admin, VERSION));
        for namespace in (0..TEAMS).map(team).chain([TEAM, BURST].map(str::to_owned)) {
            kube.create("/api/v1/namespaces", json!({ "metadata": { "name": namespace } }));
        }
        for name in GROUPS {
            capi.add(Group { max: 1_000, ..group(name, 0) });
        }
        let (pods, apps) =
            (format!("/api/v1/namespaces/{TEAM}/pods"), format!("/apis/apps/v1/namespaces/{TEAM}"));
        let machine = objects::machine(&format!("cluster.x-k8s.io/{VERSION}"));
        let stencils = Stencils {
            running: Stencil::cut(kube, &pods, objects::running_pod()),
            daemon: Stencil::cut(kube, &pods, objects::daemon_pod()),
            pending: Stencil::cut(kube, &pods, objects::pending_pod()),
            replica_set: Stencil::cut(
                kube,
                &format!("{apps}/replicasets"),
                objects::replica_set(REPLICAS),
            ),
            node: Stencil::cut(kube, NODES, objects::node()),
            csi_node: Stencil::cut(kube, "/apis/storage.k8s.io/v1/csinodes", objects::csi_node()),
            machine: Stencil::cut(kube, &capi.collection("Machine"), machine),
        };
        let daemon_set = Stencil::cut(kube, &format!("{apps}/daemonsets"), objects::daemon_set());
        put_all(
            &plane,
            (0..DAEMONS).map(|serial| controller("daemonsets", &daemon_set, daemon(serial))),
        );
        let uid = |set: &Value| set["metadata"]["uid"].as_str().unwrap().to_owned();
        let machine_sets = kube.list(&capi.collection("MachineSet")).iter().map(uid).collect();
        let kubeconfig = plane.kubeconfig("admin", &plane.url, ADMIN_TOKEN);
        Self { plane, kubeconfig, capi, stencils, machine_sets, nodes: 0, busy_nodes: 0 }
    }

    pub fn pod_json_bytes(&self) -> usize {
        self.stencils.running.json_bytes
    }

    /// Adds full nodes. Empty ones are replaced, whatever a pass has done to them.
    pub fn grow_to(&mut self, nodes: usize) {
        self.put_nodes(self.busy_nodes..nodes);
        let serials = self.busy_nodes * WORKERS_PER_NODE..nodes * WORKERS_PER_NODE;
        let app = |number: usize| App {
            team: team(number % TEAMS),
            name: format!("a{number:05}"),
            number,
        };
        let sets = serials.clone().step_by(REPLICAS).map(|serial| app(serial / REPLICAS));
        put_all(
            &self.plane,
            sets.map(|app| controller("replicasets", &self.stencils.replica_set, app)),
        );
        let added = nodes - self.busy_nodes;
        let host = |serial: usize| (NODE, node_name(self.busy_nodes + serial % added));
        let pods = serials.map(|serial| {
            pod(&self.stencils.running, app(serial / REPLICAS), serial, host(serial))
        });
        put_all(&self.plane, pods);
        self.busy_nodes = nodes;
        self.settle();
    }

    pub fn add_empty_nodes(&mut self, count: usize) {
        self.put_nodes(self.busy_nodes..self.busy_nodes + count);
        self.settle();
    }

    /// Each workload asks for one group, and all groups are asked for alike.
    pub fn set_pending(&self, count: usize) {
        etcd::delete_all(&self.plane, &format!("pods/{BURST}"));
        let app = |number: usize| App { team: BURST.into(), name: format!("b{number:05}"), number };
        let sets = (0..count / REPLICAS)
            .map(|number| controller("replicasets", &self.stencils.replica_set, app(number)));
        let pods = (0..count).map(|serial| {
            let group = (GROUP, GROUPS[serial / REPLICAS % GROUPS.len()].to_owned());
            pod(&self.stencils.pending, app(serial / REPLICAS), serial, group)
        });
        put_all(&self.plane, sets.chain(pods));
        self.settle();
    }

    /// Gives every group the size of its nodes, and no memory of earlier passes.
    pub fn reset_groups(&self) {
        let spec = json!({ "replicas": self.nodes / GROUPS.len() });
        for group in GROUPS {
            self.capi.patch(
                group,
                json!({ "metadata": { "annotations": { GROUP_STATE: null } }, "spec": spec }),
            );
            let sets = self.capi.collection("MachineSet");
            self.plane.admin.patch(&sets, &format!("{group}-r1"), json!({ "spec": spec })).unwrap();
        }
    }

    /// How far each group's size is from its nodes.
    pub fn resizes(&self) -> Vec<i64> {
        let groups = self.plane.admin.list(&self.capi.collection("MachineDeployment"));
        assert!(groups.iter().map(name).eq(GROUPS));
        let resize = |group: &Value| {
            group["spec"]["replicas"].as_i64().unwrap() - (self.nodes / GROUPS.len()) as i64
        };
        groups.iter().map(resize).collect()
    }

    /// Whether the groups have changed by so many nodes in all, and all alike.
    pub fn is_resized_by(&self, nodes: i64) -> bool {
        self.resizes() == [nodes / GROUPS.len() as i64; GROUPS.len()]
    }

    /// The API server's own account of the CPU it has used.
    pub fn server_cpu_seconds(&self) -> f64 {
        let request = self
            .plane
            .admin
            .client
            .get(format!("{}/metrics", self.plane.url))
            .bearer_auth(ADMIN_TOKEN);
        let metrics = request.send().unwrap().text().unwrap();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("process_cpu_seconds_total "))
            .unwrap()
            .parse()
            .unwrap()
    }

    fn put_nodes(&mut self, serials: Range<usize>) {
        self.nodes = serials.end;
        let objects = serials.flat_map(|serial| {
            let (name, group, stencils) =
                (node_name(serial), serial % GROUPS.len(), &self.stencils);
            let values = [
                (NODE, name.clone()),
                (GROUP, GROUPS[group].to_owned()),
                (ZONE, format!("zone{}", group % 3)),
                (OWNER_UID, self.machine_sets[group].clone()),
            ];
            let own = [
                (format!("minions/{name}"), stencils.node.fill(&values)),
                (format!("csinodes/{name}"), stencils.csi_node.fill(&values)),
                (
                    format!("cluster.x-k8s.io/machines/default/{name}"),
                    stencils.machine.fill(&values),
                ),
            ];
            let daemons = (0..DAEMONS)
                .map(move |set| pod(&stencils.daemon, daemon(set), serial, (NODE, name.clone())));
            own.into_iter().chain(daemons)
        });
        put_all(&self.plane, objects);
    }

    /// Waits until the server's cache has every pod that etcd has.
    fn settle(&self) {
        self.reset_groups();
        let marker = App { team: TEAM.into(), name: "marker".into(), number: 0 };
        let (path, bytes) = pod(&self.stencils.pending, marker, 0, (GROUP, GROUPS[0].into()));
        let cached = format!("/api/v1/namespaces/{TEAM}/pods/marker-{:07}?resourceVersion=0", 0);
        let await_status = |status| {
            let deadline = Instant::now() + Duration::from_secs(600);
            while !self
                .plane
                .admin
                .request("GET", &cached, None)
                .is_ok_and(|(answer, _)| answer == status)
            {
                assert!(Instant::now() < deadline, "the API server's cache does not catch up");
                std::thread::sleep(Duration::from_millis(200));
            }
        };
        put_all(&self.plane, [(path, bytes)]);
        await_status(200);
        etcd::delete_all(&self.plane, &format!("pods/{TEAM}"));
        await_status(404);
    }
}

struct App {
    team: String,
    name: String,
    number: usize,
}

impl App {
    fn values(&self) -> Vec<(&'static str, String)> {
        vec![
            (TEAM, self.team.clone()),
            (APP, self.name.clone()),
            (OWNER_UID, format!("{:036}", self.number)),
        ]
    }
}

fn team(number: usize) -> String {
    format!("ns-{number:02}")
}

fn node_name(serial: usize) -> String {
    format!("n{serial:06}")
}

fn daemon(number: usize) -> App {
    App { team: team(0), name: format!("agent{number}"), number }
}

fn controller(plural: &str, stencil: &Stencil, app: App) -> (String, Vec<u8>) {
    (format!("{plural}/{}/{}", app.team, app.name), stencil.fill(&app.values()))
}

/// `place` is its node, or the group that it asks for.
fn pod(
    stencil: &Stencil,
    app: App,
    serial: usize,
    place: (&'static str, String),
) -> (String, Vec<u8>) {
    let values = [app.values(), vec![(SERIAL, format!("{serial:07}")), place]].concat();
    (format!("pods/{}/{}-{serial:07}", app.team, app.name), stencil.fill(&values))
}

/// Each with its path, in the encoding that the API server stores it in.
fn put_all(plane: &ControlPlane, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
    // etcd takes at most 128 writes and 1.5 MiB at a time.
    const BATCH: usize = 100;
    let mut puts = objects
        .into_iter()
        .map(|(path, bytes)| json!({ "request_put": { "key": etcd::key(&path), "value": ByteString(bytes) } }))
        .peekable();
    while puts.peek().is_some() {
        etcd::call(
            plane,
            "txn",
            &Value::from_iter([("success", puts.by_ref().take(BATCH).collect::<Value>())]),
        );
    }
}
