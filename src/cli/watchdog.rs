//! Ends the process on time from a thread of its own, whatever holds up the main one: a full pipe,
//! or a long computation.

use std::time::Duration;
use std::{io, process, thread};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::output;
use crate::runtime::context::WRAP_UP;

/// How long after `--timeout` the metrics and the result may still be delivered.
const OVERRUN: Duration = Duration::from_secs(2);
/// Within the five seconds that the shipped pod has between SIGTERM and SIGKILL.
const AFTER_SIGNAL: Duration = WRAP_UP.saturating_add(Duration::from_millis(1500));
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(super) struct Watchdog {
    orders: watch::Sender<Orders>,
    has_signal: watch::Sender<bool>,
}

#[derive(Clone, Copy, Default)]
struct Orders {
    deadline: Option<Instant>,
    /// The command awaits [`Watchdog::told_to_stop`], and needs a moment to wind down.
    winds_down: bool,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // Also for commands that have nothing to wind down: process 1 of a container gets only
        // signals it listens for.
        let (terminate, interrupt) = {
            let _context = runtime.enter();
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
        };
        let (orders, receiver) = watch::channel(Orders::default());
        let has_signal = watch::Sender::new(false);
        let watching = keep_watch(receiver, has_signal.clone(), terminate, interrupt);
        thread::Builder::new().spawn(move || runtime.block_on(watching))?;
        Ok(Self { orders, has_signal })
    }

    pub fn enforce_deadline(&self, deadline: Instant) {
        self.orders.send_modify(|orders| orders.deadline = Some(deadline + OVERRUN));
    }

    /// For as long as a person is being asked.
    pub fn lift_deadline(&self) {
        self.orders.send_modify(|orders| orders.deadline = None);
    }

    pub fn allow_winding_down(&self) {
        self.orders.send_modify(|orders| orders.winds_down = true);
    }

    /// Returns once SIGTERM or SIGINT has come, however long ago.
    pub async fn told_to_stop(&self) {
        // The sender lives as long as `self`.
        let _ = self.has_signal.subscribe().wait_for(|has_signal| *has_signal).await;
    }
}

async fn keep_watch(
    mut orders: watch::Receiver<Orders>,
    has_signal: watch::Sender<bool>,
    mut terminate: Signal,
    mut interrupt: Signal,
) {
    let received = loop {
        let deadline = orders.borrow_and_update().deadline;
        tokio::select! {
            biased;
            Ok(()) = orders.changed() => {}
            _ = terminate.recv() => break SignalKind::terminate(),
            _ = interrupt.recv() => break SignalKind::interrupt(),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                give_up("the command reached its --timeout; raise it, or see that the output is being read")
            }
        }
    };
    let Orders { deadline, winds_down } = *orders.borrow();
    if !winds_down {
        // As a shell reports a process that the signal ended.
        process::exit(128 + received.as_raw_value());
    }
    has_signal.send_replace(true);
    let end = Instant::now() + AFTER_SIGNAL;
    sleep_until(deadline.map_or(end, |deadline| deadline.min(end))).await;
    give_up("the command was told to stop, and could not finish in time")
}

fn give_up(message: &'static str) -> ! {
    // The full pipe may be stderr.
    thread::spawn(move || output::print_error(message));
    thread::sleep(LAST_WORDS);
    process::exit(1)
}
