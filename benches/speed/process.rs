//! What a process costs, as Linux accounts for it.

use std::fs::read_to_string;
use std::time::{Duration, Instant};

use crate::support::run::Running;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Watches until the process has ended or `is_done`.
pub fn watch(process: &Running, started: Instant, mut is_done: impl FnMut() -> bool) -> Cost {
    let read = |file| read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
    let mut peak_kib = 0.0;
    // A process that has ended has no such line, and keeps the rest until it is waited for.
    while let Some(peak) = read("status").lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        peak_kib = peak.trim_end_matches("kB").trim().parse().unwrap();
        if is_done() {
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let seconds = started.elapsed().as_secs_f64();
    let stat = read("stat");
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    let ticks: f64 = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    Cost { seconds, cpu_seconds: ticks / 100.0, peak_mib: peak_kib / 1024.0 }
}

/// Waits without a limit, and at little cost.
pub fn await_exit(process: &Running) {
    watch(process, Instant::now(), || {
        std::thread::sleep(Duration::from_millis(50));
        false
    });
}

pub fn own_cpu_seconds() -> f64 {
    // Brings the kernel's count up to date.
    std::thread::yield_now();
    let statistics = read_to_string("/proc/thread-self/schedstat").unwrap();
    statistics.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}
