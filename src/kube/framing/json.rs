//! Splits a JSON list reply into its items. serde_json cannot be fed in pieces, so the items are
//! found here by their brackets, and it parses each of them, and at the end the outline that is
//! left.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{LARGEST_ITEM, ListMeta};

/// Inside the list's object and its array.
const ITEM_DEPTH: usize = 2;

#[derive(Default)]
pub struct JsonListDecoder {
    /// The reply with `{}` for each item.
    outline: Vec<u8>,
    /// What has arrived of the item that is open.
    item: Option<Vec<u8>>,
    items: usize,
    depth: usize,
    is_in_array: bool,
    text: Text,
}

#[derive(Default, Clone, Copy)]
enum Text {
    #[default]
    Outside,
    Inside,
    Escaped,
}

impl JsonListDecoder {
    pub fn feed<W: DeserializeOwned>(
        &mut self,
        chunk: &[u8],
        keep: &mut impl FnMut(W),
    ) -> Result<(), String> {
        let mut copied = 0;
        for (position, byte) in chunk.iter().enumerate() {
            match (self.text, byte) {
                (Text::Escaped, _) | (Text::Outside, b'"') => self.text = Text::Inside,
                (Text::Inside, b'\\') => self.text = Text::Escaped,
                (Text::Inside, b'"') => self.text = Text::Outside,
                (Text::Outside, b'{' | b'[') => {
                    if self.depth == ITEM_DEPTH - 1 {
                        self.is_in_array = *byte == b'[';
                    } else if self.depth == ITEM_DEPTH && self.is_in_array {
                        self.outline.extend([&chunk[copied..position], b"{}"].concat());
                        self.item = Some(Vec::new());
                        copied = position;
                    }
                    self.depth += 1;
                }
                (Text::Outside, b'}' | b']') => {
                    self.depth = self.depth.checked_sub(1).ok_or("a bracket closes nothing")?;
                    if self.depth == ITEM_DEPTH
                        && let Some(mut item) = self.item.take()
                    {
                        item.extend_from_slice(&chunk[copied..=position]);
                        keep(serde_json::from_slice(&item).map_err(|error| error.to_string())?);
                        self.items += 1;
                        copied = position + 1;
                    }
                }
                _ => {}
            }
        }
        let open = self.item.as_mut().unwrap_or(&mut self.outline);
        open.extend_from_slice(&chunk[copied..]);
        if open.len() as u64 > LARGEST_ITEM {
            Err(format!("an item is over {LARGEST_ITEM} bytes long"))
        } else {
            Ok(())
        }
    }

    /// The token of the next page, if there is one.
    pub fn finish(self) -> Result<Option<String>, String> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            // Required, though it may be null: a reply without it is no list, rather than an empty
            // one.
            #[serde(deserialize_with = "Option::deserialize")]
            items: Option<Vec<IgnoredAny>>,
        }
        let list: List =
            serde_json::from_slice(&self.outline).map_err(|error| error.to_string())?;
        if list.items.unwrap_or_default().len() != self.items {
            return Err("it is not a list of objects".into());
        }
        Ok(list.metadata.next_page())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn decode(text: &[u8], chunk: usize) -> Result<(Vec<Value>, Option<String>), String> {
        let (mut decoder, mut items) = (JsonListDecoder::default(), Vec::new());
        for piece in text.chunks(chunk) {
            decoder.feed(piece, &mut |item| items.push(item))?;
        }
        Ok((items, decoder.finish()?))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_chunking_gives_every_item_and_any_cut_is_noticed(names in prop::collection::vec(r#"[\]\[{}"\\é,]{0,20}"#, 0..8), chunk in 1usize..300, cut in any::<prop::sample::Index>()) {
            let items: Vec<Value> = names.iter().map(|name| json!({ name: [{ "items": [name] }] })).collect();
            let list = json!({ "items": items, "metadata": { "continue": "next", "other": { "a": [{}] } } });
            let text = if chunk % 2 == 0 { format!("{list}") } else { format!("{list:#}") }.into_bytes();
            prop_assert_eq!(decode(&text, chunk), Ok((items, Some("next".into()))));
            prop_assert!(decode(&text[..cut.index(text.len())], chunk).is_err());
        }
    }

    #[test]
    fn only_a_list_of_objects_is_taken_for_one() {
        assert_eq!(decode(br#"{"metadata":{},"items":null}"#, 9), Ok((Vec::new(), None)));
        let others = [
            r#"{"metadata":{}}"#,
            r#"{"metadata":{},"items":[{},7]}"#,
            r#"{"metadata":{},"items":[],"rows":[{}]}"#,
            r#"{"metadata":{},"items":[{]]}"#,
            r#"{"metadata":{},"items":[]}}"#,
            "<html>",
        ];
        for text in others {
            assert!(decode(text.as_bytes(), 9).is_err(), "{text}");
        }
    }
}
