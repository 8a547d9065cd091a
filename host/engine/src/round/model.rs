//! The collector's model, and how a round's sum moves it.

use std::num::NonZeroU64;

use hushsum_core::brief::Kind;
use hushsum_core::layout::Role;
use hushsum_core::task::UpdateKind;
use hushsum_core::wire::Digest;

use super::optimizer::expect_empty;
use super::{Aggregate, Error, Optimizer, Settings};
use crate::tensor::{self, DType, Tensor, Tensors};

/// What the collector does with a round's sum.
pub trait Rule {
    /// Moves the model, or fails and leaves it as it was.
    fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), Error>;

    /// What it was set up with. A checkpoint keeps these, so that no restart changes one unsaid.
    fn settings(&self) -> Settings {
        Settings::new()
    }

    /// What it must remember to go on after a restart.
    fn state(&self) -> Tensors {
        Tensors::new()
    }

    /// Goes on from an earlier [`state`](Self::state).
    fn restore(&mut self, state: Tensors) -> Result<(), Error> {
        expect_empty(state)
    }
}

impl<R: Rule + ?Sized> Rule for Box<R> {
    fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), Error> {
        R::apply(self, model, aggregate)
    }

    fn settings(&self) -> Settings {
        R::settings(self)
    }

    fn state(&self) -> Tensors {
        R::state(self)
    }

    fn restore(&mut self, state: Tensors) -> Result<(), Error> {
        R::restore(self, state)
    }
}

/// Steps an optimizer with the devices' weighted mean.
#[derive(Clone, Debug)]
pub struct OfMean<O>(pub O);

/// Steps an optimizer with their weighted sum. Integers are summed too, unless no device has changed them.
/// Batch norm's counter and all other buffers still get the mean.
#[derive(Clone, Debug)]
pub struct OfSum<O>(pub O);

impl<O: Optimizer> Rule for OfMean<O> {
    fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), Error> {
        model.apply(aggregate, &mut self.0)
    }

    fn settings(&self) -> Settings {
        self.0.settings().into_iter().chain([("rule".into(), "mean".into())]).collect()
    }

    fn state(&self) -> Tensors {
        self.0.state()
    }

    fn restore(&mut self, state: Tensors) -> Result<(), Error> {
        self.0.restore(state)
    }
}

impl<O: Optimizer> Rule for OfSum<O> {
    fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), Error> {
        model.step(aggregate, true, &mut self.0)
    }

    fn settings(&self) -> Settings {
        self.0.settings().into_iter().chain([("rule".into(), "sum".into())]).collect()
    }

    fn state(&self) -> Tensors {
        self.0.state()
    }

    fn restore(&mut self, state: Tensors) -> Result<(), Error> {
        self.0.restore(state)
    }
}

/// A model in training. Tensors outside the task's layout are frozen. Those of 16 bits are stepped in
/// f32, so that small steps add up.
///
/// ```
/// # use hushsum_engine as hushsum;
/// use hushsum::kernel::Kernels;
/// use hushsum::round::{Layout, Model, Plan, Sgd, Simulation, Update};
/// use hushsum::tensor::{Tensor, Tensors};
///
/// let tensors = |w: f32| Tensors::from([("w".into(), Tensor::new(&[1], &[w]).unwrap())]);
/// let (mut model, mut fedavg) = (Model::new(tensors(0.0)), Sgd::new(1.0, 0.0));
/// let (layout, plan) = (Layout::of(model.tensors())?, Plan { max_weight: Some(3), ..Plan::new(2, 2) });
/// let mut fleet = Simulation::new(layout.clone(), &plan, 2, Kernels::default())?;
/// let (small, large) = (fleet.enroll()?, fleet.enroll()?);
///
/// for _ in 0..2 {
///     let base = layout.publish(model.tensors())?.digest();
///     let round = fleet.open(base, 0)?;
///     fleet.send(&small, &round, &Update::new(base, &tensors(1.0)))?;
///     fleet.send(&large, &round, &Update::new(base, &tensors(0.5)).weighted(3))?;
///     model.apply(&fleet.close(&round)?, &mut fedavg)?;
/// }
/// assert_eq!(model.tensors(), &tensors(1.25));
/// # Ok::<(), hushsum::round::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Model {
    tensors: Tensors,
    /// In f32, the trained tensors of 16 bits. Those are these, rounded.
    master: Tensors,
    /// The task and the round that the buffers come from.
    buffers_from: Option<(Digest, u32)>,
}

impl Model {
    /// Starts from `tensors`.
    pub fn new(tensors: Tensors) -> Self {
        Self::with_master(tensors, Tensors::new())
    }

    /// Goes on from a model and its [`master`](Self::master), as a checkpoint has them.
    pub fn with_master(tensors: Tensors, master: Tensors) -> Self {
        Self { tensors, master, buffers_from: None }
    }

    /// The f32 copies of its trained tensors of 16 bits.
    pub fn master(&self) -> &Tensors {
        &self.master
    }

    /// The `current` tensor of this name in full, unless a rule has moved it by itself.
    fn in_full<'a>(&'a self, name: &str, current: &'a Tensor) -> &'a Tensor {
        let is_current =
            |master: &&Tensor| like(current, master.values()).is_ok_and(|own| own == *current);
        self.master.get(name).filter(is_current).unwrap_or(current)
    }

    /// Its tensors.
    pub fn tensors(&self) -> &Tensors {
        &self.tensors
    }

    /// The same, for a [`Rule`] that moves them by itself.
    pub fn tensors_mut(&mut self) -> &mut Tensors {
        &mut self.tensors
    }

    /// Steps the trained tensors, and sets the buffers to their mean unless a later round has.
    /// Values that are not finite, as in a mask of `-inf`, stay as they are.
    /// After an error the model is unchanged, though the optimizer may have stepped.
    pub fn apply(
        &mut self,
        aggregate: &Aggregate,
        optimizer: &mut impl Optimizer,
    ) -> Result<(), Error> {
        self.step(aggregate, false, optimizer)
    }

    fn step(
        &mut self,
        aggregate: &Aggregate,
        is_of_sum: bool,
        optimizer: &mut impl Optimizer,
    ) -> Result<(), Error> {
        if aggregate.round.kind() != Kind::Train {
            return Err(Error::Inconsistent("the round was none of training"));
        }
        let weight = aggregate.usable_weight()?;
        let divisor = if is_of_sum { NonZeroU64::MIN } else { weight };
        let (task, round) = (aggregate.task.digest(), aggregate.round.number());
        // A new task counts its rounds afresh.
        let stale = self.buffers_from.is_some_and(|newest| newest.0 == task && newest.1 > round);
        let (mut changed, mut master) = (Tensors::new(), Tensors::new());
        for sum in aggregate.tensors() {
            let (name, whole) = (&sum.entry.name, sum.entry.find(&self.tensors)?);
            let passed = whole.not_finite();
            let current = &*whole.with_at(&passed, None);
            let is_count = !matches!(sum.entry.dtype, DType::Bool)
                && !sum.entry.dtype.is_float()
                && !name.ends_with("num_batches_tracked");
            let next = match sum.entry.role {
                Role::Buffer if stale => continue,
                Role::Buffer if is_of_sum && is_count && !sum.is_all(current, weight) => {
                    sum.sum()?
                }
                Role::Buffer => sum.mean(weight)?,
                Role::Trained => {
                    let mut values: Vec<f64> = self.in_full(name, current).values().collect();
                    let gradient = |(mean, value): (f64, f64)| match aggregate.task.fields().update
                    {
                        UpdateKind::Delta => -mean,
                        UpdateKind::Weights => value - mean,
                        UpdateKind::Gradient => mean,
                        other => unreachable!("{other:?} is newer than this crate"),
                    };
                    // Devices have trained from the rounded values.
                    let gradient: Vec<f64> =
                        sum.values(divisor).zip(current.values()).map(gradient).collect();
                    optimizer.step(name, &mut values, &gradient);
                    let next = match current.dtype().bytes() {
                        2 => {
                            Tensor::from_f64(DType::F32, current.shape(), values).and_then(|full| {
                                like(current, master.entry(name.clone()).or_insert(full).values())
                            })
                        }
                        _ => like(current, values),
                    };
                    next.map_err(|error| error.in_tensor(name))?
                }
            };
            let next = match passed.is_empty() || next.dtype() != whole.dtype() {
                true => next,
                false => next.with_at(&passed, Some(whole)).into_owned(),
            };
            changed.insert(name.clone(), next);
        }
        self.tensors.append(&mut changed);
        self.master.append(&mut master);
        if !stale {
            self.buffers_from = Some((task, round));
        }
        Ok(())
    }
}

fn like(tensor: &Tensor, values: impl IntoIterator<Item = f64>) -> Result<Tensor, tensor::Error> {
    Tensor::from_f64(tensor.dtype(), tensor.shape(), values)
}
