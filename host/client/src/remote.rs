//! Calls to one aggregator of one task, from the collector, the leader or its own operator.

use std::fmt::Display;
use std::io::{Cursor, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use hushsum_engine::config::{Config, Host, TaskConfig};
use hushsum_engine::framing;
use hushsum_engine::round::message::{Message, SealedShare};
use hushsum_engine::round::{Published, Round, Task};
use reqwest::Method;
use reqwest::blocking::Body;
use serde::de::DeserializeOwned;

use crate::http::{self, Calls};
use crate::mark::Marks;
use crate::{
    Absent, AggregatorLink, Error, Identity, IdentityKey, Notice, RoundStatus, Status, files,
};

/// The bytes of mask that one slow core expands in a second.
const SLOWEST_MASKS: u64 = 20_000_000;

/// One aggregator of one task, at the far end of TLS with both keys pinned.
#[derive(Clone)]
pub struct Remote {
    calls: Calls,
    task: Task,
}

impl Remote {
    /// Those that `config` may ask about one of its tasks: every aggregator for a collector, and
    /// for an operator their own.
    pub fn all(config: &Config, task: &TaskConfig) -> Result<Vec<Self>, Error> {
        let (identity, parsed) = (files::identity(&config.identity)?, files::listed_task(task)?);
        let remote = |calls| Self { calls, task: parsed.clone() };
        let Some(own) = task.aggregators.iter().position(|host| host.identity == identity.public())
        else {
            let to = |(index, host): (_, &Host)| {
                calls(&identity, &parsed, index, &host.address, host.identity).map(remote)
            };
            return task.aggregators.iter().enumerate().map(to).collect();
        };
        // A server's public name often does not resolve on its own machine.
        let mut address = config.listen;
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => (),
        }
        Ok(vec![remote(calls(&identity, &parsed, own, address, identity.public())?)])
    }

    /// Its role and its address.
    pub fn name(&self) -> &str {
        &self.calls.name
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

    /// Sends one `part`, and then any `model`.
    fn put(&self, path: &str, part: &[u8], model: Option<Published>) -> Result<(), Error> {
        let (start, model) =
            (framing::part(part), model.map(Published::into_bytes).unwrap_or_default());
        let len = (start.len() + model.len()) as u64;
        let body = Body::sized(Cursor::new(start).chain(Cursor::new(model)), len);
        let request = self.calls.request(Method::PUT, path).timeout(http::time_to_carry(len));
        self.calls.send(request.body(body), 0).map(drop)
    }

    fn sealed(&self, round: &Round, what: &str, len: usize) -> Result<SealedShare, Error> {
        let (request, len) = (
            self.calls.request(Method::GET, &format!("/rounds/{}/{what}", round.number())),
            len as u64,
        );
        let request = request.timeout(http::time_to_carry(len));
        SealedShare::from_bytes(&self.calls.send(request, len + len / 1024 + 1024)?)
            .map_err(|_| Error::DamagedShare)
    }

    fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.calls.json(self.calls.request(Method::GET, path))
    }
}

impl AggregatorLink for Remote {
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
        trade_marks(&self.calls, shown)
    }

    fn open(&self, round: &Round, model: Option<Published>, seconds: u32) -> Result<(), Error> {
        self.put(&format!("/rounds/{}?seconds={seconds}", round.number()), round.bytes(), model)
    }

    fn close(&self, number: u32, count: u32) -> Result<(), Error> {
        let request = self.calls.request(Method::POST, &format!("/rounds/{number}/close"));
        self.calls.send(request.timeout(release_time(&self.task, count) * 5), 0).map(drop)
    }

    fn abandon(&self, number: u32) -> Result<(), Error> {
        self.calls
            .send(self.calls.request(Method::POST, &format!("/rounds/{number}/abandon")), 0)
            .map(drop)
    }

    fn tallies(&self, round: &Round) -> Result<SealedShare, Error> {
        self.sealed(round, "tallies", self.task.shape(round)?.tallies_len())
    }

    fn accept(&self, number: u32) -> Result<(), Error> {
        self.calls
            .send(self.calls.request(Method::POST, &format!("/rounds/{number}/accept")), 0)
            .map(drop)
    }

    fn share(&self, round: &Round) -> Result<SealedShare, Error> {
        self.sealed(round, "share", self.task.shape(round)?.sum_len())
    }

    fn announce(&self, notice: &Notice, model: Published) -> Result<(), Error> {
        match self.put("/model", serde_json::json!(notice).to_string().as_bytes(), Some(model)) {
            // Each operator upgrades in their own time.
            Err(error) if error.code() == "unknown-route" => Ok(()),
            outcome => outcome,
        }
    }
}

/// Calls to aggregator `index` of `task`, which is at `address` and has `key`.
pub fn calls(
    identity: &Identity,
    task: &Task,
    index: usize,
    address: impl Display,
    key: IdentityKey,
) -> Result<Calls, Error> {
    let role = if index == 0 { "the leader".into() } else { format!("aggregator {index}") };
    let url = format!("https://{address}/v1/tasks/{}", task.digest());
    Calls::new(identity, key, format!("{role} at {address}"), url)
}

/// How long an aggregator may take to release a round of `count` reports.
pub fn release_time(task: &Task, count: u32) -> Duration {
    let (count, len) = (u64::from(count) + 10, task.plain_shape().sum_len() as u64);
    // Noise costs as much as some dozens of masks.
    let masks = count + if task.safeguards().sigma == 0 { 0 } else { 100 };
    http::time_to_carry(count * 48) + Duration::from_secs(masks.saturating_mul(len) / SLOWEST_MASKS)
}

/// Shows an aggregator marks, and returns those that it shows.
pub fn trade_marks(calls: &Calls, shown: Marks) -> Result<Marks, Error> {
    match calls
        .json(calls.request(Method::POST, "/marks").body(serde_json::json!(shown).to_string()))
    {
        // Each operator upgrades in their own time.
        Err(error) if error.code() == "unknown-route" => Ok(Marks::default()),
        answer => answer,
    }
}
