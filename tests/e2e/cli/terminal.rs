//! At a real terminal, which `script` provides, and under kubectl.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use crate::support::cluster::TestCluster;
use crate::support::commands::{paste, shell};
use crate::support::kube::LEASES;

struct Terminal {
    child: Child,
    screen: String,
}

impl Terminal {
    fn start(cluster: &TestCluster, command: &str) -> Self {
        let mut script = shell(
            cluster,
            &format!("exec script --quiet --return --command '{command}' /dev/null"),
        );
        let child = script
            .env("TERM", "xterm")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { child, screen: String::new() }
    }

    #[track_caller]
    fn await_text(&mut self, text: &str) {
        while !self.screen.contains(text) {
            let mut bytes = [0; 4096];
            let length = self.child.stdout.as_mut().unwrap().read(&mut bytes).unwrap();
            assert!(length > 0, "{text} is not in {}", self.screen);
            self.screen += &String::from_utf8_lossy(&bytes[..length]);
        }
    }

    fn answer(&mut self, line: &str) {
        self.await_text("[y/N]");
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    fn exits(mut self, code: i32) -> String {
        self.child.stdout.take().unwrap().read_to_string(&mut self.screen).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.screen);
        self.screen
    }
}

#[test]
fn unstick_asks_and_makes_only_the_repairs_that_it_showed() {
    let cluster = TestCluster::with_work_to_do(2);
    let ask = |answer: &str, meanwhile: &dyn Fn()| {
        let mut terminal = Terminal::start(&cluster, "autoscale unstick");
        terminal.await_text("[y/N]");
        meanwhile();
        terminal.answer(answer);
        terminal
    };
    assert!(ask("", &|| {}).exits(1).contains("scale it up from 0 to 2"));
    assert_eq!(cluster.capi.size("grows"), 0);

    let screen = ask("y", &|| {
        cluster.scale("shop", 3);
        cluster.await_pods(0, 3);
    });
    assert!(screen.exits(1).contains("not what you agreed to"));
    assert_eq!(cluster.capi.size("grows"), 0);

    assert!(ask("Yes", &|| {}).exits(0).contains("1 of 1 repair made"));
    assert_eq!(cluster.capi.size("grows"), 3);
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let cluster = TestCluster::with_work_to_do(2);
    for command in ["status", "--dry-run", "explain group/grows", "unstick --dry-run"] {
        assert!(
            Terminal::start(&cluster, &format!("autoscale {command}")).exits(0).contains("\x1b["),
            "{command}"
        );
        let plain = Terminal::start(&cluster, &format!("NO_COLOR=1 autoscale {command}")).exits(0);
        assert!(!plain.contains('\x1b') && plain.contains("grows"), "{plain}");
    }
}

#[test]
fn a_long_wait_says_what_it_is_for() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.hold_lease("autoscale");
    let mut terminal = Terminal::start(&cluster, "autoscale unstick --yes");
    terminal.await_text("Waiting for another pass to finish");
    cluster.kube.delete(LEASES, "autoscale");
    assert!(terminal.exits(0).contains("done: scale it up from 0 to 2"));
}

#[test]
fn installed_under_a_kubectl_name_it_is_a_plug_in_and_speaks_as_one() {
    let cluster = TestCluster::with_work_to_do(2);
    paste(&cluster, &"ln -sf autoscale ~/bin/kubectl-node_scaler".into());
    let help = paste(&cluster, &"kubectl node-scaler explain -h".into()).stdout;
    assert!(
        help.contains("Usage: kubectl node-scaler explain")
            && help.contains("  kubectl node-scaler explain node/"),
        "{help}"
    );

    cluster.capi.annotate("grows", crate::support::capi::MAX_SIZE, "1");
    let status =
        paste(&cluster, &"kubectl node-scaler status --context test -o json".into()).report;
    let unserved = crate::support::items(&status["attention"])
        .iter()
        .find(|it| it["reason"] == "no-group-fits")
        .unwrap();
    let command = &unserved["command"];
    assert!(
        command.as_str().unwrap().starts_with("kubectl node-scaler explain pod/default/shop-"),
        "{command}"
    );
    assert!(
        paste(&cluster, command)
            .stdout
            .contains("kubectl --context=test -n default annotate machinedeployment grows")
    );
}

#[test]
fn unstick_lets_a_person_pick_and_remove_asks() {
    let cluster = TestCluster::with_work_to_do(2);
    let taint = serde_json::json!({ "spec": { "taints": [{ "key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule" }] } });
    cluster.kube.patch(crate::support::kube::NODES, "shrinks-1", taint).unwrap();
    let mut terminal = Terminal::start(&cluster, "autoscale unstick");
    terminal.answer("p");
    for (repair, answer) in [("from 0 to 2? [y/N]", "n"), ("its deletion taint? [y/N]", "y")] {
        terminal.await_text(repair);
        terminal.answer(answer);
    }
    assert!(terminal.exits(0).contains("1 of 1 repair made"));
    assert_eq!((cluster.capi.size("grows"), cluster.marks("shrinks-1")), (0, vec![]));

    for (answer, code, size) in [("n", 1, 1), ("y", 0, 0)] {
        let mut terminal = Terminal::start(&cluster, "autoscale remove node/shrinks-1");
        terminal.answer(answer);
        terminal.exits(code);
        cluster.run("").cleanly();
        assert_eq!(cluster.capi.size("shrinks"), size);
    }
}
