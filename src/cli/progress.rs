//! Tells a person at a terminal what is being waited for.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::pass::Step;

/// A step that takes less than this shows nothing.
const QUICK_STEP: Duration = Duration::from_millis(700);
const FRAME: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Progress {
    /// The current step, and when it began.
    step: Cell<Option<(Step, Instant)>>,
    /// Of the line that is on the screen.
    width: Cell<usize>,
}

impl Progress {
    pub fn begin(&self, step: Step) {
        self.clear();
        self.step.set(Some((step, Instant::now())));
    }

    /// Runs `work`, and shows each slow step that it begins.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        if !io::stderr().is_terminal()
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
        {
            return work.await;
        }
        let spin = async {
            for spinner in ['|', '/', '-', '\\'].into_iter().cycle() {
                sleep(FRAME).await;
                self.show(spinner);
            }
            std::future::pending().await
        };
        let result = tokio::select! { result = work => result, never = spin => never };
        self.clear();
        self.step.set(None);
        result
    }

    fn show(&self, spinner: char) {
        let Some((step, began)) = self.step.get() else { return };
        // Log lines would tear the line that is redrawn.
        if began.elapsed() >= QUICK_STEP && !tracing::enabled!(tracing::Level::INFO) {
            let line = format!("{spinner} {} ({}s)", label(step), began.elapsed().as_secs());
            self.width.set(line.len());
            draw(&line);
        }
    }

    fn clear(&self) {
        let width = self.width.take();
        if width > 0 {
            draw(&" ".repeat(width));
        }
    }
}

fn label(step: Step) -> &'static str {
    match step {
        Step::Connecting => "Connecting",
        Step::WaitingForLock => "Waiting for another pass to finish",
        Step::Reading => "Reading the cluster",
        Step::Planning => "Planning",
        Step::Applying => "Carrying out the plan",
        Step::Repairing => "Repairing",
        Step::Publishing => "Writing Events and the status",
    }
}

fn draw(line: &str) {
    // Progress that cannot be shown is no failure.
    let _ = write!(io::stderr(), "{line}\r");
}
