//! One read for all who ask at about the same time.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::Mutex;

pub(super) struct SharedRead<T> {
    begun: Cell<u64>,
    /// With its serial number.
    last: Mutex<Option<(u64, Rc<T>)>>,
}

impl<T> Default for SharedRead<T> {
    fn default() -> Self {
        Self { begun: Cell::new(0), last: Mutex::new(None) }
    }
}

impl<T> SharedRead<T> {
    /// The result of a read that began after this call did, so it is as fresh as one's own.
    pub async fn get(&self, read: impl Future<Output = T>) -> Rc<T> {
        let too_early = self.begun.get();
        let mut last = self.last.lock().await;
        if let Some((_, value)) = last.as_ref().filter(|(serial, _)| *serial > too_early) {
            return value.clone();
        }
        self.begun.set(self.begun.get() + 1);
        last.insert((self.begun.get(), Rc::new(read.await))).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_wait_share_the_next_read_and_never_get_an_earlier_one() {
        let (shared, reads) = (SharedRead::default(), Cell::new(0));
        let ask = async || {
            let read = async {
                reads.set(reads.get() + 1);
                tokio::task::yield_now().await;
                reads.get()
            };
            *shared.get(read).await
        };
        assert_eq!(futures::future::join_all([ask(), ask(), ask()]).await, [1, 2, 2]);
        assert_eq!(ask().await, 3);
    }
}
