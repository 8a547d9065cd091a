//! The leader's calls to another aggregator.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use hushsum_client::http::Calls;
use hushsum_client::mark::Marks;
use hushsum_client::{Identity, remote, tls};
use hushsum_engine::config::Host;
use hushsum_engine::framing;
use hushsum_engine::round::message::{BATCH, MemberList, Members, Message, Reveal, Verdicts};
use hushsum_engine::round::{Link, Task};
use reqwest::Method;
use reqwest::blocking::Body;

use super::check_link::{self, CheckLink};
use crate::Error;
use crate::node::{Batches, Other};

pub struct RemoteAggregator {
    calls: Calls,
    check_tls: Arc<rustls::ClientConfig>,
    address: String,
    task: Task,
}

impl RemoteAggregator {
    pub fn new(identity: &Identity, task: &Task, index: usize, host: &Host) -> Result<Self, Error> {
        Ok(Self {
            calls: remote::calls(identity, task, index, &host.address, host.identity)?,
            check_tls: tls::client(identity, host.identity, check_link::PROTOCOL.into()),
            address: host.address.to_string(),
            task: task.clone(),
        })
    }

    fn verdicts(&self, path: &str, question: &impl Message) -> Result<Verdicts, Error> {
        let request =
            self.calls.request(Method::POST, path).body(framing::part(&question.to_bytes()));
        Ok(Verdicts::from_bytes(&self.calls.send(request, 2 * BATCH as u64)?)?)
    }
}

impl Other for RemoteAggregator {
    fn marks(&self, shown: Marks) -> Result<Marks, Error> {
        Ok(remote::trade_marks(&self.calls, shown)?)
    }

    fn vet(&self, batch: &Members) -> Result<Verdicts, Error> {
        self.verdicts(&format!("/rounds/{}/vet", batch.round), batch)
    }

    fn check(&self) -> Result<Box<dyn Link<Error = Error>>, Error> {
        Ok(Box::new(CheckLink::connect(
            &self.address,
            self.check_tls.clone(),
            &self.calls.name,
            &self.task,
        )?))
    }

    fn reveal(&self, request: &Reveal) -> Result<Verdicts, Error> {
        self.verdicts(&format!("/rounds/{}/reveal", request.round), request)
    }

    fn release(&self, list: MemberList, batches: Batches) -> Result<(), Error> {
        let request = self.calls.request(Method::POST, &format!("/rounds/{}/release", list.round));
        let parts = Parts { current: Cursor::new(framing::part(&list.to_bytes())), batches };
        let request = request.timeout(remote::release_time(&self.task, list.count));
        Ok(self.calls.send(request.body(Body::new(parts)), 0).map(drop)?)
    }
}

/// A list's members as one body, of which only a batch is in memory.
struct Parts {
    current: Cursor<Vec<u8>>,
    batches: Batches,
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Some(batch) = self.batches.next()
        {
            self.current = Cursor::new(framing::part(&batch.map_err(io::Error::other)?.to_bytes()));
        }
        self.current.read(buffer)
    }
}
