//! The reply to a watch: one JSON event on each line, for as long as the server likes.

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;

use super::{Api, JSON, Path, garbled};
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::Fallible;

/// Far above the 1.5 MiB that etcd stores.
const LONGEST_LINE: usize = 64 << 20;

pub struct Lines<'a> {
    api: &'a Api,
    what: String,
    body: Body,
    unread: BytesMut,
}

impl Api {
    /// Opens a watch. `--timeout` bounds only the wait for the server to accept it.
    pub async fn watch(&self, path: &Path) -> Fallible<Lines<'_>> {
        let what = path.describe("watch");
        let request = self.fetch(&what, path, JSON);
        let response = self.context.bound(&what, TimeoutClass::Short, request).await?;
        Ok(Lines { api: self, what, body: response.into_body(), unread: BytesMut::new() })
    }
}

impl Lines<'_> {
    /// Waits for the next whole line. There is none once the server has ended the watch.
    pub async fn next(&mut self) -> Fallible<Option<Bytes>> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.split_to(searched + end + 1).freeze()));
            }
            searched = self.unread.len();
            if searched > LONGEST_LINE {
                return Err(garbled(&self.what, "an event does not end"));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            let frame = frame.map_err(|error| self.api.unreachable(&self.what, &error))?;
            if let Some(chunk) = frame.data_ref() {
                self.unread.extend_from_slice(chunk);
            }
        }
    }
}
