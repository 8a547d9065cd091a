//! The connection of one norm check: parts, both ways, in TLS on the hosts' port.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use hushsum_client::http::{self, Problem};
use hushsum_client::tls;
use hushsum_engine::framing;
use hushsum_engine::mpc::norm::CORRECTION_BYTES;
use hushsum_engine::round::{Link, Task};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::Error;

/// Its application protocol.
pub const PROTOCOL: &[u8] = b"hushsum/1 check";

/// The bytes of a vector that one slow core projects in a second.
const SLOWEST_PROJECTION: u64 = 2_000_000;

pub struct CheckLink<S> {
    pub stream: S,
    /// Who is at the other end.
    pub peer: String,
}

/// How long a whole check may take: its projections, and fetching the correction and sending the rest.
pub fn patience(task: &Task) -> Duration {
    let shape = task.plain_shape();
    let [vectors, correction] =
        [shape.sum_len(), CORRECTION_BYTES].map(|len| (shape.reports_in_a_check() * len) as u64);
    2 * http::time_to_carry(correction) + Duration::from_secs(vectors / SLOWEST_PROJECTION)
}

impl CheckLink<StreamOwned<ClientConnection, TcpStream>> {
    pub fn connect(
        address: &str,
        config: Arc<ClientConfig>,
        peer: &str,
        task: &Task,
    ) -> Result<Self, Error> {
        let stream = tls::dial(address, config, patience(task));
        Ok(Self {
            stream: stream.map_err(|error| http::unavailable(peer, &error))?,
            peer: peer.into(),
        })
    }
}

impl<S: Read + Write> CheckLink<S> {
    /// Tells the other end why the check is over.
    pub fn refuse(&mut self, error: &Error) {
        _ = self.send(serde_json::to_vec(&Problem::from(error)).expect("it holds only text"));
    }
}

impl<S: Read + Write> Link for CheckLink<S> {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        let sent =
            self.stream.write_all(&framing::part(&message)).and_then(|()| self.stream.flush());
        Ok(sent.map_err(|error| http::unavailable(&self.peer, &error))?)
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        let part = framing::read_part(&mut self.stream)
            .and_then(|part| Ok(part.ok_or(ErrorKind::UnexpectedEof)?));
        let message = part.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                http::unavailable(&self.peer, &io::Error::from(ErrorKind::TimedOut))
            }
            _ => http::unavailable(&self.peer, &error),
        })?;
        // No message starts as JSON does.
        match serde_json::from_slice::<Problem>(&message) {
            Ok(problem) => {
                let may_pass = ["unavailable", "busy", "internal", "other-deal", "overtaken"]
                    .contains(&&*problem.error);
                Err(problem.into_error(&self.peer, may_pass, None).into())
            }
            Err(_) => Ok(message),
        }
    }
}
