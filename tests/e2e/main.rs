//! The built binary against real etcd, kube-apiserver, kube-scheduler and kube-controller-manager.

mod azure;
mod behaviours;
mod capacity;
mod cluster_api;
mod contract;
mod drains;
mod faults;
mod load;
mod machines;
mod objects;
mod operator;
mod oracle;
mod round_trip;
mod support;
