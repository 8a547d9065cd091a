//! Tensors whose step is secret too: words, and one exponent for all of them. Their products cannot overflow,
//! whatever the sizes of the values.

use super::node::{Audience, Check, Part, Tolerance};
use super::{Program, Shared};
use crate::mpc::algebra::{Product, ProductKind};
use crate::mpc::fixed::{SAFE_RANGE, SHARE_BITS};
use crate::mpc::protocol::{MAX_SHIFT, WideProduct};
use crate::mpc::verdict::Concern;
use crate::mpc::{Error, Fixed};

/// Wide mantissas stay under `2^TOP`.
const TOP: u8 = 124;
/// So many low bits of a revealed one are dropped, since they could show how far it was moved up.
const HIDDEN_BITS: u8 = 28;
/// A tensor that was computed has one bit fewer than one that was encoded, which tells them apart.
const KEPT_BITS: u8 = SHARE_BITS - 1;
/// A result must be this many bits above its error.
const CLEAR_BITS: u32 = 10;

#[derive(Clone, Copy)]
pub struct Floating<'p> {
    /// They may be wide.
    mantissas: Shared<'p>,
    exponent: Shared<'p>,
    /// How many units a mantissa may be off.
    error: u128,
    /// Whether they were rounded on shares, where a value can become 0.
    is_computed: bool,
    /// A count that is positive if mantissas that are all 0 may stand for values that are not.
    doubt: Option<Shared<'p>>,
}

impl<'p> Floating<'p> {
    /// An input at any precision, whose words are within `bound`.
    pub fn input(
        program: &'p Program,
        name: &str,
        owner: Option<usize>,
        shape: &[usize],
        bound: u128,
    ) -> Result<Self, Error> {
        let exponent = program.part(name, owner, Part::Exponent, &[], 1 << 50)?;
        let mantissas = program.part(name, owner, Part::Mantissas { bound }, shape, bound)?;
        let is_computed = owner.is_none() && bound == 1 << KEPT_BITS;
        Ok(Self {
            mantissas,
            exponent,
            error: 1 + u128::from(is_computed),
            is_computed,
            doubt: None,
        })
    }

    /// Its words, as whole numbers.
    pub fn mantissas(self) -> Shared<'p> {
        self.mantissas
    }

    /// The most bits that two operands may have, if each value of their product is a sum of so many `terms`.
    pub fn bits_for(terms: usize) -> u8 {
        ((TOP - terms.next_power_of_two().ilog2() as u8) / 2).min(61)
    }

    /// With its largest word near the bound, which one of a fixed precision need not be.
    pub fn filled(self) -> Result<Self, Error> {
        Self { error: 0, ..self }.normalised()?.narrowed()
    }

    /// `is_matrix` asks for the matrix product, by NumPy's rules.
    pub fn times(self, other: Self, is_matrix: bool) -> Result<Self, Error> {
        let terms = self.mantissas.shape().last().copied().filter(|_| is_matrix).unwrap_or(1);
        let (x, y) =
            (self.shortened(Self::bits_for(terms))?, other.shortened(Self::bits_for(terms))?);
        // Only in a sum can rounded values cancel.
        let doubt = |x: Self, y: Self| {
            let bits = if x.is_computed { 63 } else { u8::from(terms > 1) };
            let both = || {
                Shared::have_low_bits([x.mantissas], bits)?
                    .plus(Shared::have_low_bits([y.mantissas], 63)?)
            };
            if bits == 0 {
                x.mantissas.program.word(0)
            } else {
                both()?.minus(x.mantissas.program.word(1)?)?.is_positive()
            }
        };
        Ok(Self {
            mantissas: x.mantissas.exact_product(y.mantissas, is_matrix)?,
            exponent: x.exponent.plus(y.exponent)?,
            error: terms as u128 * (x.error * y.mantissas.units() + y.error * x.mantissas.units()),
            is_computed: true,
            doubt: Some(doubt(x, y)?.plus(doubt(y, x)?)?),
        })
    }

    pub fn relu(self) -> Result<Self, Error> {
        let doubt = || {
            let may_be_positive = self
                .mantissas
                .plus(self.mantissas.program.word(self.error as i64)?)?
                .is_positive()?;
            may_be_positive.total()?.only_if(Shared::have_low_bits([self.mantissas], 63)?)
        };
        Ok(Self {
            mantissas: self.mantissas.relu()?,
            doubt: self.is_computed.then(doubt).transpose()?,
            ..self
        })
    }

    /// Reveals it as [`Limbs`], or keeps shares of a floating tensor. Either tells nothing of the operands'
    /// exponents.
    pub fn output(self, name: &str, audience: Audience) -> Result<(), Error> {
        let result = self.normalised()?;
        let (words, exponent) = match audience {
            Audience::Nobody => result.narrowed().map(|kept| (kept.mantissas, kept.exponent))?,
            _ => (result.mantissas.limbs(HIDDEN_BITS)?, result.raised(HIDDEN_BITS)?),
        };
        words.output_with(name, audience, Tolerance::Any, Some(exponent))
    }

    /// At the program's precision. The result's range is left to be checked.
    pub(super) fn to_fixed(self) -> Result<Shared<'p>, Error> {
        let times = |x: Shared<'p>, exponent: Shared<'p>, bits| {
            x.times_secret("a value", ProductKind::Elementwise, exponent.power_of_two()?[1], bits)?
                .rescaled(bits)
        };
        let frac_bits = self.mantissas.program.frac_bits;
        times(times(self.mantissas, self.raised(frac_bits + 61)?, 61)?, self.raised(frac_bits)?, 0)
    }

    fn raised(self, bits: u8) -> Result<Shared<'p>, Error> {
        self.exponent.plus(self.exponent.program.word(bits.into())?)
    }

    fn shortened(self, bits: u8) -> Result<Self, Error> {
        let dropped =
            (self.mantissas.units().next_power_of_two().ilog2() as u8).saturating_sub(bits);
        if dropped == 0 {
            return Ok(self);
        }
        let mantissas = self.mantissas.divide_words(1 << dropped)?;
        Ok(Self {
            mantissas,
            exponent: self.raised(dropped)?,
            error: 2,
            is_computed: true,
            doubt: None,
        })
    }

    /// From normalised wide mantissas to words.
    fn narrowed(self) -> Result<Self, Error> {
        let rest = TOP - KEPT_BITS - MAX_SHIFT;
        let high = self.mantissas.rescaled(MAX_SHIFT)?.tighten(SAFE_RANGE - 1);
        Ok(Self {
            mantissas: high.divide_words(1 << rest)?,
            exponent: self.raised(MAX_SHIFT + rest)?,
            error: 2,
            is_computed: true,
            doubt: None,
        })
    }

    /// With wide mantissas that are moved up as far as they go. It fails if little is left of them but error.
    fn normalised(self) -> Result<Self, Error> {
        let (wide, program) = (self.mantissas.widened()?, self.mantissas.program);
        // Flag number `k` says whether a random sum reaches 2^k. A comparison sees only some of those bits.
        let sums = wide.project(usize::MAX, true)?;
        let mut counts = Vec::new();
        for (shift, bits, slack) in [(0, 0..28, 1), (20, 28..73, 8), (65, 73..TOP, 8)] {
            let limits =
                program.words(&[bits.len(), 1], bits.map(|bit| (1 << (bit - shift)) - slack))?;
            counts.push(sums.shifted(shift)?.outside(limits, SAFE_RANGE)?.sum([1])?);
        }
        let len = usize::from(TOP);
        let from_here_on = (0..len * len).map(|place| i64::from(place / len >= place % len));
        let counts = Shared::concatenate(&counts, 0)?.reshape(&[1, len])?.times(
            ProductKind::Matrix,
            &[len, len],
            from_here_on,
        )?;
        let reaches = counts.reshape(&[len])?.is_positive()?;
        let flag = |bit: usize| reaches.slice(0, bit..=bit)?.total();

        let room = program.word(TOP.into())?.minus(reaches.total()?)?;
        let ([first, low], [second, high]) =
            (room.power_of_two()?, room.minus(program.word(61)?)?.power_of_two()?);
        let factor = low.times_secret("a value", ProductKind::Elementwise, high, 0)?;
        let product = Product { kind: ProductKind::Elementwise, x: wide.shape(), y: vec![] };
        // A random sum of `n` values is hardly ever 8 * sqrt(n) times the largest.
        let spread = 3 + wide.values().next_power_of_two().ilog2().div_ceil(2);
        let least =
            (self.error.next_power_of_two().ilog2() + CLEAR_BITS + spread).min(u32::from(TOP) - 1);
        let is_at_stake = match self.doubt {
            Some(doubt) => doubt.plus(flag(0)?)?.is_positive()?,
            None => flag(0)?,
        };
        let count = is_at_stake.minus(flag(least as usize)?)?.node;
        let check = (self.error != 0).then_some(Check::Zero { count, concern: Concern::Precision });
        let mantissas =
            wide.times_wide("the result", WideProduct { product, owner: None }, factor, 1 << TOP)?;
        _ = mantissas.edit(|node| node.checks.extend(check));
        let exponent = self.exponent.minus(first)?.minus(second)?.only_if(flag(0)?)?;
        Ok(Self { mantissas, exponent, ..self })
    }
}

impl<'p> Shared<'p> {
    /// The product of the words, which is wide unless it fits a word.
    pub(crate) fn exact_product(self, other: Self, is_matrix: bool) -> Result<Self, Error> {
        match is_matrix {
            true => self.with_matrices(other, |x, y| {
                x.times_secret("the product", ProductKind::Matrix, y, 0)
            }),
            false => self.times_secret("the product", ProductKind::Elementwise, other, 0),
        }
    }

    /// Reveals whole numbers as [`Limbs`], or keeps them as words if they fit.
    pub(crate) fn output_exactly(self, name: &str, audience: Audience) -> Result<(), Error> {
        let words = match (self.is_wide(), audience) {
            (false, _) => self,
            (true, Audience::Nobody) => self.rescaled(0)?.held_to(self.program.limit, true),
            (true, _) => self.limbs(0)?,
        };
        words.output_with(name, audience, Tolerance::Any, None)
    }

    /// Wide values without their lowest `bits`, as two words that overlap. The high one only tells how often
    /// the low one has wrapped.
    fn limbs(self, bits: u8) -> Result<Self, Error> {
        let limb = |bits| {
            Ok::<_, Error>(self.rescaled(bits)?.edit(|node| node.shape = vec![node.values()]))
        };
        let limbs = Self::stack(&[limb(bits)?, limb(MAX_SHIFT)?])?;
        Ok(limbs.edit(|node| node.bound = u64::MAX.into()))
    }
}

/// A result that has been revealed from wide values, or from words.
pub struct Limbs(pub Fixed);

impl Limbs {
    fn is_wide(&self) -> bool {
        u128::from(self.0.bound) >= SAFE_RANGE
    }

    /// Each stands for itself times 2 to the [exponent](Fixed::exponent).
    pub fn units(&self) -> impl Iterator<Item = i128> {
        let gap = MAX_SHIFT - if self.0.is_floating() { HIDDEN_BITS } else { 0 };
        let (low, high) = self.0.words.split_at(self.0.words.len() >> u8::from(self.is_wide()));
        low.iter().enumerate().map(move |(place, &low)| {
            let near = high.get(place).map_or(0, |&high| i128::from(high as i64) << gap);
            near + i128::from(low.wrapping_sub(near as u64) as i64)
        })
    }
}
