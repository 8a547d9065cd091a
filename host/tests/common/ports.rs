//! Ports for a test's servers, which no other test takes meanwhile, even in another process.

use std::net::TcpListener;

use rand::RngExt;

/// Above those that `init --port 0` picks, and below those that the system hands to clients.
const BLOCKS: std::ops::Range<u16> = 938..1024;

/// A block of free ports, for as long as this lives.
pub struct Ports {
    pub first: u16,
    /// Whoever listens on the port after a block owns the block.
    _claim: TcpListener,
}

impl Ports {
    pub const COUNT: u16 = 31;

    pub fn reserve() -> Self {
        let listen = |port| TcpListener::bind(("127.0.0.1", port)).ok();
        let attempt = || {
            let first = rand::rng().random_range(BLOCKS) * (Self::COUNT + 1);
            let _claim = listen(first + Self::COUNT)?;
            let is_free = (first..first + Self::COUNT).all(|port| listen(port).is_some());
            is_free.then_some(Self { first, _claim })
        };
        (0..10_000).find_map(|_| attempt()).expect("no ports are free")
    }
}
