//! `explain` and `unstick`, on files.

mod advice;
mod unstick;
