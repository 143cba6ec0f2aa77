//! Reading a real API server, including one that is busy or fails.

mod busy_server;
mod hostile_objects;
mod incomplete_lists;
mod objects;
