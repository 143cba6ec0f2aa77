//! The built binary against real etcd, kube-apiserver, kube-scheduler and kube-controller-manager.
//! The folders mirror `src/`.

mod apply;
mod azure;
mod cli;
mod crash;
mod diagnose;
mod jobs;
mod kube;
mod levers;
mod offline;
mod oracle;
mod pass;
mod plan;
mod provider;
mod publish;
mod support;
