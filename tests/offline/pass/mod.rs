//! Whole passes on the cluster of `simulate`, with a clock and a lock that the test controls.

mod finishing_early;
mod pace;
mod rig;
mod rounds;
