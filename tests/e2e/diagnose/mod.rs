//! `status`, `explain` and `unstick`.

mod explain;
mod status;
mod unstick;
mod unstick_findings;
