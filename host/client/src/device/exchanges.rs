//! A PC's packets to the leader, each tried until its answer has proved authentic.

use std::time::{Duration, Instant};

use backon::BackoffBuilder;
use hushsum_core::link::{self, Answer, Caller, Exchange, Fetch, News, PACKET_SIZE, Poll};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{Published, Round, Task};

use super::leader::MAX_ANSWER;
use crate::{DeviceClient, Error, http};

/// No task or round that a leader names may be longer.
const MAX_MESSAGE: u32 = 16 << 20;

impl DeviceClient {
    /// `None` if the leader would take the report.
    pub(super) fn ask_about(
        &self,
        header: &[u8; Header::LEN],
        patience: Duration,
    ) -> Result<Option<Reply>, Error> {
        let mut window = vec![0; Header::peek(header)?.segment_size as usize + PACKET_SIZE];
        let mut upload = link::Upload::new(self.device().credentials(), &mut window);
        upload.write(header)?;
        let answer = self.step(&mut upload, &mut [0; PACKET_SIZE], patience)?;
        Ok(if let Answer::Reply(reply) = Answer::peek(&answer)? { Some(reply) } else { None })
    }

    pub(super) fn poll(&self, wants_latest: bool) -> Result<(Caller<'_>, News), Error> {
        loop {
            match self.poll_once(wants_latest) {
                // The leader's own key may have been replaced.
                Err(error) if error.code() == "forbidden" && self.redeem_ticket()? => (),
                outcome => return outcome,
            }
        }
    }

    fn poll_once(&self, wants_latest: bool) -> Result<(Caller<'_>, News), Error> {
        let poll = Poll::new(self.device().credentials(), &self.layout.core(), &mut rand::rng())?;
        let mut poll = if wants_latest { poll.for_latest() } else { poll };
        self.complete(&mut poll, PACKET_SIZE)?;
        Ok((poll.caller(), *poll.news().expect("a poll that ends well has news")))
    }

    pub(super) fn task_and_round(
        &self,
        caller: Caller<'_>,
        news: &News,
    ) -> Result<(Task, Round), Error> {
        let open = news.round.ok_or(Error::Reply(Reply::Late))?;
        let message = |digest, len: u32| {
            self.download(caller, digest, len.min(MAX_MESSAGE).into()).map(Published::into_bytes)
        };
        let task = Task::parse(message(news.task, news.task_len)?, self.layout.clone())?;
        self.check_task(&task)?;
        Ok((task, Round::parse(message(open.digest, open.len)?)?))
    }

    pub(super) fn download(
        &self,
        caller: Caller<'_>,
        digest: Digest,
        len: u64,
    ) -> Result<Published, Error> {
        let mut bytes = vec![0; len as usize];
        let packet_size = (bytes.len() + PACKET_SIZE).min(MAX_ANSWER);
        self.complete(&mut Fetch::new(caller, digest, 0, &mut bytes), packet_size)?;
        let bytes = Published::new(bytes);
        match bytes.digest() == digest {
            true => Ok(bytes),
            false => Err(Error::Setup(format!(
                "{} sent bytes that do not have their digest",
                self.leader.name()
            ))),
        }
    }

    fn complete(&self, exchange: &mut dyn Exchange, packet_size: usize) -> Result<(), Error> {
        let packet = &mut vec![0; packet_size];
        loop {
            match exchange.outcome() {
                Some(outcome) => return outcome.map_err(Error::Reply),
                None => self.retry(|left| self.step(exchange, packet, left))?,
            };
        }
    }

    /// Sends one request, and returns its answer once that has been found authentic.
    fn step(
        &self,
        exchange: &mut dyn Exchange,
        packet: &mut [u8],
        patience: Duration,
    ) -> Result<Vec<u8>, Error> {
        // This makes the request due again after a failure. Its count of tries is of no use here.
        _ = exchange.timeout();
        let len = exchange.transmit(packet)?.unwrap_or(0);
        let answer =
            self.leader.exchange_within(&packet[..len], patience).map_err(|error| match error {
                Error::Refused { host, code, .. } if code == "forbidden" => {
                    let message = format!(
                        "device {} is not on its roster, or has keys for another leader",
                        self.device().id()
                    );
                    Error::Refused { host, code, message }
                }
                other => other,
            })?;
        exchange.receive(&answer).map_err(|error| http::unavailable(self.leader.name(), &error))?;
        Ok(answer)
    }

    pub(super) fn retry<T>(
        &self,
        attempt: impl FnMut(Duration) -> Result<T, Error>,
    ) -> Result<T, Error> {
        retry(self.patience, attempt)
    }
}

/// Each `attempt` is told what is left of the `patience`.
pub(super) fn retry<T>(
    patience: Duration,
    mut attempt: impl FnMut(Duration) -> Result<T, Error>,
) -> Result<T, Error> {
    let (started, mut has_warned) = (Instant::now(), false);
    let (left, mut pauses) =
        (|| patience.saturating_sub(started.elapsed()), http::pauses(http::LONGEST_PAUSE).build());
    loop {
        match attempt(left()) {
            Err(error @ Error::Unavailable { .. }) if !left().is_zero() => {
                if started.elapsed().as_secs() >= 1 && !std::mem::replace(&mut has_warned, true) {
                    log::warn!("{error}; trying again");
                }
                sleep(http::as_asked(pauses.next().unwrap_or_default(), &error).min(left()))?;
            }
            outcome => return outcome,
        }
    }
}
