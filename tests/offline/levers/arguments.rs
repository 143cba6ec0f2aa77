//! Mistakes are refused before any cluster is asked.

use crate::support::autoscale;

#[test]
fn each_mistake_is_named() {
    let long = format!("resume --reason {}", "x".repeat(201));
    for (line, cause) in [
        ("pause", "say when it ends"),
        ("pause web --for 1h", "pause takes group/NAME"),
        ("pause group/ --for 1h", "pause takes group/NAME"),
        ("pause node/web-1 --for 1h", "pause takes group/NAME"),
        ("pause --for 2", "is not a duration"),
        ("pause --for -1h", "is not above 0"),
        ("pause --for 1h --until 2030-01-01T00:00:00Z", "not both"),
        ("pause --until 18:00", "is not a time"),
        ("pause --for 1h --direction left", "left"),
        ("pause --for 1h --from snapshot.json", "does not take --from"),
        ("scale --min 3 --for 1h", "scale needs group/NAME"),
        ("scale group/web --for 1h", "needs --min"),
        ("scale group/web --min -1 --for 1h", "whole number"),
        ("scale group/web --min 3 --for 1h --start soon", "neither a time"),
        ("scale group/web --min 3 --cancel", "--cancel"),
        ("remove", "remove needs node/NAME"),
        ("remove group/web", "remove takes node/NAME"),
        ("adopt", "either group/NAME or --all"),
        ("unstick --skip everything", "everything"),
        (&long, "longer than 200"),
    ] {
        let words: Vec<&str> = line.split(' ').collect();
        let message = autoscale(&words, "").refusal();
        assert!(message.contains(cause), "{line}: {message}");
    }
}
