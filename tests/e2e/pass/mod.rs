//! A whole pass: its contract, lock, deadline and load on the API server.

mod beside_upstream;
mod clean_up;
mod contract;
mod deadlines;
mod load;
mod processes;
mod round_trip;
mod rounds;
mod shadow;
