//! Time, as the code that carries out a plan sees it.

use std::task::Poll;

use async_trait::async_trait;

use crate::model::{Span, Timestamp};
use crate::runtime::context::PassContext;

#[async_trait(?Send)]
pub trait Clock {
    fn now(&self) -> Timestamp;

    /// How much longer the pass can afford to wait and still finish its writes.
    fn time_to_spare(&self) -> Span;

    /// May return early when the pass is told to stop.
    async fn sleep(&self, span: Span);

    /// Gives the real pass's deadline. A virtual clock has none: on it, computations take no time.
    fn context(&self) -> Option<&PassContext> {
        None
    }
}

/// Yields once. A virtual clock awaits this before it moves on, so that concurrent work shares one
/// wait.
pub async fn let_others_run() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
