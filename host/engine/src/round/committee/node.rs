//! A node: it reports its answers, and may sit on the committee.

use hushsum_core::keys::SecretKey;
use hushsum_core::layout::Role;
use hushsum_core::report::MAX_SEGMENT_SIZE;
use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::helper::Helper;
use super::messages::{Key, Offer, Reply, Request, decode, encode};
use super::{METRIC, ROUNDS_IN_A_TURN, TENSOR, base_of, probe_of};
use crate::kernel::Kernels;
use crate::round::{Device, Entry, Error, Layout, Update, without_constants};
use crate::tensor::{self, DType, Tensor, Tensors};

use crate::{Result, bail, ensure};

/// What a node has made of a model. The coordinator learns the names, types and shapes, and the `note`.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// One that the model has too travels as its change.
    pub tensors: Tensors,
    /// These travel in 64-bit words. Where a node has a value that is not finite, the mean is NaN.
    pub metrics: Tensors,
    /// How much it counts. With 0 the node abstains, which the coordinator learns.
    pub weight: u32,
    /// For the application, in the clear.
    pub note: String,
}

/// All that a node remembers between messages, secrets included.
#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    helper: Option<Helper>,
    kept: Option<Kept>,
}

/// Its last answer, as it travels.
#[derive(Serialize, Deserialize)]
struct Kept {
    turn: u32,
    model: Digest,
    entries: Vec<Entry>,
    values: Vec<Stored>,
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
        let reply = match (decode(request)?, &mut self.helper, &mut self.kept) {
            (Request::Stand, helper, _) => {
                let (standing, key) = Helper::stand();
                *helper = Some(standing);
                Reply::Stands(key)
            }
            (Request::Join(committee), Some(helper), _) => Reply::Joined(helper.join(&committee)?),
            (Request::Close(closing), Some(helper), _) => {
                Reply::Masks(helper.close(&closing, minimum, kernels)?)
            }
            (Request::Join(_) | Request::Close(_), None, _) => {
                bail!(Refused, "this node has no seat")
            }
            (Request::Work { turn, offer }, _, kept) => {
                *kept = None;
                let (model, Answer { tensors, metrics, weight, note }) = work()?;
                if weight == 0 {
                    return Ok(encode(&Reply::Abstains));
                }
                let kept = kept.insert(Kept::new(turn, &model, [tensors, metrics], weight)?);
                let report =
                    offer.map(|offer| kept.report(&offer, minimum, kernels)).transpose()?;
                report
                    .flatten()
                    .unwrap_or_else(|| Reply::Outline { entries: kept.entries.clone(), note })
            }
            (Request::Again(offer), _, kept) => {
                match kept.as_mut().map(|kept| kept.report(&offer, minimum, kernels)) {
                    Some(Ok(Some(report))) => report,
                    Some(Err(error)) => return Err(error),
                    _ => bail!(Refused, "this node has no answer with those tensors"),
                }
            }
        };
        Ok(encode(&reply))
    }
}

impl Kept {
    fn new(
        turn: u32,
        model: &Tensors,
        [tensors, metrics]: [Tensors; 2],
        weight: u32,
    ) -> Result<Self> {
        let mut all = Tensors::from_iter(
            tensors.into_iter().map(|(name, it)| ([TENSOR, &name].concat(), it)),
        );
        for (name, metric) in metrics {
            all.insert([METRIC, &name].concat(), with_flags(&metric)?);
        }
        let (mut entries, mut values) = (Layout::of(&all)?.entries().to_vec(), Vec::new());
        for (entry, (name, mut tensor)) in entries.iter_mut().zip(all) {
            if name.starts_with(METRIC) {
                entry.role = Role::Buffer;
            }
            if let Some(base) = base_of(entry, model) {
                let mut own = Tensors::from([(name.clone(), tensor)]);
                let base =
                    without_constants(&mut own, &Tensors::from([(name.clone(), base.clone())]))?;
                tensor = own.remove(&name).expect("it is still there").minus(&base[&name], false);
            }
            if !tensor.not_finite().is_empty() {
                return Err(Error::NotFinite(name).into());
            }
            values.push(Stored(tensor));
        }
        Ok(Self { turn, model: tensor::digest(model), entries, values, weight, aggregators: None })
    }

    /// `None` if the offer is for other tensors.
    fn report(&mut self, offer: &Offer, minimum: u32, kernels: &Kernels) -> Result<Option<Reply>> {
        let ((task, round), layout) = (offer.open(minimum)?, Layout::new(self.entries.clone())?);
        let is_probe = match task.layout() {
            wanted if *wanted == layout => false,
            wanted if *wanted == probe_of(&layout)? => true,
            _ => return Ok(None),
        };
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

        let tensor = |(entry, Stored(tensor)): (&Entry, &Stored)| {
            let sent = match (is_probe, tensor.dtype().is_float()) {
                (false, _) => tensor.clone(),
                (true, true) => Tensor::new(&[], &[tensor.peak()?])?,
                // Integers have no scale to find.
                (true, false) => Tensor::new(&[], &[0i64])?,
            };
            Ok((entry.name.clone(), sent))
        };
        let tensors = self.entries.iter().zip(&self.values).map(tensor).collect::<Result<_>>()?;
        let (key, mut update) =
            (SecretKey::random(rng), Update::new(self.model, &tensors).weighted(self.weight));
        update.options.segment_size = MAX_SEGMENT_SIZE;
        let report =
            Device::provision(&key, &task)?.report(&task, &round, &update, kernels, rng)?;
        Ok(Some(Reply::Report(key.public().0, report.bytes)))
    }
}

/// A metric's finite values, and then a 1 for each of the others.
fn with_flags(metric: &Tensor) -> Result<Tensor> {
    let flags = metric.values().map(|value| f64::from(!value.is_finite()));
    let values = Vec::from_iter(metric.finite().values().chain(flags));
    Ok(Tensor::new(&[&[2], metric.shape()].concat(), &values)?)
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
