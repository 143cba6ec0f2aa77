//! Ends the process on time from a thread of its own, whatever holds up the main one: a full pipe,
//! or a long computation.

use std::time::Duration;
use std::{io, process, thread};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::output;
use crate::runtime::context::{PassContext, WRAP_UP};

/// How long after `--timeout` the metrics and the result may still be delivered.
const OVERRUN: Duration = Duration::from_secs(2);
/// Within the five seconds that the shipped pod has between SIGTERM and SIGKILL.
const AFTER_SIGNAL: Duration = WRAP_UP.saturating_add(Duration::from_millis(1500));
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(super) struct Watchdog(watch::Sender<Orders>);

#[derive(Clone, Copy, Default)]
struct Orders {
    deadline: Option<Instant>,
    /// The command listens for signals itself, and needs a moment to wind down.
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
        thread::Builder::new()
            .spawn(move || runtime.block_on(keep_watch(receiver, terminate, interrupt)))?;
        Ok(Self(orders))
    }

    pub fn enforce_deadline_of(&self, context: &PassContext) {
        self.0.send_modify(|orders| orders.deadline = Some(context.deadline() + OVERRUN));
    }

    /// For as long as a person is being asked.
    pub fn lift_deadline(&self) {
        self.0.send_modify(|orders| orders.deadline = None);
    }

    pub fn allow_winding_down(&self) {
        self.0.send_modify(|orders| orders.winds_down = true);
    }
}

async fn keep_watch(
    mut orders: watch::Receiver<Orders>,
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
