//! Splits a list reply into its items without holding the whole of it.
//!
//! A protobuf reply is `k8s\0`, then an envelope whose field 2 is the list, whose field 1 is its
//! metadata and whose field 2 repeats once per item. prost decodes whole messages only, so these
//! two outer levels are walked here.

mod json;

use prost::Message;
use prost::encoding::decode_varint;
use serde::Deserialize;

pub use json::JsonListDecoder;

const MAGIC: &[u8] = b"k8s\0";
/// Far above the 1.5 MiB that etcd stores.
const LARGEST_ITEM: u64 = 64 << 20;
const LONGEST_HEADER: usize = 20;

#[derive(Deserialize, Message)]
#[serde(default)]
struct ListMeta {
    #[prost(string, tag = "3")]
    r#continue: String,
}

impl ListMeta {
    fn next_page(self) -> Option<String> {
        Some(self.r#continue).filter(|token| !token.is_empty())
    }
}

#[derive(Default)]
pub struct ListDecoder {
    unread: Vec<u8>,
    position: Position,
    meta: ListMeta,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Position {
    #[default]
    Start,
    BeforeList,
    InList {
        bytes_left: u64,
    },
    AfterList,
}

impl ListDecoder {
    pub fn feed<W: Message + Default>(
        &mut self,
        chunk: &[u8],
        keep: &mut impl FnMut(W),
    ) -> Result<(), String> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(chunk);
        let mut used = 0;
        while let Some(length) = self.step(&unread[used..], keep)? {
            used += length;
        }
        unread.drain(..used);
        self.unread = unread;
        Ok(())
    }

    /// The token of the next page, if there is one.
    pub fn finish(self) -> Result<Option<String>, String> {
        match self.position {
            Position::AfterList => Ok(self.meta.next_page()),
            _ => Err("the list ends early".into()),
        }
    }

    /// Takes one field off the front and says how long it was, or `None` until more has arrived.
    fn step<W: Message + Default>(
        &mut self,
        bytes: &[u8],
        keep: &mut impl FnMut(W),
    ) -> Result<Option<usize>, String> {
        match self.position {
            Position::Start if bytes.len() < MAGIC.len() => return Ok(None),
            Position::Start if !bytes.starts_with(MAGIC) => {
                return Err("it is not Kubernetes protobuf".into());
            }
            Position::Start => {
                self.position = Position::BeforeList;
                return Ok(Some(MAGIC.len()));
            }
            Position::InList { bytes_left: 0 } => self.position = Position::AfterList,
            _ => {}
        }
        let Some((field, header, length)) = field_header(bytes)? else { return Ok(None) };
        if (self.position, field) == (Position::BeforeList, 2) {
            self.position = Position::InList { bytes_left: length };
            return Ok(Some(header));
        }
        if length > LARGEST_ITEM {
            return Err(format!("an item claims {length} bytes"));
        }
        let Some(content) = bytes.get(header..header + length as usize) else { return Ok(None) };
        if let Position::InList { bytes_left } = &mut self.position {
            *bytes_left = bytes_left
                .checked_sub(header as u64 + length)
                .ok_or("an item overruns the list")?;
            match field {
                1 => self.meta = ListMeta::decode(content).map_err(|error| error.to_string())?,
                2 => keep(W::decode(content).map_err(|error| error.to_string())?),
                _ => {}
            }
        }
        Ok(Some(header + content.len()))
    }
}

/// The number, header size and content size of a length-delimited field, the only sort at these
/// levels.
fn field_header(bytes: &[u8]) -> Result<Option<(u64, usize, u64)>, String> {
    let mut rest = bytes;
    match decode_varint(&mut rest).and_then(|key| Ok((key, decode_varint(&mut rest)?))) {
        Ok((key, length)) if key & 7 == 2 => Ok(Some((key >> 3, bytes.len() - rest.len(), length))),
        Err(_) if bytes.len() < LONGEST_HEADER => Ok(None),
        _ => Err("a field is malformed".into()),
    }
}

/// A single protobuf object, such as the Status of a refusal.
pub(super) fn decode_object<W: Message + Default>(bytes: &[u8]) -> Option<W> {
    #[derive(Message)]
    struct Envelope {
        #[prost(bytes = "vec", tag = "2")]
        raw: Vec<u8>,
    }
    W::decode(Envelope::decode(bytes.strip_prefix(MAGIC)?).ok()?.raw.as_slice()).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[derive(Message, PartialEq, Clone)]
    struct Item {
        #[prost(string, tag = "1")]
        name: String,
    }

    fn field(number: u32, content: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        prost::encoding::bytes::encode(number, &content.to_vec(), &mut bytes);
        bytes
    }

    fn reply(items: &[Item]) -> Vec<u8> {
        let mut list = field(1, &ListMeta { r#continue: "next".into() }.encode_to_vec());
        list.extend(items.iter().flat_map(|item| field(2, &item.encode_to_vec())));
        [MAGIC.to_vec(), field(1, b"type"), field(2, &list)].concat()
    }

    fn decode(bytes: &[u8], chunk: usize) -> Result<(Vec<Item>, Option<String>), String> {
        let (mut decoder, mut items) = (ListDecoder::default(), Vec::new());
        for piece in bytes.chunks(chunk) {
            decoder.feed(piece, &mut |item| items.push(item))?;
        }
        Ok((items, decoder.finish()?))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_chunking_gives_every_item_and_any_cut_is_noticed(names in prop::collection::vec(".{0,200}", 0..8), chunk in 1usize..300, cut in any::<prop::sample::Index>()) {
            let items: Vec<Item> = names.into_iter().map(|name| Item { name }).collect();
            let bytes = reply(&items);
            prop_assert_eq!(decode(&bytes, chunk), Ok((items, Some("next".into()))));
            prop_assert!(decode(&bytes[..cut.index(bytes.len())], chunk).is_err());
        }

        #[test]
        fn noise_decodes_alike_in_any_chunks(noise in prop::collection::vec(any::<u8>(), 0..64), chunk in 1usize..8) {
            let bytes = [MAGIC, &noise].concat();
            prop_assert_eq!(decode(&bytes, chunk).ok(), decode(&bytes, 1000).ok());
        }
    }
}
