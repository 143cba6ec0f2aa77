use std::process::ExitCode;

use anyhow::Context;

/// The planner runs on another thread, and gets as much as on the main one.
const STACK_BYTES: usize = 8 << 20;

fn main() -> anyhow::Result<ExitCode> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .context("cannot start the runtime")?;
    let code = runtime.block_on(autoscale::cli::run(std::env::args_os().collect()));
    // A plan, a name look-up or a sign-in plug-in may still run on its thread, and the pass is
    // over.
    runtime.shutdown_background();
    Ok(ExitCode::from(code))
}
