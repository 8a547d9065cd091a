//! Moves bytes between hosts: TLS 1.3, with each side pinned to the other's key.

mod channel;
mod handshake;
mod identity;
mod mesh;
mod tls;
pub mod x25519;

pub use self::identity::{Identity, IdentityKey, KeyError};
pub use self::mesh::{Peer, Peers, connect};
