//! What carries messages between two hosts.

use std::io;
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, Sender};

use parking_lot::Mutex;

use crate::kernel::SecretBytes;

/// A private, authenticated and ordered link to one other host, for messages of up to
/// [`MAX_MESSAGE`](super::MAX_MESSAGE) bytes. One thread sends while another receives, and both may block.
pub trait Channel: Send + Sync + 'static {
    /// Sends one message.
    fn send(&self, message: SecretBytes) -> io::Result<()>;

    /// Waits for the next message. After the last one it is an error.
    fn receive(&self) -> io::Result<SecretBytes>;

    /// With `Write`, tells the other host that no message follows. With `Both`, also makes every
    /// call that is blocked here return.
    fn shutdown(&self, how: Shutdown);
}

/// One end of a [`Channel`] within a process.
#[derive(Debug)]
pub struct MemoryChannel {
    to_peer: Sender<Option<SecretBytes>>,
    to_self: Sender<Option<SecretBytes>>,
    /// `None` marks the end.
    inbox: Mutex<Receiver<Option<SecretBytes>>>,
}

// Its lock guards only a queue, which a panic cannot leave half changed.
impl std::panic::RefUnwindSafe for MemoryChannel {}

impl MemoryChannel {
    /// Two ends that are joined.
    pub fn pair() -> [Self; 2] {
        let [(to_a, a), (to_b, b)] = [(); 2].map(|()| mpsc::channel());
        [
            Self { to_peer: to_b.clone(), to_self: to_a.clone(), inbox: a.into() },
            Self { to_peer: to_a, to_self: to_b, inbox: b.into() },
        ]
    }
}

impl Channel for MemoryChannel {
    fn send(&self, message: SecretBytes) -> io::Result<()> {
        self.to_peer.send(Some(message)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn receive(&self) -> io::Result<SecretBytes> {
        let message = self.inbox.lock().recv();
        message.ok().flatten().ok_or_else(|| {
            _ = self.to_self.send(None);
            io::ErrorKind::UnexpectedEof.into()
        })
    }

    fn shutdown(&self, how: Shutdown) {
        if how != Shutdown::Read {
            _ = self.to_peer.send(None);
        }
        if how != Shutdown::Write {
            _ = self.to_self.send(None);
        }
    }
}

impl Drop for MemoryChannel {
    fn drop(&mut self) {
        self.shutdown(Shutdown::Write);
    }
}
