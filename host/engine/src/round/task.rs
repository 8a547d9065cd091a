//! A task together with its layout, as every role on a host holds it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use hushsum_core::brief::Kind;
use hushsum_core::floor::Floor;
use hushsum_core::report::{Contents, Geometry};
use hushsum_core::ring::Ring;
use hushsum_core::task::{Scales, Scheme, Task as CoreTask, TaskFields};
use hushsum_core::wire::{self, Digest};

use super::budget::{Terms, Turns};
use super::compact::Step;
use super::extension::Extension;
use super::fit::{MOST_NARROW_DEVICES, Window};
use super::{Entry, Error, Layout, Privacy, Round, Safeguards, Shape, message};
use crate::paillier::{self, Packing};

self_cell::self_cell! {
    struct Parsed {
        owner: Vec<u8>,
        #[covariant]
        dependent: CoreTask,
    }
}

/// A checked task and the layout that it names. Clones share both.
#[derive(Clone)]
pub struct Task(Arc<Parts>);

struct Parts {
    parsed: Parsed,
    layout: Layout,
    safeguards: Safeguards,
    terms: Option<Terms>,
    /// That of every round of training.
    shape: Arc<Shape>,
}

impl Task {
    /// Reads a task, and checks it against `layout`.
    pub fn parse(bytes: Vec<u8>, layout: Layout) -> Result<Self, Error> {
        let parsed = Parsed::try_new(bytes, |bytes| CoreTask::parse(bytes))?;
        parsed.borrow_dependent().check_layout(&layout.core())?;
        let safeguards = Safeguards::of(parsed.borrow_dependent())?;
        let (core, key) = (parsed.borrow_dependent(), paillier_key(parsed.borrow_dependent())?);
        let (ring, devices) = (core.fields().ring, core.fields().max_devices);
        let has_room = ring == Ring::Z64 || (ring == Ring::Z32 && devices <= MOST_NARROW_DEVICES);
        if core.scales() == Some(Scales::Following) && !has_room {
            return Err(Error::NoRoomToFollow { bits: ring.bits(), devices });
        }
        Step::of(core).map_or(Ok(()), |step| step.check(core, safeguards, layout.values()))?;
        let contents = Contents::plain(core, &layout.core(), 0);
        let shape =
            Shape::new(&contents, !safeguards.unchecked, Step::of(core), key.as_ref())?.into();
        let terms = Terms::of(core, safeguards, layout.values())?;
        let task = Self(Arc::new(Parts { parsed, layout, safeguards, terms, shape }));
        let scaled =
            task.exponents(0).find(|(entry, exponent)| !entry.dtype.is_float() && *exponent != 0);
        match scaled.map(|(entry, _)| entry.name.clone()) {
            Some(name) => Err(Error::ScaledInteger(name)),
            None => Ok(task),
        }
    }

    /// Reads what [`to_file_bytes`](Self::to_file_bytes) wrote.
    pub fn from_file_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (task, entries): (&[u8], Vec<Entry>) = wire::decode(bytes)?;
        Self::parse(task.into(), Layout::in_order(entries)?)
    }

    /// The task and its layout as one message, for the servers' operators to install.
    pub fn to_file_bytes(&self) -> Vec<u8> {
        message::encode(&(self.bytes(), self.layout().entries()))
    }

    /// What stands for its frozen tensors, if it names any.
    pub(crate) fn frozen(&self) -> Option<&[u8]> {
        Extension::Frozen.find(self.core()).ok()?
    }

    /// The names of the layout's tensors as the model's file had them, if that had an
    /// [order](crate::tensor::TensorFile::names) of its own.
    pub fn order(&self) -> Option<Vec<&str>> {
        let places: Vec<u16> =
            postcard::from_bytes(Extension::Order.find(self.core()).ok()??).ok()?;
        let name = |place| Some(self.layout().entries().get(usize::from(place))?.name.as_str());
        places.into_iter().map(name).collect()
    }

    /// Refuses a `later` task that protects a device less than this one does.
    pub fn check_not_weaker(&self, later: &Self) -> Result<(), Error> {
        let lacks = |key| !later.fields().aggregators.contains(key);
        self.check_floor(later)?;
        match self.fields().aggregators.iter().any(lacks) {
            true => Err(Error::WeakerTask("it lacks one of the aggregators".into())),
            false => Ok(()),
        }
    }

    /// The same, whoever its aggregators are.
    pub fn check_floor(&self, later: &Self) -> Result<(), Error> {
        Floor::of(self.core())
            .check(later.core())
            .map_err(|shortfall| Error::WeakerTask(shortfall.to_string()))
    }

    /// The message that devices fetch.
    pub fn bytes(&self) -> &[u8] {
        self.0.parsed.borrow_owner()
    }

    /// The task as a device holds it.
    pub fn core(&self) -> &CoreTask<'_> {
        self.0.parsed.borrow_dependent()
    }

    /// Its fields.
    pub fn fields(&self) -> &TaskFields<'_> {
        self.core().fields()
    }

    /// The SHA-256 of its bytes.
    pub fn digest(&self) -> Digest {
        self.core().digest()
    }

    /// Its layout.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// What it asks of its servers alone.
    pub fn safeguards(&self) -> Safeguards {
        self.0.safeguards
    }

    /// How often a device may take part; `None` if it may in every round.
    pub fn turns(&self) -> Option<Turns> {
        self.terms().map(|terms| terms.turns)
    }

    pub(crate) fn terms(&self) -> Option<&Terms> {
        self.0.terms.as_ref()
    }

    /// The most devices that the leader takes into a round of this `kind`.
    pub fn most_devices(&self, kind: Kind) -> u32 {
        self.turns()
            .filter(|_| kind == Kind::Train)
            .map_or(self.fields().max_devices, |turns| turns.per_round)
    }

    /// The key under which its workers encrypt; `None` in a task of shares.
    pub fn paillier_key(&self) -> Option<&paillier::PublicKey> {
        self.0.shape.packing().map(Packing::key)
    }

    /// Whether the aggregators check each report against a norm bound, for which they need a dealer.
    pub fn is_checked(&self) -> bool {
        self.fields().norm_bound != 0 && !self.safeguards().unchecked
    }

    /// The most rounds that an aggregator ever releases; `None` without a cap.
    pub fn max_rounds(&self) -> Option<u32> {
        Some(self.safeguards().max_rounds).filter(|&cap| cap != 0)
    }

    /// The norm bound in the model's units, in a round without a shift.
    pub fn norm_bound(&self) -> Option<f64> {
        let (bound, (_, unit)) = (self.fields().norm_bound, self.units(0).next()?);
        (bound != 0).then(|| f64::from(bound) * unit)
    }

    /// What so many `releases` give away of one device's updates, together with all questions of a task with
    /// turns; `None` in a task without noise.
    pub fn privacy_after(&self, releases: u32) -> Option<Privacy> {
        let Safeguards { sigma, delta, .. } = self.safeguards();
        (sigma != 0).then(|| match self.terms().filter(|terms| releases < terms.promise.rounds) {
            Some(terms) => Privacy::of_rho(terms.cost_after(releases), delta),
            None => Privacy::after(
                releases,
                f64::from(sigma) / f64::from(self.fields().norm_bound),
                delta,
            ),
        })
    }

    /// The bits that a value at the clip bound keeps, at the greatest weight. If scales follow the updates, those
    /// that a tensor's peak usually keeps in a round of the most devices. With compact reports, those above that
    /// round's [error](Self::compact_error).
    pub fn value_bits(&self) -> f64 {
        let fields = self.fields();
        if let Some(error) = self.compact_error(fields.max_devices) {
            return (-error.log2()).max(0.0);
        }
        if self.core().scales() == Some(Scales::Following) {
            let headroom = Window::new(fields.ring, false, fields.max_devices).headroom;
            return f64::from(fields.ring.bits() - 1)
                - f64::from(fields.max_devices).log2()
                - headroom;
        }
        let largest = f64::from(fields.clip.get()) * f64::from(fields.max_weight.max(1));
        largest.log2() + f64::from(fields.frac_bits)
    }

    /// In a task with compact reports, the standard deviation of the error in each value of a mean of so many
    /// `devices`. It is a share of the bound at the greatest weight; or if scales follow the updates, roughly
    /// of a device's largest value in that tensor.
    pub fn compact_error(&self, devices: u32) -> Option<f64> {
        let (step, devices) = (Step::of(self.core())?, devices.max(1));
        let sum = match self.core().scales() {
            // Peaks and weights are tallied as powers of two, which costs a bit, and the scale is one too.
            Some(Scales::Following) => {
                ((1u64 << 31) - step.room(devices)) as f64
                    / (Window::compact(step, devices).headroom + 1.5).exp2()
            }
            _ => self.fields().clip_units() as f64 * f64::from(devices),
        };
        Some(step.deviation(devices) / sum)
    }

    /// The greatest weight of a device, if its maker has stated one.
    pub fn max_weight(&self) -> Option<u32> {
        let is_any =
            self.core().scales() == Some(Scales::Following) && self.fields().max_weight == u32::MAX;
        Some(self.fields().max_weight).filter(|&most| most != 0 && !is_any)
    }

    /// The names of its metrics, in order.
    pub fn metric_names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.core().metrics().map(|metric| String::from_utf8_lossy(metric.name))
    }

    /// Each tensor, with what one ring unit is worth in it in a round with `shift`, at the task's own scales.
    pub fn units(&self, shift: i8) -> impl Iterator<Item = (&Entry, f64)> {
        self.exponents(shift).map(|(entry, exponent)| (entry, libm::scalbn(1.0, -exponent)))
    }

    /// Each tensor, with the power of two that turns its values into ring units.
    pub(super) fn exponents(&self, shift: i8) -> impl Iterator<Item = (&Entry, i32)> {
        self.layout().entries().iter().enumerate().map(move |(index, entry)| {
            let prescale =
                self.core().prescale(index, entry.role, shift).expect("the layout was checked");
            (entry, i32::from(prescale) + i32::from(self.fields().frac_bits))
        })
    }

    /// The sizes of its reports in a training, in segments of `segment_size`.
    pub fn geometry(&self, segment_size: u32) -> Result<Geometry, hushsum_core::Error> {
        self.0.shape.geometry(segment_size)
    }

    /// The shape of every round of training.
    pub fn plain_shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The shape of `round`.
    pub fn shape(&self, round: &Round) -> Result<Arc<Shape>, Error> {
        let contents = self.contents(round)?;
        Ok(match round.kind() {
            Kind::Train => self.0.shape.clone(),
            _ => Shape::new(
                &contents,
                self.is_checked(),
                Step::of(self.core()),
                self.paillier_key(),
            )?
            .into(),
        })
    }

    /// Whether one more round may be released, after so many. With turns, only the accounts can tell.
    pub(super) fn check_budget(&self, spent: u32) -> Result<(), Error> {
        match self.safeguards().max_rounds {
            cap @ 1.. if spent >= cap && self.terms().is_none() => Err(Error::BudgetSpent(cap)),
            _ => Ok(()),
        }
    }

    pub(super) fn check_count(&self, count: u32) -> Result<(), Error> {
        let (minimum, maximum) = (self.fields().min_devices, self.fields().max_devices);
        match count {
            _ if count < minimum => Err(Error::BelowMinimum { count, minimum }),
            _ if count > maximum => Err(Error::AboveMaximum { count, maximum }),
            _ => Ok(()),
        }
    }
}

fn paillier_key(task: &CoreTask<'_>) -> Result<Option<paillier::PublicKey>, Error> {
    if task.fields().scheme != Scheme::Paillier {
        return Ok(None);
    }
    let Some(modulus @ [.., 1..=u8::MAX]) = Extension::PaillierKey.find(task)? else {
        return Err(hushsum_core::Error::Malformed.into());
    };
    Ok(Some(paillier::PublicKey::from_bytes(modulus)?))
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", self.digest())
    }
}
