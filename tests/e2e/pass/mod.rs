//! A whole pass: its contract, lock, deadline and load on the API server.

mod contract;
mod deadlines;
mod load;
mod processes;
mod round_trip;
mod rounds;
