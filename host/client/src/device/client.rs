//! A PC as a device, over HTTP.

use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use backon::BackoffBuilder;
use hushsum_core::keys::Credentials;
use hushsum_core::link::{self, Answer, Caller, Exchange, Fetch, News, PACKET_SIZE, Poll};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::Warning;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::{Device, Layout, Round, Task, Update};
use hushsum_engine::tensor::Tensors;

use super::leader::MAX_ANSWER;
use crate::{Error, LeaderLink, http};

/// No task or round that a leader names may be longer.
const MAX_MESSAGE: u32 = 16 << 20;

/// A device with a file system, and the memory for a whole report.
///
/// ```no_run
/// use std::time::Duration;
/// use hushsum::service::{DeviceClient, LeaderLink};
/// # fn train(model: &hushsum::tensor::Tensors) -> hushsum::tensor::Tensors { model.clone() }
///
/// let leader = LeaderLink::new("http://127.0.0.1:7402", None)?;
/// let client = DeviceClient::open(leader, "device-0001.keys".as_ref(), "task.bin".as_ref())?;
/// while let Some(work) = client.fetch(Duration::MAX)? {
///     let receipt = client.report(&work.submission(train(&work.model)))?;
///     receipt.warnings.iter().for_each(|warning| eprintln!("{warning}"));
/// }
/// # Ok::<(), hushsum::Error>(())
/// ```
pub struct DeviceClient {
    leader: LeaderLink,
    device: Device,
    pub(super) layout: Layout,
    /// No task may protect the device less than this one.
    pub(super) floor: OnceLock<Task>,
    /// What makes its reports.
    pub kernels: Kernels,
    /// For how long each call tries while the leader is unavailable or silent; five minutes at first.
    pub patience: Duration,
}

/// A round that wants a report from this device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// The task, which names this device's aggregators.
    pub task: Task,
    /// The round, with its settings.
    pub round: Round,
    /// The layout's tensors, which have the round's digest.
    pub model: Tensors,
    /// Until the collector means to close the round.
    pub seconds_left: u32,
}

/// A report that the leader has acknowledged, or a device's abstention.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// Its bytes on the wire.
    pub size: u64,
    /// How many values of each tensor were clipped, in the layout's order.
    pub clipped: Vec<u64>,
    /// Whether the leader already had a report from this device, so that this one is not used.
    pub is_repeat: bool,
    /// Whether the update had a weight of 0, so that nothing was sent.
    pub abstained: bool,
    /// The number of its round.
    pub round: u32,
    /// What the device's user should know.
    pub warnings: Vec<Warning>,
    header: [u8; Header::LEN],
}

impl DeviceClient {
    /// It takes part in `task`, and in any later one with the same tensors that is not
    /// [weaker](Task::check_not_weaker); a worker only in the one that its keys name.
    pub fn for_task(leader: LeaderLink, keys: Credentials, task: &Task) -> Self {
        Self { floor: task.clone().into(), ..Self::new(leader, keys, task.layout().clone()) }
    }

    /// The same for a device that has no task's file. It trusts the first task that it is shown.
    pub fn new(leader: LeaderLink, keys: Credentials, layout: Layout) -> Self {
        let (device, floor, patience) =
            (Device::new(keys), OnceLock::new(), Duration::from_secs(300));
        Self { leader, device, layout, floor, kernels: Kernels::default(), patience }
    }

    fn check_task(&self, task: &Task) -> Result<(), Error> {
        self.device.check_task(task)?;
        Ok(self.floor.get_or_init(|| task.clone()).check_not_weaker(task)?)
    }

    /// The newest round and its model, once that wants a report from this device; `None` if it
    /// does not within `wait`.
    pub fn fetch(&self, wait: Duration) -> Result<Option<Work>, Error> {
        let started = Instant::now();
        loop {
            let (caller, news) = self.poll()?;
            if let Some(open) = news.round.filter(|open| open.reply.is_none()) {
                let work = self.task_and_round(caller, &news).and_then(|(task, round)| {
                    let model = self.download(caller, round.model(), self.layout.model_len())?;
                    let model = self.layout.unpack(&model)?;
                    Ok(Work { task, round, model, seconds_left: open.seconds_left })
                });
                // The round may have closed meanwhile.
                if !matches!(work, Err(Error::Reply(Reply::Late))) {
                    return work.map(Some);
                }
            }
            let Some(left) = wait.checked_sub(started.elapsed()) else { return Ok(None) };
            sleep(
                Duration::from_secs(news.poll_after.into())
                    .max(Duration::from_millis(20))
                    .min(left),
            );
        }
    }

    /// Reports `update` as it is, and returns once the leader has made a report from this device durable.
    /// With a weight of 0 it sends nothing. For a trained model, [`report`](Self::report) works the update out.
    pub fn submit(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
    ) -> Result<Receipt, Error> {
        self.deliver(task, round, *update, false)
    }

    /// The same with a [hostile report](Device::hostile_report), for trying a deployment's defences out.
    pub fn submit_hostile(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
    ) -> Result<Receipt, Error> {
        self.deliver(task, round, *update, true)
    }

    fn deliver(
        &self,
        task: &Task,
        round: &Round,
        mut update: Update<'_>,
        is_hostile: bool,
    ) -> Result<Receipt, Error> {
        self.check_task(task)?;
        let (clipped, abstained) = (vec![0; self.layout.entries().len()], update.abstains());
        let receipt = Receipt {
            size: 0,
            clipped,
            is_repeat: false,
            abstained,
            round: round.number(),
            warnings: Vec::new(),
            header: [0; _],
        };
        if abstained {
            return Ok(receipt);
        }
        let (_, news) = self.poll()?;
        update.options.clock = news.clock;
        let make = if is_hostile { Device::hostile_report } else { Device::report };
        let report = make(&self.device, task, round, &update, &self.kernels, &mut rand::rng())?;
        let header = *report.bytes.first_chunk().expect("a report starts with its header");
        let (bytes, clipped) = (Shared(Arc::new(report.bytes)), report.clipped);
        let earlier = match news.round.filter(|open| open.digest == round.digest()) {
            Some(open) => open.reply,
            None => self.retry(|left| self.ask_about(&header, left))?,
        };
        let is_repeat = matches!(earlier, Some(Reply::Stored | Reply::Counted));
        self.retry(|left| {
            let (started, sent) = (Instant::now(), self.leader.upload(bytes.clone(), left));
            // An upload that has worked shows that the leader is there, however long it took.
            let left =
                if sent.is_ok() { self.patience } else { left.saturating_sub(started.elapsed()) };
            if let Err(busy @ Error::Unavailable { retry_after: Some(_), .. }) = sent {
                return Err(busy);
            }
            // Whatever HTTP said, only this answer has the leader's tag.
            match (retry(left, |left| self.ask_about(&header, left))?, sent) {
                (Some(Reply::Stored | Reply::Counted), _) => Ok(()),
                (Some(refusal), _) if refusal != Reply::BeginAgain => Err(Error::Reply(refusal)),
                (_, Err(error)) if error.code() != "begin-again" => Err(error),
                _ => Err(http::unavailable(self.leader.name(), &Error::Reply(Reply::BeginAgain))),
            }
        })?;
        let tensors =
            self.layout.entries().iter().zip(&clipped).filter(|(_, values)| **values != 0);
        let of_clipping =
            tensors.map(|(entry, &values)| Warning::Clipped { tensor: entry.name.clone(), values });
        let warnings = of_clipping
            .chain(is_repeat.then_some(Warning::AlreadyReported { round: receipt.round }))
            .collect();
        Ok(Receipt { size: bytes.0.len() as u64, clipped, is_repeat, warnings, header, ..receipt })
    }

    /// What has become of a report: stored, counted, refused by another aggregator, or late if its
    /// round was abandoned or has been cleared. A device that has abstained has no report.
    pub fn fate(&self, receipt: &Receipt) -> Result<Reply, Error> {
        if receipt.abstained {
            return Err(hushsum_core::Error::Weight.into());
        }
        Ok(self.retry(|left| self.ask_about(&receipt.header, left))?.unwrap_or(Reply::BeginAgain))
    }

    /// `None` if the leader would take the report.
    fn ask_about(
        &self,
        header: &[u8; Header::LEN],
        patience: Duration,
    ) -> Result<Option<Reply>, Error> {
        let mut window = vec![0; Header::peek(header)?.segment_size as usize + PACKET_SIZE];
        let mut upload = link::Upload::new(self.device.credentials(), &mut window);
        upload.write(header)?;
        let answer = self.step(&mut upload, &mut [0; PACKET_SIZE], patience)?;
        Ok(if let Answer::Reply(reply) = Answer::peek(&answer)? { Some(reply) } else { None })
    }

    fn poll(&self) -> Result<(Caller<'_>, News), Error> {
        let mut poll = Poll::new(self.device.credentials(), &self.layout.core(), &mut rand::rng())?;
        self.complete(&mut poll, PACKET_SIZE)?;
        Ok((poll.caller(), *poll.news().expect("a poll that ends well has news")))
    }

    fn task_and_round(&self, caller: Caller<'_>, news: &News) -> Result<(Task, Round), Error> {
        let open = news.round.ok_or(Error::Reply(Reply::Late))?;
        let message = |digest, len: u32| self.download(caller, digest, len.min(MAX_MESSAGE).into());
        let task = Task::parse(message(news.task, news.task_len)?, self.layout.clone())?;
        self.check_task(&task)?;
        let round = Round::parse(message(open.digest, open.len)?)?;
        match open.model_len == self.layout.model_len() {
            true => Ok((task, round)),
            false => Err(Error::Setup(
                "the round's model is not the layout's tensors, one after another".into(),
            )),
        }
    }

    fn download(&self, caller: Caller<'_>, digest: Digest, len: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; len as usize];
        let packet_size = (bytes.len() + PACKET_SIZE).min(MAX_ANSWER);
        self.complete(&mut Fetch::new(caller, digest, 0, &mut bytes), packet_size)?;
        match Digest::of(&bytes) == digest {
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
                        self.device.id()
                    );
                    Error::Refused { host, code, message }
                }
                other => other,
            })?;
        exchange.receive(&answer).map_err(|error| http::unavailable(self.leader.name(), &error))?;
        Ok(answer)
    }

    fn retry<T>(&self, attempt: impl FnMut(Duration) -> Result<T, Error>) -> Result<T, Error> {
        retry(self.patience, attempt)
    }
}

/// Each `attempt` is told what is left of the `patience`.
fn retry<T>(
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
                sleep(http::as_asked(pauses.next().unwrap_or_default(), &error).min(left()));
            }
            outcome => return outcome,
        }
    }
}

/// Bytes that each try sends without a copy.
#[derive(Clone)]
struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
