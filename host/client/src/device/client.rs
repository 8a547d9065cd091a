//! A PC as a device, and how it gets a report to the leader.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hushsum_core::keys::Credentials;
use hushsum_core::link::News;
use hushsum_core::report::{Header, Reply};
use hushsum_engine::Warning;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::{Device, Layout, Published, Round, Task, Update};
use hushsum_engine::tensor::Tensors;
use parking_lot::Mutex;

use super::exchanges::retry;
use super::kept::Kept;
use super::rekeying::Keys;
use crate::{Error, LeaderLink, http};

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
/// let trained = client.latest()?.map(|last| last.model);
/// # Ok::<(), hushsum::Error>(())
/// ```
pub struct DeviceClient {
    pub(super) leader: LeaderLink,
    pub(super) keys: Keys,
    pub(super) layout: Layout,
    /// No task may protect the device less than this one.
    pub(super) floor: OnceLock<Task>,
    /// Its last answer, for as long as that round may be repeated.
    pub(super) kept: Mutex<Option<Arc<Kept>>>,
    /// The last round that it has abstained from.
    pub(super) passed: Mutex<Option<Round>>,
    pub(super) rests_until: Mutex<Option<u32>>,
    /// The last model, if the next may be the same or have a difference from it.
    pub(super) held: Mutex<Option<Published>>,
    /// A file in which to keep its last answer in place of memory, for a device that is started anew for each step.
    pub kept_in: Option<PathBuf>,

    /// What makes its reports.
    pub kernels: Kernels,
    /// For how long each call tries while the leader is unavailable or silent; five minutes at first.
    pub patience: Duration,
}

/// A round that wants a report from this device, or the notice of the [latest](DeviceClient::latest) model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// The task, which names this device's aggregators.
    pub task: Task,
    /// The round, with its [kind](Round::kind) and its settings.
    pub round: Round,
    /// The layout's tensors, which have the round's digest. A sum has none.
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
    /// Whether its round may be abandoned for a repeat.
    pub(super) is_held: bool,
}

impl DeviceClient {
    /// It takes part in `task`, and in any later one with the same tensors that is not
    /// [weaker](Task::check_not_weaker); a worker only in the one that its keys name.
    pub fn for_task(leader: LeaderLink, keys: Credentials, task: &Task) -> Self {
        Self { floor: task.clone().into(), ..Self::new(leader, keys, task.layout().clone()) }
    }

    /// The same for a device that has no task's file. It trusts the first task that it is shown.
    pub fn new(leader: LeaderLink, keys: Credentials, layout: Layout) -> Self {
        let (keys, floor, patience) = (Keys::new(keys), OnceLock::new(), Duration::from_secs(300));
        Self {
            leader,
            keys,
            layout,
            floor,
            kept: Mutex::default(),
            passed: Mutex::default(),
            rests_until: Mutex::default(),
            held: Mutex::default(),
            kept_in: None,

            kernels: Kernels::default(),
            patience,
        }
    }

    pub(super) fn check_task(&self, task: &Task) -> Result<(), Error> {
        self.catch_up_with(task)?;
        self.device().check_task(task)?;
        let floor = self.floor.get_or_init(|| task.clone());
        // Tickets have led from the aggregators of its own task to these.
        match self.keys.has_replaced(floor) {
            true => Ok(floor.check_floor(task)?),
            false => Ok(floor.check_not_weaker(task)?),
        }
    }

    fn keep(&self, kept: Kept) -> Option<Warning> {
        let Some(path) = &self.kept_in else {
            *self.kept.lock() = Some(kept.into());
            return None;
        };
        kept.write(path).err().map(|error| Warning::UpdateNotKept { cause: error.to_string() })
    }

    pub(super) fn forget(&self) {
        *self.kept.lock() = None;
        self.kept_in.iter().for_each(|path| Kept::remove(path));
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
        update: Update<'_>,
        is_hostile: bool,
    ) -> Result<Receipt, Error> {
        self.check_task(task)?;
        if update.abstains() {
            *self.passed.lock() = Some(round.clone());
            let (clipped, round) = (vec![0; self.layout.entries().len()], round.number());
            return Ok(Receipt {
                size: 0,
                clipped,
                is_repeat: false,
                abstained: true,
                round,
                warnings: Vec::new(),
                header: [0; _],
                is_held: false,
            });
        }
        let (caller, news) = self.poll(false)?;
        if is_hostile || !task.shape(round)?.is_held() {
            return self.send_report(task, round, update, &news, is_hostile);
        }
        // A device that is late for its round is in time for a repeat of it.
        let later = news.round.filter(|open| {
            open.number > round.number() && !open.is_notice() && news.task == task.digest()
        });
        let later = match later.map(|_| self.task_and_round(caller, &news)) {
            Some(Err(Error::Reply(Reply::Late))) => None,
            later => later.transpose()?,
        };
        let round = later
            .as_ref()
            .map(|(_, later)| later)
            .filter(|later| later.repeats(round))
            .unwrap_or(round);
        let sent = self.send_report(task, round, update, &news, false);
        let is_of_use = match &sent {
            Ok(receipt) => !receipt.is_repeat,
            Err(error) => matches!(error, Error::Reply(Reply::Late)),
        };
        let warning = is_of_use.then(|| self.keep(Kept::new(task, round, &update))).flatten();
        sent.map(|mut receipt| {
            receipt.warnings.extend(warning);
            receipt
        })
    }

    pub(super) fn send_report(
        &self,
        task: &Task,
        round: &Round,
        mut update: Update<'_>,
        news: &News,
        is_hostile: bool,
    ) -> Result<Receipt, Error> {
        update.options.clock = news.clock;
        let make = if is_hostile { Device::hostile_report } else { Device::report };
        let report = make(self.device(), task, round, &update, &self.kernels, &mut rand::rng())?;
        let header = *report.bytes.first_chunk().expect("a report starts with its header");
        let (bytes, clipped) = (Shared(Arc::new(report.bytes)), report.clipped);
        let earlier = match news.round.filter(|open| open.digest == round.digest()) {
            Some(open) => open.reply,
            None => self.retry(|left| self.ask_about(&header, left))?,
        };
        let is_held = task.shape(round)?.is_held();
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
                // It was taken, and its round has already been abandoned for a repeat.
                (Some(Reply::Late), Ok(())) if is_held => Ok(()),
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
            .chain(is_repeat.then_some(Warning::AlreadyReported { round: round.number() }))
            .collect();
        Ok(Receipt {
            size: bytes.0.len() as u64,
            clipped,
            is_repeat,
            warnings,
            header,
            abstained: false,
            is_held,
            round: round.number(),
        })
    }

    /// What has become of a report: stored, counted, refused by another aggregator, or late if its
    /// round was abandoned or has been cleared. A device that has abstained has no report.
    pub fn fate(&self, receipt: &Receipt) -> Result<Reply, Error> {
        if receipt.abstained {
            return Err(hushsum_core::Error::Weight.into());
        }
        Ok(self.retry(|left| self.ask_about(&receipt.header, left))?.unwrap_or(Reply::BeginAgain))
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
