//! One program for all of these tests, since a run of cargo-mutants builds it for every mutant.

mod common;
mod encode;
mod link;
mod messages;
mod mpc;
mod report;
mod ring;
mod secrets;
mod vectors;
