//! Patches: short ways to get a round's model, if its collector has rounded that to 8 bits a value.
//!
//! The *whole* patch has a byte for each value. The *difference* has half of one, and needs the model before.
//! A model is public to its devices, so nothing here takes constant time. Hash the result as any other model.

use crate::Error;
use crate::dtype::DType;
use crate::wire::{self, Digest, Reader};

/// The id of the extension in which a round names its patches. It is not critical.
pub const EXTENSION: u16 = 8;

/// The values that share a scale.
pub const GROUP: usize = 64;

/// The largest magnitude of a code.
pub const MAX_CODE: i32 = 127;

/// The types that a run of codes can be for. The kinds of runs count through them from 1, and again for differences.
pub const TYPES: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

/// Bytes that the leader has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Download {
    /// What they are fetched by.
    pub digest: Digest,
    /// Their number.
    pub len: u64,
}

/// The patches that a round offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patches {
    /// For any device.
    pub whole: Download,
    /// For one that holds the model whose digest starts so.
    pub difference: Option<([u8; 8], Download)>,
}

impl Patches {
    /// Reads the bytes of their extension.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let reader = &mut Reader::new(bytes);
        let download = |reader: &mut Reader<'_>| Download {
            digest: Digest(reader.array()),
            len: reader.u64(),
        };
        let (whole, difference) =
            (download(reader), reader.flag().then(|| (reader.array(), download(reader))));
        reader.end().map(|()| Self { whole, difference })
    }

    /// Those that the bytes of a checked `round` name. A reader passes over any that are malformed.
    pub fn of(round: &[u8]) -> Option<Self> {
        let mut reader = Reader::message(round).ok()?;
        // The number, the model and the shift, and then the settings.
        _ = (reader.take(4 + 32 + 1), reader.list(1));
        Self::parse(wire::extension(reader.list(1), EXTENSION)?).ok()
    }

    /// The shortest for a device that has `held` a model, and whether that is the difference.
    pub fn shortest(&self, held: Option<&Digest>) -> (Download, bool) {
        let difference =
            self.difference.filter(|(base, _)| Some(*base) == held.map(Digest::prefix));
        difference.map_or((self.whole, false), |(_, download)| (download, true))
    }
}

/// The floats of one type that are a code times a power of two.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    bytes: u8,
    point: u8,
    /// The stored exponent of the float for the code 1.
    field: i32,
}

/// The bytes, the fraction's bits and the bias of each of the [`TYPES`]. The tables of [`DType`] would share a
/// section with a report's, and be linked with those.
static FORMS: [(u8, u8, i16); 4] = [(2, 10, 15), (2, 7, 127), (4, 23, 127), (8, 52, 1023)];

impl Grid {
    /// The exponents at which each code but 0 is a normal, finite number.
    pub fn exponents(dtype: DType) -> core::ops::RangeInclusive<i32> {
        1 - dtype.bias()..=dtype.bias() - 7
    }

    /// `None` for an `exponent` outside [those](Self::exponents).
    pub fn new(dtype: DType, exponent: i32) -> Option<Self> {
        Self::of_type(TYPES.iter().position(|&it| it == dtype)?, exponent)
    }

    fn of_type(index: usize, exponent: i32) -> Option<Self> {
        let (bytes, point, bias) = FORMS[index % FORMS.len()];
        let (bias, field) = (i32::from(bias), exponent.checked_add(bias.into())?);
        (1..=2 * bias - 7).contains(&field).then_some(Self { bytes, point, field })
    }

    /// The code of the little-endian float `value`, rounded toward zero.
    pub fn code(self, value: &[u8]) -> i32 {
        let bits = value.iter().rfold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let (point, magnitude) = (self.point, bits & !self.sign_bit());
        let code = match (magnitude >> point) as i32 - self.field {
            ..0 => 0,
            top @ 0..7 => ((magnitude >> (point - 6)) as i32 & 63 | 64) >> (6 - top),
            _ => MAX_CODE,
        };
        if magnitude == bits { code } else { -code }
    }

    fn write(self, code: i32, value: &mut [u8]) {
        let (magnitude, mut bits) = (code.unsigned_abs().min(MAX_CODE as u32), 0);
        if let Some(top) = magnitude.checked_ilog2() {
            let upper = (self.field as u32 + top) << 6 | magnitude << (6 - top) & 63;
            bits =
                u64::from(upper) << (self.point - 6) | if code < 0 { self.sign_bit() } else { 0 };
        }
        wire::copy(value, &bits.to_le_bytes());
    }

    fn sign_bit(self) -> u64 {
        1 << (8 * self.bytes - 1)
    }
}

/// Applies a patch to a model in place, as its bytes arrive. After an error the model is of no use.
pub struct Patcher<'a> {
    /// What is yet to be written.
    model: &'a mut [u8],
    decoder: Decoder,
}

impl<'a> Patcher<'a> {
    /// For a difference, `model` must hold the earlier one.
    pub fn new(model: &'a mut [u8], is_difference: bool) -> Self {
        Self { model, decoder: Decoder::new(is_difference, 0) }
    }

    /// Takes the patch's next `bytes`.
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.decoder.apply(&mut bytes, &mut self.model)?;
        bytes.is_empty().then_some(()).ok_or(Error::Malformed)
    }

    /// Checks that the patch has ended, and has written all of the model.
    pub fn finish(&self) -> Result<(), Error> {
        (self.model.is_empty() && (self.decoder.in_run, self.decoder.filled) == (0, 0))
            .then_some(())
            .ok_or(Error::Malformed)
    }
}

/// How far a patch has been read.
pub(crate) struct Decoder {
    /// If not, the model counts as zeros. It may hold what the device has trained, and a hostile patch could make
    /// the result's digest depend on that.
    is_difference: bool,
    /// Whether the next byte has had its first value.
    is_halfway: bool,
    kind: u8,
    /// The bytes of the head of a run or of a group, and their number.
    head: [u8; 5],
    filled: usize,
    /// The values, or the plain bytes, that the run still has; and those of the group.
    in_run: u32,
    in_group: usize,
    grid: Grid,
    shift: u32,
}

impl Decoder {
    /// It starts in a run of so many `plain` bytes, so that a model can pass for its own patch.
    pub fn new(is_difference: bool, plain: u32) -> Self {
        Self {
            is_difference,
            is_halfway: false,
            kind: 0,
            head: [0; _],
            filled: 0,
            in_run: plain,
            in_group: 0,
            grid: Grid { bytes: 4, point: 23, field: 1 },
            shift: 0,
        }
    }

    /// Uses up the start of both, until the `patch` ends or the `model` has no room.
    #[inline(never)]
    pub fn apply(&mut self, patch: &mut &[u8], model: &mut &mut [u8]) -> Result<(), Error> {
        while let [byte, rest @ ..] = *patch {
            let is_head = self.in_run == 0 || (self.kind != 0 && self.in_group == 0);
            match is_head {
                true => self.take_head(*byte),
                false if model.is_empty() => break,
                false => self.take_value(*byte, model),
            }
            .ok_or(Error::Malformed)?;
            if !self.is_halfway {
                *patch = rest;
            }
        }
        Ok(())
    }

    fn take_head(&mut self, byte: u8) -> Option<()> {
        *self.head.get_mut(self.filled)? = byte;
        self.filled += 1;
        match (self.in_run, self.filled, self.head) {
            (0, 5, [..=8, count @ ..]) => {
                (self.kind, self.in_run, self.in_group) =
                    (self.head[0], u32::from_le_bytes(count), 0);
            }
            (0, 5, _) => return None,
            (1.., 2, [low, high, ..]) => {
                let head = i32::from(i16::from_le_bytes([low, high]));
                self.grid = Grid::of_type(self.kind.wrapping_sub(1).into(), head >> 3)?;
                (self.shift, self.in_group) = (head as u32 & 7, GROUP);
            }
            _ => return Some(()),
        }
        self.filled = 0;
        Some(())
    }

    fn take_value(&mut self, byte: u8, model: &mut &mut [u8]) -> Option<()> {
        (self.in_run, self.in_group) = (self.in_run - 1, self.in_group.saturating_sub(1));
        if self.kind == 0 {
            *model.split_off_first_mut()? = byte;
            return Some(());
        }
        let (value, mut steps) = (model.split_off_mut(..self.grid.bytes.into())?, byte as i8);
        let mut from = 0;
        if self.kind > 4 {
            steps = if self.is_halfway { steps >> 4 } else { steps << 4 >> 4 };
            self.is_halfway = !self.is_halfway && self.in_run != 0;
            from = if self.is_difference { self.grid.code(value) } else { 0 };
        }
        self.grid.write(from + (i32::from(steps) << self.shift), value);
        Some(())
    }
}
