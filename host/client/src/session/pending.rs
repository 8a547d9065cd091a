//! The callers whose handshakes are under way.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};

/// Beyond this the oldest is dropped, so that idle callers cannot keep anyone out.
pub const MAX_CALLERS: usize = 64;

/// Their sockets, by the number of their call. Dropping it hangs up on all.
#[derive(Default)]
pub struct Pending {
    sockets: BTreeMap<u64, TcpStream>,
    calls: u64,
}

impl Pending {
    /// Returns the number of this call.
    pub fn add(&mut self, socket: &TcpStream) -> io::Result<u64> {
        self.calls += 1;
        self.sockets.insert(self.calls, socket.try_clone()?);
        if self.sockets.len() > MAX_CALLERS {
            self.sockets.pop_first().inspect(|(_, oldest)| _ = oldest.shutdown(Shutdown::Both));
        }
        Ok(self.calls)
    }

    /// Whether it was still there.
    pub fn remove(&mut self, call: u64) -> bool {
        self.sockets.remove(&call).is_some()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.sockets.values().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}
