//! What a pass knows about the cluster. Plain data: nothing here does I/O.

mod capabilities;
mod capacity;
mod cause;
mod change;
mod command;
mod devices;
mod digest;
mod fact;
mod gang;
mod group_options;
mod hints;
mod installation;
mod levers;
mod node;
mod node_group;
mod node_template_spec;
mod pod;
mod price;
mod provider_data;
pub mod quantity;
mod reason;
mod replace_reason;
mod resources;
mod selector;
mod snapshot;
mod storage;
mod stored;
mod taint;
mod time;
mod time_style;
mod why;
mod workload;

pub use capabilities::*;
pub use capacity::*;
pub use cause::*;
pub use change::*;
pub use command::*;
pub use devices::*;
pub use digest::*;
pub use fact::Fact;
pub use gang::*;
pub use group_options::*;
pub use hints::*;
pub use installation::*;
pub use levers::*;
pub use node::*;
pub use node_group::*;
pub use node_template_spec::*;
pub use pod::*;
pub use price::*;
pub use provider_data::*;
pub use reason::*;
pub use replace_reason::*;
pub use resources::*;
pub use selector::*;
pub use snapshot::*;
pub use storage::*;
pub use stored::*;
pub use taint::*;
pub use time::*;
pub use time_style::*;
pub use why::*;
pub use workload::*;

/// The name that the Lease, the CronJob and the ConfigMap of settings share.
pub const INSTALLATION: &str = "autoscale";

/// Keeps stored formats short: a field at its default is left out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `1 node`, `2 nodes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A few names for a sentence: `a, b, c and 7 more`.
pub fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter();
    let shown: Vec<String> =
        names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
