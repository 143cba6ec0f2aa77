//! `explain` and `unstick`, on files.

mod advice;
mod cost;
mod unstick;
