//! What `hushsum fetch` and `hushsum submit` do: from a device's files to a counted report.

use std::path::Path;
use std::time::{Duration, Instant};

use hushsum_engine::files::read_up_to;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{Credentials, Layout, Reply, Round, Task};
use hushsum_engine::tensor::{TensorFile, Tensors};
use hushsum_engine::workflow::{Prepared, Source, Submission};
use hushsum_engine::{Context, Error, ErrorKind, Result, bail};
use zeroize::Zeroizing;

use super::fetching::Found;
use crate::{DeviceClient, LeaderLink, Receipt, Work, read_task};

/// Where a fetched model's metadata has its task and its round, in hexadecimal.
const KEYS: [&str; 2] = ["hushsum.task", "hushsum.round"];

impl Work {
    /// The model in its own order, and with its task and its round, so that a late device reports in the
    /// round that it trained for.
    pub fn to_file(&self) -> TensorFile {
        let messages = KEYS.into_iter().zip([self.task.bytes(), self.round.bytes()]);
        let metadata = messages.map(|(key, bytes)| (key.into(), hex::encode(bytes))).collect();
        let mut file = TensorFile { tensors: self.model.clone(), metadata };
        self.task.order().filter(|_| !self.model.is_empty()).inspect(|order| file.set_order(order));
        file
    }

    /// What to [report](DeviceClient::report) once the model is `trained`; for a sum, this device's one tensor.
    pub fn submission(&self, trained: Tensors) -> Submission {
        let base = Source::named("the fetched model", self.to_file());
        Submission::new(Source::named("the trained model", trained), Some(base))
    }

    /// What to report in an evaluation, on data of this `weight`.
    pub fn evaluation(&self, metrics: &[(&str, f32)], weight: u32) -> Submission {
        let metric = metrics.iter().map(|&(name, value)| (name.into(), value)).collect();
        Submission {
            trained: None,
            weight: Some(weight),
            metric,
            ..self.submission(Tensors::new())
        }
    }
}

impl DeviceClient {
    /// The same as [`for_task`](Self::for_task), from the files of the device's `keys` and of its `task`.
    pub fn open(leader: LeaderLink, keys: &Path, task: &Path) -> Result<Self> {
        Self::for_task(leader, read_keys(keys)?, &read_task(task)?).with_tickets_beside(keys)
    }

    /// [Fetches](Self::fetch) work, or once the training is over the notice with its last model.
    pub fn fetch_or_last(&self, wait: Duration) -> Result<Option<Work>> {
        Ok(match self.wait_for_work(wait)? {
            Found::Work(work) => Some(work),
            Found::End => self.latest()?,
            Found::Nothing => None,
        })
    }

    /// The task that it was given, or else the first that it was shown.
    pub fn task(&self) -> Option<&Task> {
        self.floor.get()
    }

    /// [Prepares](Self::prepare) and [sends](Self::send) a submission. The receipt has the warnings of both.
    pub fn report(&self, submission: &Submission) -> Result<Receipt> {
        let prepared = self.prepare(submission.clone())?;
        let mut receipt = self.send(&prepared)?;
        receipt.warnings.splice(..0, prepared.warnings);
        Ok(receipt)
    }

    /// Checks a `submission`, and works out the update that its task wants.
    pub fn prepare(&self, submission: Submission) -> Result<Prepared> {
        submission.prepare(&self.layout, |base| {
            if let Some([task, round]) = base
                .and_then(|base| Some([base.metadata.get(KEYS[0])?, base.metadata.get(KEYS[1])?]))
            {
                return parse(task, round, &self.layout)
                    .at("option `base`: its metadata is damaged");
            }
            match self.fetch(Duration::ZERO)? {
                Some(work) => Ok((work.task, work.round)),
                None => bail!(
                    Refused,
                    "no round wants a report from this device; it may have reported already"
                ),
            }
        })
    }

    /// [Submits](Self::submit) that update.
    pub fn send(&self, prepared: &Prepared) -> Result<Receipt> {
        Ok(prepared.with_update(|update| self.submit(&prepared.task, &prepared.round, update))?)
    }

    /// Whether the other aggregators have accepted a report within `wait`. Their refusal is an error. It is
    /// `false` at once if the round is abandoned for a repeat, which the next [`fetch`](Self::fetch) answers.
    pub fn is_counted(&self, receipt: &Receipt, wait: Duration) -> Result<bool> {
        let started = Instant::now();
        while !receipt.abstained && started.elapsed() < wait {
            sleep(Duration::from_millis(250))?;
            match self.fate(receipt)? {
                Reply::Stored => (),
                Reply::Counted => return Ok(true),
                Reply::Late if receipt.is_held => break,
                refusal => return Err(crate::Error::Reply(refusal).into()),
            }
        }
        Ok(false)
    }
}

pub(super) fn read_keys(path: &Path) -> Result<Credentials> {
    let bytes = Zeroizing::new(read_up_to(path, 1).at(path.display())?);
    let Ok(credentials) = Credentials::from_bytes(&bytes) else {
        bail!(
            Input,
            "{}: this is no .keys file from `hushsum provision`, or it is damaged",
            path.display()
        );
    };
    Ok(credentials)
}

fn parse(task: &str, round: &str, layout: &Layout) -> Result<(Task, Round)> {
    let bytes = |text| hex::decode(text).map_err(|error| Error::new(ErrorKind::Input, error));
    Ok((Task::parse(bytes(task)?, layout.clone())?, Round::parse(bytes(round)?)?))
}
