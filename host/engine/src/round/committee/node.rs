//! A node: it reports its answers, and may sit on the committee.

use hushsum_core::keys::SecretKey;

use hushsum_core::report::MAX_SEGMENT_SIZE;
use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::helper::Helper;
use super::messages::{Key, Offer, Reply, Request, check_minimum, decode, encode};
use super::{ROUNDS_IN_A_TURN, forms};
use crate::kernel::Kernels;
use crate::round::{Device, Entry, Layout, Update};
use crate::tensor::{self, DType, Tensor, Tensors};

use crate::{Result, bail, ensure};

/// Several coordinators may take turns with the same nodes.
const MOST_SEATS: usize = 16;

/// What a node has made of a model. The coordinator learns the names, types and shapes, and the `note`.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// One that the model has too may travel as its change.
    pub tensors: Tensors,
    /// These travel in 64-bit words.
    pub metrics: Tensors,
    /// How much it counts. With 0 the node abstains, which the coordinator learns.
    pub weight: u32,
    /// For the application, in the clear.
    pub note: String,
}

/// All that a node remembers between messages, secrets included.
#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    /// The newest last.
    seats: Vec<Helper>,
    kept: Option<Kept>,
}

/// Its last answer, as it travels.
#[derive(Serialize, Deserialize)]
struct Kept {
    turn: u32,
    model: Digest,
    /// Once it has been reported, only in the forms that were chosen.
    forms: Vec<(Entry, Stored)>,
    weight: u32,
    /// Those of its first report. Another committee would not know that this one has released a sum.
    aggregators: Option<Vec<Key>>,
}

impl Node {
    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes)
    }

    /// For a node that is started anew for each message. Keep these before its reply leaves.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(self)
    }

    /// Replies to the coordinator, and takes part in no sum over fewer nodes than its own `minimum`. If a new
    /// answer is wanted, `work` gives the model that the node was sent, and its answer to that.
    pub fn reply(
        &mut self,
        request: &[u8],
        minimum: u32,
        kernels: &Kernels,
        work: impl FnOnce() -> Result<(Tensors, Answer)>,
    ) -> Result<Vec<u8>> {
        ensure!(
            Options,
            minimum >= 2,
            "a node's minimum must be at least 2, or a sum could be its own answer"
        );
        let reply = match decode(request)? {
            Request::Stand { minimum: theirs } => {
                check_minimum(theirs, minimum)?;
                let (standing, key) = Helper::stand();
                self.seats.push(standing);
                self.seats.drain(..self.seats.len().saturating_sub(MOST_SEATS));
                Reply::Stands(key)
            }
            Request::Join(committee) => Reply::Joined(self.seat(&committee)?.join(&committee)?),
            Request::Close(closing) => {
                let (task, round) = closing.offer.open(minimum)?;
                let keys = Vec::from_iter(task.fields().aggregators.iter().map(|key| key.0));
                Reply::Masks(self.seat(&keys)?.close((task, round), &closing, kernels)?)
            }
            Request::Work { turn, offer } => {
                self.kept = None;
                let (model, Answer { tensors, metrics, weight, note }) = work()?;
                if weight == 0 {
                    return Ok(encode(&Reply::Abstains));
                }
                let forms = forms::all(&model, tensors, metrics)?
                    .into_iter()
                    .map(|(entry, it)| (entry, Stored(it)))
                    .collect();
                let kept = self.kept.insert(Kept {
                    turn,
                    model: tensor::digest(&model),
                    forms,
                    weight,
                    aggregators: None,
                });
                let report =
                    offer.map(|offer| kept.report(&offer, minimum, kernels)).transpose()?;
                report.flatten().unwrap_or_else(|| Reply::Outline { entries: kept.entries(), note })
            }
            Request::Again(offer) => {
                let report = self
                    .kept
                    .as_mut()
                    .map(|kept| kept.report(&offer, minimum, kernels))
                    .transpose()?;
                let Some(report) = report.flatten() else {
                    bail!(Refused, "this node has no answer with those tensors")
                };
                report
            }
        };
        Ok(encode(&reply))
    }

    fn seat(&mut self, keys: &[Key]) -> Result<&mut Helper> {
        match self.seats.iter_mut().rfind(|seat| keys.contains(&seat.key())) {
            Some(seat) => Ok(seat),
            None => bail!(Refused, "this node has no such seat on a committee"),
        }
    }
}

impl Kept {
    fn entries(&self) -> Vec<Entry> {
        self.forms.iter().map(|(entry, _)| entry.clone()).collect()
    }

    /// `None` if the offer is for other tensors.
    fn report(&mut self, offer: &Offer, minimum: u32, kernels: &Kernels) -> Result<Option<Reply>> {
        let ((task, round), offered) = (offer.open(minimum)?, Layout::new(self.entries())?);
        let (wanted, probe) = (task.layout().entries(), forms::probe_of(&offered)?);
        let is_probe = !forms::is_choice(task.layout(), &offered);
        if is_probe && !forms::are_all_alike(wanted, probe.entries()) {
            return Ok(None);
        }
        let (aggregators, rng) =
            (Vec::from_iter(task.fields().aggregators.iter().map(|key| key.0)), &mut rand::rng());
        ensure!(
            Refused,
            round.number() / ROUNDS_IN_A_TURN == self.turn
                && *self.aggregators.get_or_insert(aggregators.clone()) == aggregators,
            "this node's answer is for another turn or another committee"
        );
        ensure!(
            Refused,
            round.model() == self.model,
            "the round is on another model than this node was sent"
        );
        self.forms.retain(|(entry, _)| forms::find(wanted, &entry.name).is_some());

        let tensor = |(entry, Stored(tensor)): &(Entry, Stored)| {
            let sent = match (is_probe, tensor.dtype().is_float()) {
                (false, _) => tensor.clone(),
                (true, true) => Tensor::new(&[], &[tensor.peak()?])?,
                // Integers have no scale to find.
                (true, false) => Tensor::new(&[], &[0i64])?,
            };
            Ok((entry.name.clone(), sent))
        };
        let tensors = self.forms.iter().map(tensor).collect::<Result<_>>()?;
        let (key, mut update) =
            (SecretKey::random(rng), Update::new(self.model, &tensors).weighted(self.weight));
        update.options.segment_size = MAX_SEGMENT_SIZE;
        let report =
            Device::provision(&key, &task)?.report(&task, &round, &update, kernels, rng)?;
        Ok(Some(Reply::Report(key.public().0, report.bytes)))
    }
}

struct Stored(Tensor);

impl Serialize for Stored {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.0.dtype(), self.0.shape(), serde_bytes::Bytes::new(self.0.bytes()))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (dtype, shape, bytes) = <(DType, Vec<usize>, ByteBuf)>::deserialize(deserializer)?;
        Tensor::from_bytes(dtype, &shape, bytes.into_vec())
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
