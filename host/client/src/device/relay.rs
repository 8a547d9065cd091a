//! Between a serial line and the leader.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use hushsum_core::link::radio;
use hushsum_engine::framing::{Unslip, slip};
use parking_lot::Mutex;

use crate::{Error, LeaderLink};

/// Two full bursts of frames. Packets beyond that are lost, and the device sends them again.
const QUEUE: usize = 64;
const QUEUE_BYTES: usize = 256 << 10;

/// Each takes two threads.
const MAX_LINES: usize = 1024;

/// A connection that is silent for this long is closed, since its device may be gone.
const SILENCE: Duration = Duration::from_secs(3600);

/// Carries devices' packets, framed as in RFC 1055, to the leader and its answers back. It has no
/// keys, and can neither read nor forge any.
#[derive(Debug)]
pub struct Relay {
    leader: LeaderLink,
    is_failing: AtomicBool,
}

impl Relay {
    /// A relay for any number of lines.
    pub fn new(leader: LeaderLink) -> Self {
        Self { leader, is_failing: AtomicBool::new(false) }
    }

    /// Serves each connection to `listener` as a line, up to 1,024 at once. It never returns.
    pub fn listen(&self, listener: &TcpListener) {
        let carry = |stream: &TcpStream| {
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(SILENCE))?;
            stream.set_write_timeout(Some(Duration::from_secs(60)))?;
            self.carry(stream, stream)
        };
        thread::scope(|scope| {
            let lines = Arc::new(());
            for stream in listener.incoming() {
                match stream {
                    Ok(stream) if Arc::strong_count(&lines) <= MAX_LINES => {
                        let line = lines.clone();
                        scope.spawn(move || (carry(&stream), drop(line)));
                    }
                    _ => thread::sleep(Duration::from_millis(50)),
                }
            }
        });
    }

    /// Serves one line until it ends or fails.
    pub fn carry(&self, from_device: impl Read, to_device: impl Write + Send) -> io::Result<()> {
        // A device whose time-out is shorter than the way to the leader would queue ever more repeats.
        let (pending, (queue, queued)) = (&Mutex::new(HashSet::new()), mpsc::sync_channel(QUEUE));
        thread::scope(|scope| {
            let forwarder = scope.spawn(move || self.forward(queued, pending, to_device));
            let (mut line, mut unslip) = (BufReader::new(from_device), Unslip::default());
            while !forwarder.is_finished() {
                let bytes = match line.fill_buf() {
                    Ok([]) => break,
                    Ok(bytes) => bytes,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) => return Err(error),
                };
                for packet in bytes.iter().filter_map(|&byte| unslip.push(byte)) {
                    let mut pending = pending.lock();
                    let has_room = pending.iter().map(Vec::len).sum::<usize>() < QUEUE_BYTES;
                    if has_room
                        && !pending.contains(&packet)
                        && queue.try_send(packet.clone()).is_ok()
                    {
                        pending.insert(packet);
                    }
                }
                let len = bytes.len();
                line.consume(len);
            }
            drop(queue);
            forwarder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn forward(
        &self,
        queued: mpsc::Receiver<Vec<u8>>,
        pending: &Mutex<HashSet<Vec<u8>>>,
        mut to_device: impl Write,
    ) -> io::Result<()> {
        for packet in queued {
            let outcome = self.leader.exchange(&packet);
            pending.lock().remove(&packet);
            let fails = matches!(outcome, Err(Error::Unavailable { .. } | Error::Setup(_)));
            let has_changed = self.is_failing.swap(fails, Ordering::Relaxed) != fails;
            match &outcome {
                Err(error) if fails && has_changed => tracing::warn!(%error, "packets are lost"),
                _ if has_changed => tracing::info!("the leader is back"),
                Err(error) => tracing::debug!(%error, "a packet was ignored"),
                Ok(_) => (),
            }
            radio::packets(&packet, &outcome.unwrap_or_default())
                .try_for_each(|answer| to_device.write_all(&slip(answer)))?;
        }
        Ok(())
    }
}
