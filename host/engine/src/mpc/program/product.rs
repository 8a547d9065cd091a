//! Products: in one word if their worst case fits, and otherwise through wide values.

use std::num::NonZeroU64;

use super::node::{Local, Op, Public};
use super::range::WIDE_RANGE;
use super::{Shared, Trust};
use crate::mpc::Error;
use crate::mpc::algebra::wide::LIGHT_BITS;
use crate::mpc::algebra::{Product, ProductKind};
use crate::mpc::fixed::{SAFE_RANGE, real};
use crate::mpc::protocol::{MAX_SHIFT, Order, Side, WideProduct};

/// From so many multiply-adds on, a product takes noticeable time.
const LARGE: usize = 1 << 24;
/// With fewer terms in each sum, a product's time goes into its messages.
const LONG_SUM: usize = 8;

impl<'p> Shared<'p> {
    pub(super) fn product(
        self,
        what: &'static str,
        kind: ProductKind,
        other: Self,
    ) -> Result<Self, Error> {
        Ok(self.unconfined_product(what, kind, other)?.confined().as_product_of(self, kind, other))
    }

    /// For a caller who knows a bound of the result, and sees to its gradient.
    pub(super) fn unconfined_product(
        self,
        what: &'static str,
        kind: ProductKind,
        other: Self,
    ) -> Result<Self, Error> {
        let product = Product { kind, x: self.shape(), y: other.shape() };
        product.shape()?;
        let bits = self.program.frac_bits.wrapping_add_signed(self.finer + other.finer);
        let (whole, bits) = match (self.is_public(), other.is_public()) {
            (_, true) => self.times_public(what, product, other, false)?,
            (true, false) => other.times_public(what, product, self, true)?,
            _ if self.suits_doubling(&product, other, bits) => {
                let (shape, worst) = (product.shape()?, self.make_room(other, 2 * product.terms()));
                let (op, operands) =
                    (Op::Joint(Order::Doubled(product)), [self.widened()?, other.widened()?]);
                (self.program.push(what, op, &operands, shape, worst)?.made_wide(), bits + 1)
            }
            _ => (self.times_secret(what, kind, other, bits)?, bits),
        };
        whole.rescaled(bits)
    }

    /// Doubling saves multiplications, and takes one bit of the room.
    fn suits_doubling(self, product: &Product, other: Self, bits: u8) -> bool {
        self.program.parties == 2
            && [self, other].iter().all(|operand| operand.read(|node| node.owner.is_none()))
            && (1..MAX_SHIFT).contains(&bits)
            && product.terms() >= LONG_SUM
            && !self.fits_word(
                (self.units() * other.units()).saturating_mul(product.terms() as u128),
                bits,
            )
    }

    /// Holds both factors so low that a sum of so many `terms` fits a wide value. Returns its worst case.
    pub(super) fn make_room(self, other: Self, terms: usize) -> u128 {
        let terms = terms.max(1) as u128;
        let worst = || (self.units() * other.units()).saturating_mul(terms);
        if worst() > WIDE_RANGE {
            let (room, smaller) =
                (WIDE_RANGE / terms, self.confined().units().min(other.confined().units()));
            let limit = (room / smaller.clamp(1, room.isqrt())).min(self.program.limit);
            let limit = if smaller > room.isqrt() { room.isqrt() } else { limit };
            _ = [self, other].map(|operand| operand.lowered_to(limit));
        }
        worst()
    }

    /// The wide sums over `axes` of its products with `other`. Those axes stay with the size 1.
    pub(super) fn wide_dot(
        self,
        what: &'static str,
        other: Self,
        axes: &[usize],
    ) -> Result<Self, Error> {
        let product = Product { kind: ProductKind::Elementwise, x: self.shape(), y: other.shape() };
        let shape = product.shape()?;
        self.make_room(other, axes.iter().map(|&axis| shape[axis]).product());
        let (product, worst) = (WideProduct { product, owner: None }, self.units() * other.units());
        self.widened()?.times_wide(what, product, other.widened()?, worst)?.summed(axes)
    }

    /// The product of the words, divided by `2^shift`. Its range is left to be checked.
    pub(super) fn times_shifted(
        self,
        what: &'static str,
        other: Self,
        shift: i32,
    ) -> Result<Self, Error> {
        let (up, down) = ((-shift).max(0), shift.max(0) as u8);
        let product = self.times_secret(what, ProductKind::Elementwise, other, down.max(1))?;
        let raised = if up == 0 { product } else { product.widened()?.scaled_by(1 << up)? };
        Ok(raised.rescaled(down)?.edit(|node| node.what = what))
    }

    /// Whether a product of up to `worst` units, which is then to lose so many `bits`, is taken in a word.
    fn fits_word(self, worst: u128, bits: u8) -> bool {
        match self.program.trust {
            Trust::Bounds | Trust::Precision => worst < SAFE_RANGE,
            Trust::Comparison => worst < SAFE_RANGE || bits == 0,
            // Twins know only how a wide value is rounded.
            Trust::Nothing => worst < SAFE_RANGE && bits == 0,
        }
    }

    /// The product of the words, which is wide unless it fits a word.
    pub(super) fn times_secret(
        self,
        what: &'static str,
        kind: ProductKind,
        other: Self,
        bits: u8,
    ) -> Result<Self, Error> {
        let product = Product { kind, x: self.shape(), y: other.shape() };
        let (shape, terms) = (product.shape()?, product.terms().max(1) as u128);
        let worst = || (self.units() * other.units()).saturating_mul(terms);
        if self.fits_word(worst(), bits) {
            let is_square = self.node == other.node && matches!(kind, ProductKind::Elementwise);
            return match is_square {
                true => self.program.push(
                    what,
                    Op::Joint(Order::Square { len: self.values() }),
                    &[self],
                    shape,
                    worst(),
                ),
                false => self.program.push(
                    what,
                    Op::Joint(Order::Product(product)),
                    &[self, other],
                    shape,
                    worst(),
                ),
            };
        }
        self.make_room(other, product.terms());
        let owned = [(Side::Y, other), (Side::X, self)].into_iter();
        let owner = owned
            .filter_map(|(side, operand)| Some((side, operand.read(|node| node.owner)? as u8)))
            .next();
        let operands = [self, other].map(|operand| match operand.read(|node| node.owner) {
            Some(_) => {
                operand.local(Local::Extend, operand.shape(), operand.units()).map(Self::made_wide)
            }
            None => operand.widened(),
        });
        let [x, y] = operands;
        x?.times_wide(what, WideProduct { product, owner }, y?, worst())
    }

    pub(super) fn times_wide(
        self,
        what: &'static str,
        product: WideProduct,
        other: Self,
        bound: u128,
    ) -> Result<Self, Error> {
        let shape = product.product.shape()?;
        Ok(self
            .program
            .push(what, Op::Joint(Order::WideProduct(product)), &[self, other], shape, bound)?
            .made_wide())
    }

    /// The product with `factor` as integers, and the fractional bits of those.
    fn times_public(
        self,
        what: &'static str,
        product: Product,
        factor: Self,
        factor_first: bool,
    ) -> Result<(Self, u8), Error> {
        let (program, secret) = (self.program, self.encoded()?);
        let reach = secret.units().max(1) * product.terms().max(1) as u128;
        let too_large = |peak: f64| {
            let (frac_bits, limit) = (program.frac_bits, real(SAFE_RANGE, program.frac_bits));
            Error::Range { what, worst: peak * real(reach, frac_bits), limit, frac_bits }
        };
        let mut is_light = false;
        let ((factor, rounded), bits) = match factor.op() {
            // A factor keeps as many bits as there is room for, so a small one loses nothing to the step.
            Op::Numbers(numbers) => {
                let room =
                    ((WIDE_RANGE / reach).ilog2() as i32 - 1).min(62) - libm::frexp(numbers.peak).1;
                // Fewer are faster, where that matters. A comparison in the clear would show if they are too few.
                let is_large = product.lengths()[2].saturating_mul(product.terms()) >= LARGE
                    && program.trust == Trust::Comparison;
                let weight = (is_large && numbers.are_alike())
                    .then(|| product.weight(&numbers.values, factor_first))
                    .flatten();
                let light = weight
                    .map(|weight| i32::from(LIGHT_BITS) - libm::frexp(1.01 * weight).1)
                    .filter(|&bits| bits >= 0);
                is_light = light.is_some();
                let bits =
                    numbers.bits_needed(room.min(light.unwrap_or(room)).min(MAX_SHIFT.into()));
                let bits = u8::try_from(bits).map_err(|_| too_large(numbers.peak))?;
                (numbers.encode(bits, program.trust == Trust::Nothing), bits)
            }
            // Bits that are zero throughout need no truncation: an integer costs no round at all.
            Op::Public(words) => {
                let spare = words
                    .words()
                    .iter()
                    .fold(1 << program.frac_bits, |bits, word| bits | word)
                    .trailing_zeros();
                let factor = Public::of(words.words().iter().map(|&word| word as i64 >> spare));
                ((factor, None), program.frac_bits - spare as u8)
            }
            _ => unreachable!("the factor is public"),
        };
        let worst = reach.saturating_mul(factor.peak());
        if worst > WIDE_RANGE {
            return Err(too_large(real(factor.peak(), bits)));
        }
        let secret = if self.fits_word(worst, bits) { secret } else { secret.widened()? };
        let whole = secret.scale(what, product, factor, factor_first, rounded)?.edit(|node| {
            if let Op::Scale { in_pieces, .. } = &mut node.op {
                *in_pieces = (is_light && node.is_wide).then_some(bits);
            }
        });
        Ok((whole, bits))
    }

    /// The product with the integers `factor`.
    pub(super) fn scale(
        self,
        what: &'static str,
        product: Product,
        factor: Public,
        factor_first: bool,
        rounded: Option<Public>,
    ) -> Result<Self, Error> {
        let (shape, is_wide) = (product.shape()?, self.is_wide());
        let bound =
            self.units().saturating_mul(factor.peak()).saturating_mul(product.terms() as u128);
        let op = Op::Scale { product, factor, factor_first, rounded, noise: None, in_pieces: None };
        Ok(self.program.push(what, op, &[self], shape, bound)?.edit(|node| node.is_wide = is_wide))
    }

    /// As words, divided by `2^bits`.
    pub(super) fn rescaled(self, bits: u8) -> Result<Self, Error> {
        if !self.is_wide() {
            let quotient = self.divide_words(1 << bits);
            // The division is the product's last step.
            _ = self.edit(|node| node.what = if bits == 0 { node.what } else { "" });
            return quotient;
        }
        let op = match self.program.parties == 2 || bits == 0 {
            true => Op::Local(Local::Narrow(bits)),
            false => Op::Joint(Order::Narrow { len: self.values(), bits }),
        };
        self.program.push(self.what(), op, &[self], self.shape(), self.units().div_ceil(1 << bits))
    }

    pub(super) fn divide_words(self, divisor: u64) -> Result<Self, Error> {
        if divisor == 1 {
            return Ok(self);
        }
        let order = Order::Divide {
            len: self.values(),
            divisor: NonZeroU64::new(divisor).ok_or(Error::DivisionByZero)?,
        };
        self.program.push(
            self.what(),
            Op::Joint(order),
            &[self],
            self.shape(),
            self.units().div_ceil(divisor.into()),
        )
    }
}
