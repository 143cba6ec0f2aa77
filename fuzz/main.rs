//! Feeds libFuzzer's inputs to the check that `FUZZ_TARGET` names.

#![no_main]

#[path = "../tests/offline/input/checks.rs"]
mod checks;

use std::sync::LazyLock;

static CHECK: LazyLock<checks::Check> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = checks::TARGETS.into_iter().find(|(name, _)| *name == wanted);
    target.expect("FUZZ_TARGET names a directory in fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHECK(bytes);
});
