//! How a PC waits for work, and answers repeats meanwhile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hushsum_core::link::{Caller, News};
use hushsum_core::patch::Patcher;
use hushsum_core::report::Reply;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{Kind, Published, Round, Task};
use hushsum_engine::tensor::Tensors;

use super::kept::Kept;
use crate::{DeviceClient, Error, Work, http};

/// A device that starts beside its collector may still find the last training's end. It gives the next so long.
const TIME_TO_BEGIN: Duration = Duration::from_secs(3);

pub(super) enum Found {
    Work(Work),
    End,
    Nothing,
}

impl DeviceClient {
    /// The newest round and its model, once that wants a report from this device; `None` if it does not within
    /// `wait`, or the training is over. Meanwhile it sends its last report's update again if that round is repeated.
    pub fn fetch(&self, wait: Duration) -> Result<Option<Work>, Error> {
        Ok(if let Found::Work(work) = self.wait_for_work(wait)? { Some(work) } else { None })
    }

    /// If the leader has last told it to sit out, to save its privacy budget: the first round that it may join, or
    /// `u32::MAX` if that budget has no room left.
    pub fn rests_until(&self) -> Option<u32> {
        *self.rests_until.lock()
    }

    pub(super) fn wait_for_work(&self, wait: Duration) -> Result<Found, Error> {
        let (started, mut believes_end) = (Instant::now(), false);
        loop {
            let (caller, news) = self.poll(false)?;
            *self.rests_until.lock() = news.round.and_then(|open| open.rests_until());
            if news.round.is_some_and(|open| open.reply.is_none()) {
                match self.take_up(caller, &news) {
                    // The round may have closed meanwhile.
                    Ok(None) | Err(Error::Reply(Reply::Late | Reply::Full)) => (),
                    Ok(Some(work)) => return Ok(Found::Work(work)),
                    Err(error) => return Err(error),
                }
            }
            let (is_over, left) = (
                news.round.is_some_and(|round| round.is_notice()),
                wait.checked_sub(started.elapsed()),
            );
            let grace = TIME_TO_BEGIN.checked_sub(started.elapsed()).filter(|_| !believes_end);
            if is_over && (grace.is_none() || left.is_none()) {
                self.forget();
                return Ok(Found::End);
            }
            believes_end |= !is_over;
            let Some(left) = left else { return Ok(Found::Nothing) };
            let pause = Duration::from_secs(news.poll_after.into())
                .min(grace.filter(|_| is_over).unwrap_or(left));
            sleep(pause.max(Duration::from_millis(20)).min(left))?;
        }
    }

    /// `None` if it has abstained from the round, or that is a repeat to which it has sent its last answer again.
    fn take_up(&self, caller: Caller<'_>, news: &News) -> Result<Option<Work>, Error> {
        let (task, round) = self.task_and_round(caller, news)?;

        if self
            .passed
            .lock()
            .as_ref()
            .is_some_and(|passed| round == *passed || round.repeats(passed))
        {
            return Ok(None);
        }
        let kept = || {
            self.kept.lock().clone().or_else(|| Kept::read(self.kept_in.as_ref()?).map(Arc::new))
        };
        if let Some(kept) = (round.brief().attempt != 0)
            .then(kept)
            .flatten()
            .filter(|kept| kept.answers(&task, &round))
        {
            return kept
                .with_update(&round, |update| self.send_report(&task, &round, update, news, false))
                .map(|_| None);
        }
        self.work(caller, news, task, round).map(Some)
    }

    /// The newest model of the training, whether or not a round wants a report; `None` if no training has begun.
    /// The [kind](Round::kind) of its round says whether it is the last.
    pub fn latest(&self) -> Result<Option<Work>, Error> {
        self.retry(|_| {
            let (caller, news) = self.poll(true)?;
            let work = || {
                self.task_and_round(caller, &news)
                    .and_then(|(task, round)| self.work(caller, &news, task, round))
            };
            match news.round.map(|_| work()).transpose() {
                // A newer one has come meanwhile.
                Err(late @ Error::Reply(Reply::Late)) => {
                    Err(http::unavailable(self.leader.name(), &late))
                }
                work => work,
            }
        })
    }

    fn work(
        &self,
        caller: Caller<'_>,
        news: &News,
        task: Task,
        round: Round,
    ) -> Result<Work, Error> {
        let open = news.round.ok_or(Error::Reply(Reply::Late))?;
        let model = match open.model_len == self.layout.model_len() {
            _ if round.kind().is_sum() => Tensors::new(),
            true => self.model(caller, &round)?,
            false => {
                return Err(Error::Setup(
                    "the round's model is not the layout's tensors, one after another".into(),
                ));
            }
        };
        Ok(Work { task, round, model, seconds_left: open.seconds_left })
    }

    /// Says that it has this `model` already, such as from an earlier run. It then fetches none that is the same, and
    /// only a difference where a round offers that. A model of another layout is passed over.
    pub fn hold(&self, model: &Tensors) {
        *self.held.lock() = self.layout.publish(model).ok();
    }

    /// Fetches as little as will give it the model of `round`.
    fn model(&self, caller: Caller<'_>, round: &Round) -> Result<Tensors, Error> {
        let (held, len) = (self.held.lock().take(), self.layout.model_len());
        let patch = round
            .patches()
            .map(|patches| patches.shortest(held.as_ref().map(Published::digest).as_ref()));
        let model = match (held, patch.filter(|(patch, _)| patch.len < len)) {
            (Some(held), _) if held.digest() == round.model() => held,
            (held, Some((patch, is_difference))) => {
                let mut bytes = held.map_or_else(|| vec![0; len as usize], Published::into_bytes);
                Patcher::new(&mut bytes, is_difference)
                    .push(self.download(caller, patch.digest, patch.len)?.bytes())?;
                Published::new(bytes)
            }
            (held, None) => {
                drop(held);
                self.download(caller, round.model(), len)?
            }
        };
        if model.digest() != round.model() {
            return Err(hushsum_core::Error::WrongModel.into());
        }
        let tensors = self.layout.unpack(model.bytes())?;
        *self.held.lock() = (round.kind() != Kind::Train || patch.is_some()).then_some(model);
        Ok(tensors)
    }
}
