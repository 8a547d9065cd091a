//! What firmware says once, and what follows from it.

use super::reporting;
use super::tensors::Cursor;
use crate::Error;
use crate::engines::Engines;
use crate::floor::Floor;
use crate::frozen::Frozen;
use crate::keys::Credentials;
use crate::layout::Layout;
use crate::link::radio::Radio;
use crate::task::{Scheme, Task, UpdateKind};
use crate::wire::Digest;

/// A model and its task, as `hushsum layout` writes them.
#[derive(Clone, Copy, Debug)]
pub struct Spec<'a> {
    /// Its tensors.
    pub layout: Layout<'a>,
    /// For each of them: the bytes in a value, its name, and a zero.
    pub names: &'a [u8],
    /// The task. A later one must want the same kind of update, and protect the device no less.
    pub task: &'a [u8],
}

impl Spec<'_> {
    /// The least arena is this, and twice the size of a packet.
    pub fn arena_len(&self) -> Result<usize, Error> {
        Ok(self.reserve(&Task::parse(self.task)?))
    }

    /// Room for a later task, the longest round, and the bytes that wait for a frame.
    fn reserve(&self, task: &Task<'_>) -> usize {
        const ROUND: usize = 217;
        let (round, metrics) = (ROUND + task.fields().prescales.len(), task.metrics().count());
        // The longest lineage, which replaced keys lead to.
        let later = 22 + 33 * (task.fields().aggregators.len() + 1);
        self.task.len() + later + round + reporting::most_at_once(&self.layout, metrics)
    }
}

/// How a device takes part. Start from [`Config::new`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Config<'a> {
    /// What it trains.
    pub spec: Spec<'a>,
    /// The longest packet in either direction, from 51 bytes.
    pub packet_size: u16,
    /// The most packets that it can receive in a row, up to 32, which is the default.
    pub burst: u8,
    /// Any bytes that differ from boot to boot, such as random ones or a count. They need not be secret. Without
    /// them, whoever has recorded the link can play an old round back after a reboot.
    pub boot: [u8; 16],
    /// Its frozen tensors, if the task has any.
    pub frozen: Frozen,
    /// Whether it takes the model as [pieces](super::Event::Piece), to convert them or write them to flash. It
    /// then gets every model in full.
    pub in_pieces: bool,
    /// Those of its chip.
    pub engines: Engines,
}

impl<'a> Config<'a> {
    /// With nothing frozen, and no engines.
    pub fn new(spec: Spec<'a>, packet_size: u16) -> Self {
        let (boot, frozen, engines) = Default::default();
        Self { spec, packet_size, burst: 32, boot, frozen, in_pieces: false, engines }
    }
}

/// A config that can work.
pub(super) struct Setup<'a> {
    pub spec: Spec<'a>,
    pub radio: Radio,
    pub in_pieces: bool,
    pub update: UpdateKind,
    pub engines: Engines,
    pub model_len: u32,
    floor: Floor,
    /// That of the spec's task.
    pub task: Digest,
    frozen: Frozen,
}

impl<'a> Setup<'a> {
    #[inline(never)]
    pub fn new(config: &Config<'a>, arena_len: usize) -> Result<Self, Error> {
        let Config { spec, packet_size, burst, frozen, in_pieces, engines, .. } = *config;
        let (task, mut radio) = (Task::parse(spec.task), Radio::new(packet_size, burst)?);
        let task = task.as_ref().map_err(|&error| error)?;
        task.check_layout(&spec.layout)?;
        frozen.check(task)?;

        radio.engine = engines.sha256;
        if arena_len < spec.reserve(task) + 2 * usize::from(packet_size) {
            return Err(Error::BufferTooSmall);
        }
        if task.fields().scheme != Scheme::Shares {
            return Err(Error::WrongAggregators);
        }
        let (update, floor, model_len) =
            (task.fields().update, Floor::of(task), Cursor::model_len(&spec)?);
        Ok(Self {
            spec,
            radio,
            in_pieces,
            update,
            engines,
            model_len,
            floor,
            task: task.digest(),
            frozen,
        })
    }

    /// Refuses a task that this device was not built for.
    #[inline(never)]
    pub fn check(&self, task: &Task<'_>, keys: &Credentials) -> Result<(), Error> {
        keys.check_task(task)?;
        task.check_layout(&self.spec.layout)?;
        self.floor.check(task).or(Err(Error::WeakerTask))?;
        self.frozen.check(task)?;
        (task.fields().update == self.update).then_some(()).ok_or(Error::WrongUpdate)
    }
}
