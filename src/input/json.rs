//! Reading JSON that has no type of its own.

use serde_json::Value;

/// What becomes of a null inside a list.
#[derive(Clone, Copy, PartialEq)]
pub enum NullItems {
    Dropped,
    /// For the decoder to refuse.
    Kept,
}

/// Without the fields that are null, at any depth, so that they decode as absent.
pub fn without_nulls(value: &Value, null_items: NullItems) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key.clone(), without_nulls(value, null_items))).collect()
        }
        Value::Array(items) => {
            let kept = items.iter().filter(|item| !item.is_null() || null_items == NullItems::Kept);
            kept.map(|item| without_nulls(item, null_items)).collect()
        }
        plain => plain.clone(),
    }
}

/// None unless it is a list.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
