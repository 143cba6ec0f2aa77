//! The Azure provider, against a stand-in for Entra and Resource Manager.

mod aks;
mod cluster;
mod commands;
mod conformance;
mod failures;
mod from_zero;
mod handing_over;
mod levers;
mod prices;
mod recordings;
mod refusals;
mod scale_sets;
mod setup;
mod sign_in;
mod stand_in;
mod sweep;
mod unfinished_scale_ups;
mod upgrades;
