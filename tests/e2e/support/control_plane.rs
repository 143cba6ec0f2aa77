//! Starts etcd, kube-apiserver, kube-scheduler and kube-controller-manager.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::json;

use super::capi::manager::Manager;
use super::kube::Kube;
use super::{wait_until, wait_up_to};

pub const ADMIN_TOKEN: &str = "admin-token";
/// Has the shipped RBAC rules and nothing more.
pub const AUTOSCALE_TOKEN: &str = "autoscale-token";
/// Has no rights until a test grants some to the user `guest`.
pub const GUEST_TOKEN: &str = "guest-token";

/// The parts of dynamic resource allocation that are alpha in the tests' release.
pub const DEVICE_FEATURES: &str = "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true,\
    DRAExtendedResource=true,DRADeviceBindingConditions=true";

pub const DEVICE_SHARING: &str = "--feature-gates=DRAConsumableCapacity=true";

/// Several control planes may be starting at once, beside other tests.
const START_LIMIT: Duration = Duration::from_secs(240);

pub struct ControlPlane {
    pub url: String,
    pub etcd_url: String,
    pub directory: PathBuf,
    pub admin: Kube,
    /// Cluster API's real controllers, if they run here.
    pub cluster_api: Option<Manager>,
    processes: Vec<Child>,
}

impl ControlPlane {
    /// etcd and the API server alone.
    pub fn start_api() -> Self {
        Self::start_api_with("")
    }

    pub fn start_api_with(etcd_flags: &str) -> Self {
        Self::start(etcd_flags, "")
    }

    /// With all of dynamic resource allocation turned on.
    pub fn start_api_with_device_features() -> Self {
        Self::start(
            "",
            &format!(
                "{DEVICE_FEATURES} {DEVICE_SHARING} --runtime-config=resource.k8s.io/v1alpha3=true"
            ),
        )
    }

    fn start(etcd_flags: &str, api_flags: &str) -> Self {
        let directory =
            tempfile::Builder::new().prefix("autoscale-test-").tempdir().unwrap().keep();
        let [client_port, peer_port, api_port] = free_ports();
        let (url, etcd_url) =
            (format!("https://127.0.0.1:{api_port}"), format!("http://127.0.0.1:{client_port}"));
        let mut plane = Self {
            admin: Kube::new(&url, ADMIN_TOKEN),
            url,
            etcd_url,
            directory,
            cluster_api: None,
            processes: Vec::new(),
        };

        let key = rcgen::KeyPair::generate().unwrap();
        fs::write(plane.directory.join("accounts.pub"), key.public_key_pem()).unwrap();
        fs::write(plane.directory.join("accounts.key"), key.serialize_pem()).unwrap();
        let tokens = format!(
            "{ADMIN_TOKEN},admin,1,system:masters\n{AUTOSCALE_TOKEN},system:serviceaccount:kube-system:autoscale,2\n{GUEST_TOKEN},guest,3\n"
        );
        fs::write(plane.directory.join("tokens.csv"), tokens).unwrap();
        let (etcd, peer) = (plane.etcd_url.clone(), format!("http://127.0.0.1:{peer_port}"));
        plane.spawn(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=8000000000 --listen-client-urls={etcd} --advertise-client-urls={etcd} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} \
                 {etcd_flags}"
            ),
        );
        plane.spawn(
            "kube-apiserver",
            &format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api_port} \
                 --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \
                 --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
                 --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24 \
                 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition {api_flags}"
            ),
        );
        let is_up = |path: &str| {
            plane.admin.request("GET", path, None).is_ok_and(|(status, _)| status == 200)
        };
        let has_namespace = |name| is_up(&format!("/api/v1/namespaces/{name}"));
        wait_up_to(
            START_LIMIT,
            &format!("the API server is up (logs in {})", plane.directory.display()),
            || {
                is_up("/readyz")
                    && ["default", "kube-system", "kube-public"].into_iter().all(has_namespace)
            },
        );
        plane
    }

    pub fn start_scheduler(&mut self) {
        let config = self.kubeconfig("admin", &self.url, ADMIN_TOKEN);
        let flags = format!(
            "--kubeconfig={} --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000",
            config.display()
        );
        self.spawn("kube-scheduler", &flags);
    }

    pub fn start_controllers(&mut self, controllers: &str) {
        let config = self.kubeconfig("admin", &self.url, ADMIN_TOKEN);
        let flags = format!(
            "--kubeconfig={} --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000 --controllers={controllers}",
            config.display()
        );
        self.spawn("kube-controller-manager", &flags);
    }

    /// Does nothing unless the environment names the real manager. Tests then get the stand-in.
    pub fn start_cluster_api(&mut self) {
        self.cluster_api = Manager::start_if_configured(self);
    }

    pub fn kubeconfig(&self, name: &str, server: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": self.directory.join("certs/apiserver.crt") } }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        let (draft, path) =
            (self.directory.join("draft"), self.directory.join(format!("{name}.kubeconfig")));
        // Renamed into place, as a component may be reading the last copy.
        fs::write(&draft, config.to_string()).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Runs kubectl as the admin from the project's root, and returns its stdout and stderr.
    pub fn kubectl(&self, arguments: &[&str]) -> (String, String) {
        let output = Command::new(program("kubectl"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env("KUBECONFIG", self.kubeconfig("admin", &self.url, ADMIN_TOKEN))
            .env("KUBECACHEDIR", self.directory.join("cache"))
            .args(arguments)
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "kubectl {arguments:?}: {stderr}");
        (stdout, stderr)
    }

    fn spawn(&mut self, name: &str, flags: &str) {
        self.spawn_program(name, &program(name), flags);
    }

    /// Returns the program's process id. A shell ends the program, and clears its files, once our
    /// end of its stdin closes. That also happens when the tests are killed.
    pub fn spawn_program(&mut self, name: &str, program: &Path, flags: &str) -> u32 {
        let log = fs::File::create(self.directory.join(format!("{name}.log"))).unwrap();
        let child = Command::new("sh")
            .args([
                "-c",
                r#"trap '' INT TERM; "$@" & echo $! > "$0.pid"; read -r _; kill -9 $!; wait; rm -rf "$PWD""#,
                name,
            ])
            .arg(program)
            .args(flags.split_whitespace())
            .current_dir(&self.directory)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.processes.push(child.unwrap());
        let read_id = || {
            fs::read_to_string(self.directory.join(format!("{name}.pid"))).ok()?.trim().parse().ok()
        };
        wait_until(&format!("{name} has started"), || read_id().is_some());
        read_id().unwrap()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        for mut process in self.processes.drain(..).rev() {
            process.wait().unwrap();
        }
    }
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|port| port.local_addr().unwrap().port())
}

pub fn program(name: &str) -> PathBuf {
    let search = std::env::var_os("CONTROL_PLANE_PATH")
        .or_else(|| std::env::var_os("PATH"))
        .unwrap_or_default();
    let found = std::env::split_paths(&search)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it"))
}
