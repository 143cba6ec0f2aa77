//! The state that is stored in the cluster.

mod stored;
