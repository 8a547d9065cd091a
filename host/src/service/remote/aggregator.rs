//! Calls to one aggregator of one task, from the collector, the leader or its own operator.

use std::io::{self, Cursor, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Body, Client, RequestBuilder};
use serde::de::DeserializeOwned;

use super::check_link::{self, CheckLink};
use super::collector::Called;
use crate::config::{Config, Host, TaskConfig};
use crate::framing;
use crate::round::message::{BATCH, MemberList, Members, Message, Reveal, SealedShare, Verdicts};
use crate::round::{Link, Published, Round, Task};
use crate::service::mark::Marks;
use crate::service::node::{Batches, Other};
use crate::service::{Absent, Error, Identity, IdentityKey, RoundStatus, Status, files, http, tls};
use crate::store::Damage;

/// The bytes of mask that one slow core expands in a second.
const SLOWEST_MASKS: u64 = 20_000_000;

/// One aggregator of one task, at the far end of TLS with both keys pinned.
#[derive(Clone)]
pub struct Remote {
    client: Client,
    check_tls: Arc<rustls::ClientConfig>,
    address: String,
    name: String,
    url: String,
    task: Task,
}

impl Remote {
    /// Those that `config` may ask about one of its tasks: every aggregator for a collector, and
    /// for an operator their own.
    pub fn all(config: &Config, task: &TaskConfig) -> Result<Vec<Self>, Error> {
        let (identity, parsed) = (files::identity(&config.identity)?, files::listed_task(task)?);
        let Some(own) = task.aggregators.iter().position(|host| host.identity == identity.public())
        else {
            let remote = |(index, host)| Self::new(&identity, &parsed, index, host);
            return task.aggregators.iter().enumerate().map(remote).collect();
        };
        // A server's public name often does not resolve on its own machine.
        let mut address = config.listen;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => (),
        }
        Ok(vec![Self::at(&identity, &parsed, own, &address.to_string(), identity.public())?])
    }

    pub(in crate::service) fn new(
        identity: &Identity,
        task: &Task,
        index: usize,
        host: &Host,
    ) -> Result<Self, Error> {
        Self::at(identity, task, index, &host.address.to_string(), host.identity)
    }

    fn at(
        identity: &Identity,
        task: &Task,
        index: usize,
        address: &str,
        key: IdentityKey,
    ) -> Result<Self, Error> {
        let role = if index == 0 { "the leader".into() } else { format!("aggregator {index}") };
        Ok(Self {
            client: http::pinned_client(identity, key)?,
            check_tls: tls::client(identity, key, check_link::PROTOCOL.into()),
            address: address.into(),
            name: format!("{role} at {address}"),
            url: format!("https://{address}/v1/tasks/{}", task.digest()),
            task: task.clone(),
        })
    }

    /// Its role and its address.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Where the task stands there.
    pub fn status(&self) -> Result<Status, Error> {
        self.json("")
    }

    /// Where one round stands there.
    pub fn round(&self, number: u32) -> Result<RoundStatus, Error> {
        self.json(&format!("/rounds/{number}"))
    }

    /// From the leader: the next thousand devices that a round lacks, `after` one of them.
    pub fn absent(&self, number: u32, after: Option<&Absent>) -> Result<Vec<Absent>, Error> {
        let query = after.map_or(String::new(), |absent| format!("?after={}", absent.device));
        self.json(&format!("/rounds/{number}/absent{query}"))
    }

    fn release_time(&self, count: u32) -> Duration {
        let (count, len) = (u64::from(count) + 10, self.task.sum_len() as u64);
        // Noise costs as much as some dozens of masks.
        let masks = count + if self.task.safeguards().sigma == 0 { 0 } else { 100 };
        http::time_to_carry(count * 48)
            + Duration::from_secs(masks.saturating_mul(len) / SLOWEST_MASKS)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, [&self.url, path].concat())
    }

    fn send(&self, request: RequestBuilder, limit: u64) -> Result<Vec<u8>, Error> {
        http::read(http::send(request, &self.name)?, limit, &self.name)
    }

    fn verdicts(&self, path: &str, question: &impl Message) -> Result<Verdicts, Error> {
        let request = self.request(Method::POST, path).body(framing::part(&question.to_bytes()));
        Ok(Verdicts::from_bytes(&self.send(request, 2 * BATCH as u64)?)?)
    }

    fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.answer(self.request(Method::GET, path))
    }

    fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let bytes = self.send(request, 1 << 20)?;
        serde_json::from_slice(&bytes).map_err(|error| http::unavailable(&self.name, &error))
    }
}

impl Called for Remote {
    fn name(&self) -> &str {
        self.name()
    }

    fn status(&self) -> Result<Status, Error> {
        self.status()
    }

    fn round(&self, number: u32) -> Result<RoundStatus, Error> {
        self.round(number)
    }

    fn marks(&self, shown: Marks) -> Result<Marks, Error> {
        let request =
            self.request(Method::POST, "/marks").body(serde_json::json!(shown).to_string());
        match self.answer(request) {
            // Each operator upgrades in their own time.
            Err(error) if error.code() == "unknown-route" => Ok(Marks::default()),
            answer => answer,
        }
    }

    fn open(&self, round: &Round, model: Option<Published>, seconds: u32) -> Result<(), Error> {
        let (start, model) =
            (framing::part(round.bytes()), model.map(Published::into_bytes).unwrap_or_default());
        let len = (start.len() + model.len()) as u64;
        let request =
            self.request(Method::PUT, &format!("/rounds/{}?seconds={seconds}", round.number()));
        let body = Body::sized(Cursor::new(start).chain(Cursor::new(model)), len);
        self.send(request.timeout(http::time_to_carry(len)).body(body), 0).map(drop)
    }

    fn close(&self, number: u32, count: u32) -> Result<(), Error> {
        let request = self.request(Method::POST, &format!("/rounds/{number}/close"));
        self.send(request.timeout(self.release_time(count) * 5), 0).map(drop)
    }

    fn abandon(&self, number: u32) -> Result<(), Error> {
        self.send(self.request(Method::POST, &format!("/rounds/{number}/abandon")), 0).map(drop)
    }

    fn share(&self, number: u32) -> Result<SealedShare, Error> {
        let (request, len) = (
            self.request(Method::GET, &format!("/rounds/{number}/share")),
            self.task.sum_len() as u64,
        );
        let request = request.timeout(http::time_to_carry(len));
        SealedShare::from_bytes(&self.send(request, len + len / 1024 + 1024)?)
            .map_err(|_| Error::Damaged(Damage::Share))
    }
}

impl Other for Remote {
    fn marks(&self, shown: Marks) -> Result<Marks, Error> {
        Called::marks(self, shown)
    }

    fn vet(&self, batch: &Members) -> Result<Verdicts, Error> {
        self.verdicts(&format!("/rounds/{}/vet", batch.round), batch)
    }

    fn check(&self) -> Result<Box<dyn Link<Error = Error>>, Error> {
        Ok(Box::new(CheckLink::connect(
            &self.address,
            self.check_tls.clone(),
            &self.name,
            &self.task,
        )?))
    }

    fn reveal(&self, request: &Reveal) -> Result<Verdicts, Error> {
        self.verdicts(&format!("/rounds/{}/reveal", request.round), request)
    }

    fn release(&self, list: MemberList, batches: Batches) -> Result<(), Error> {
        let request = self.request(Method::POST, &format!("/rounds/{}/release", list.round));
        let parts = Parts { current: Cursor::new(framing::part(&list.to_bytes())), batches };
        self.send(request.timeout(self.release_time(list.count)).body(Body::new(parts)), 0)
            .map(drop)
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
