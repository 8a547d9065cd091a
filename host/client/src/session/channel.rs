//! A [`Channel`] over TLS, in which each message follows its length.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use hushsum_engine::kernel::SecretBytes;
use hushsum_engine::mpc::{Channel, MAX_MESSAGE};
use parking_lot::Mutex;
use rustls::Connection;

use crate::IdentityKey;

/// Nobody holds `tls` while waiting on the socket, so sending and receiving never block each other.
pub struct TlsChannel {
    socket: TcpStream,
    tls: Mutex<Connection>,
    incoming: Mutex<Incoming>,
    outgoing: Mutex<Vec<u8>>,
}

/// Bytes from the socket that TLS has yet to take.
struct Incoming {
    buffer: Box<[u8]>,
    unread: std::ops::Range<usize>,
}

impl TlsChannel {
    /// Takes over once the handshake is done.
    pub fn new(socket: TcpStream, mut tls: Connection) -> Self {
        tls.set_buffer_limit(None);
        let incoming = Incoming { buffer: vec![0; 4 * MAX_MESSAGE].into(), unread: 0..0 };
        Self { socket, tls: tls.into(), incoming: incoming.into(), outgoing: Mutex::default() }
    }

    /// Without a limit, the network's watchdog decides when a peer has stalled.
    pub fn set_timeouts(&self, limit: Option<Duration>) -> io::Result<()> {
        self.socket.set_read_timeout(limit).and(self.socket.set_write_timeout(limit))
    }

    /// The key that the other end has shown.
    pub fn peer(&self) -> Option<IdentityKey> {
        crate::tls::identity_in(self.tls.lock().peer_certificates()?.first()?)
    }

    fn read_exact(&self, incoming: &mut Incoming, mut bytes: &mut [u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut tls = self.tls.lock();
            match tls.reader().read(bytes) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(len) => bytes = &mut bytes[len..],
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if !incoming.unread.is_empty() => {
                    let mut unread = &incoming.buffer[incoming.unread.clone()];
                    incoming.unread.start += tls.read_tls(&mut unread)?;
                    let processed = tls.process_new_packets();
                    processed.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
                }
                Err(_) => {
                    drop(tls);
                    match (&self.socket).read(&mut incoming.buffer) {
                        Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                        Ok(len) => incoming.unread = 0..len,
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }

    fn write(&self, fill: impl FnOnce(&mut Connection) -> io::Result<()>) -> io::Result<()> {
        let (mut records, mut tls) = (self.outgoing.lock(), self.tls.lock());
        records.clear();
        fill(&mut tls)?;
        while tls.wants_write() {
            tls.write_tls(&mut *records)?;
        }
        drop(tls);
        (&self.socket).write_all(&records)
    }
}

impl Channel for TlsChannel {
    fn send(&self, message: SecretBytes) -> io::Result<()> {
        let len = (message.len() as u32).to_le_bytes();
        let parts = [io::IoSlice::new(&len), io::IoSlice::new(&message)];
        // Without a limit on its buffer, TLS takes all of it.
        self.write(|tls| tls.writer().write_vectored(&parts).map(drop))
    }

    fn receive(&self) -> io::Result<SecretBytes> {
        let (mut incoming, mut len) = (self.incoming.lock(), [0; 4]);
        self.read_exact(&mut incoming, &mut len)?;
        let len = Some(u32::from_le_bytes(len) as usize).filter(|&len| len <= MAX_MESSAGE);
        let mut message = SecretBytes::zeros(len.ok_or(ErrorKind::InvalidData)?);
        self.read_exact(&mut incoming, &mut message).map(|()| message)
    }

    fn shutdown(&self, how: Shutdown) {
        if how == Shutdown::Write {
            _ = self.write(|tls| {
                tls.send_close_notify();
                Ok(())
            });
        }
        _ = self.socket.shutdown(how);
    }
}
