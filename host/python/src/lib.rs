//! `hushsum._native`, which converts arguments and calls the library. The Python package is its only user, and
//! `_native.pyi` has its types.

mod averaging;
mod calling;
mod client;
mod committee;
mod files;
mod fleet;
mod inference;
mod options;
mod paillier;
mod secrets;
mod tensors;
mod trainer;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        averaging::average,
        client::{Client, Work},
        committee::{Coordinator, node_reply},
        files::{load, save},
        fleet::{Collector, Local, Training},
        inference::infer,
        paillier::{EncryptedNumber, PrivateKey, PublicKey},
        secrets::{Session, deal, reveal, shape_of, write_session},
        tensors::Tensors,
        trainer::{Graph, Ticket, Trainer},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const USUAL_MINIMUM: u32 = hushsum::round::committee::USUAL_MINIMUM;

    #[pymodule_export]
    const HELPERS: usize = hushsum::round::committee::HELPERS;

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        // With -P, no file in the current folder can stand in for a module.
        py.detach(|| hushsum::command(arguments, &["-P", "-m", "hushsum"]))
    }
}
