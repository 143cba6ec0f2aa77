//! The Azure provider, against a stand-in for Entra and Resource Manager.

mod aks;
mod failures;
mod from_zero;
mod operator;
mod recordings;
mod refusals;
mod scale_sets;
mod setup;
mod sign_in;
mod site;
mod stand_in;
mod sweep;
mod unfinished_growth;
mod upgrades;
