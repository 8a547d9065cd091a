//! The service, as real processes on loopback. Unless a test says otherwise, device `i` reports a 1 in
//! place `i`: a 2 in a sum is a replay, a 0 a lost report, and noise a disagreement.
//!
//! The aggregators are on PostgreSQL if `HUSHSUM_DATABASE` names a server, and else on SQLite.
#![cfg(unix)]

mod asking;
mod cases;
#[path = "../common/chip.rs"]
#[allow(dead_code, reason = "other programs use the rest")]
mod chip;
mod cluster;
mod compact;
mod crashes;
mod database;
mod devices;
mod ending;
mod firmware;
mod fleet;
mod frozen;
mod keeping;
mod library;
mod limits;
mod neighbours;
mod operating;
mod paillier;
#[path = "../common/ports.rs"]
mod ports;
mod raw;
mod restoring;
mod resuming;
mod safeguards;
mod scales;
mod site;
mod training;
mod transports;
mod turns;
