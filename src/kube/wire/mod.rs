//! The few fields of Kubernetes objects that we read. Each struct decodes from protobuf, by the
//! API's field numbers, and from JSON, so both give the same model.

/// Declares messages as `field: Type = [prost attributes]`.
macro_rules! messages {
    ($($visibility:vis struct $name:ident { $($(#[$attribute:meta])* $field_visibility:vis $field:ident: $type:ty = [$($prost:tt)*],)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name {
            $($(#[$attribute])* #[prost($($prost)*)] $field_visibility $field: $type,)*
        }
    )*};
}

mod meta;
mod node;
mod pod;
mod pod_batch;
mod pod_requests;
mod pod_rules;
mod resource_claim;
mod resource_slice;
mod storage;
mod workload;

pub use meta::*;
pub use node::*;
pub use pod::*;
pub use resource_claim::*;
pub use resource_slice::*;
pub use storage::*;
pub use workload::*;
