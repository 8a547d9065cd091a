//! Decryption modulo each prime, joined by the Chinese remainder theorem. Nothing here divides.

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, Choice, ConcatenatingMul, Limb, Odd, Resize};
use zeroize::Zeroizing;

use super::PublicKey;
use super::primes::{self, Prime};
use super::public::{Secret, square};

type Residue = Zeroizing<BoxedMontyForm>;

/// A prime `p` and its square.
#[derive(Clone)]
pub struct Moduli {
    pub prime: BoxedMontyParams,
    square: BoxedMontyParams,
}

impl Moduli {
    pub fn of(p: &Odd<BoxedUint>) -> Self {
        Self { prime: BoxedMontyParams::new(p.clone()), square: BoxedMontyParams::new(square(p)) }
    }
}

/// What decrypts modulo one prime `p`, where `q` is the other. Both have one precision.
#[derive(Clone)]
pub struct Half {
    moduli: Moduli,
    q: Prime,
    /// `1 / p` modulo the precision, which divides a multiple of `p` exactly.
    reciprocal: Secret,
    /// `-1 / q^2` modulo `p`.
    factor: Residue,
}

impl Half {
    /// Also returns whether `p` seems to be a prime, and no factor of `q`. That finds damage, and need
    /// not do more: whoever made the key can decrypt anyway.
    pub fn new(moduli: Moduli, q: &Prime) -> (Self, Choice) {
        let p = moduli.prime.modulus();
        let inverse = q.invert_odd_mod(p);
        let is_sound = inverse.is_some()
            & !p.is_one()
            & primes::passes_euler_test(&moduli.prime, &mut rand::rng());
        let inverse = residue(inverse.as_inner_unchecked().clone(), &moduli.prime);
        let factor = Zeroizing::new(Zeroizing::new(inverse.square()).neg());
        // Its time varies only with the precision.
        let reciprocal = Zeroizing::new(p.as_ref().invert_mod2k_vartime(p.bits_precision()).0);
        (Self { moduli, q: q.clone(), reciprocal, factor }, is_sound)
    }

    pub fn prime(&self) -> &BoxedUint {
        self.moduli.prime.modulus()
    }

    /// The number that is the plaintext modulo `p` and 0 modulo `q`; and whether there is one.
    fn part(&self, ciphertext: &BoxedUint, precision: u32) -> (Secret, Choice) {
        let exponent = Zeroizing::new(self.prime().wrapping_sub(Limb::ONE));
        // This is 1 - m * q * p modulo p^2, or 0 if p divides the ciphertext.
        let power =
            Zeroizing::new(Zeroizing::new(self.reduce(ciphertext).pow(&exponent)).retrieve());
        let quotient =
            self.reciprocal.wrapping_mul(&*Zeroizing::new(power.wrapping_sub(Limb::ONE)));
        let part = Zeroizing::new(&*residue(quotient, &self.moduli.prime) * &*self.factor);
        let part =
            Zeroizing::new(Zeroizing::new(part.retrieve()).concatenating_mul(Odd::as_ref(&self.q)));
        (Zeroizing::new((&*part).resize_unchecked(precision)), power.is_nonzero())
    }

    /// A ciphertext is `low + high * R`, where Montgomery's `R` is the precision of `p^2`.
    fn reduce(&self, ciphertext: &BoxedUint) -> Residue {
        let (square, bits) = (&self.moduli.square, self.moduli.square.bits_precision());
        let [low, high] = [0, bits].map(|from| {
            residue(ciphertext.unbounded_shr_vartime(from).resize_unchecked(bits), square)
        });
        // Taken for a plain number, its Montgomery form is `high * R`.
        Zeroizing::new(&*low + &*residue(high.as_montgomery().clone(), square))
    }
}

fn residue(value: BoxedUint, modulus: &BoxedMontyParams) -> Residue {
    Zeroizing::new(BoxedMontyForm::new(value, modulus))
}

/// Also returns whether `ciphertext` is one.
pub fn plaintext(halves: &[Half; 2], key: &PublicKey, ciphertext: &BoxedUint) -> (Secret, Choice) {
    let n = key.n().as_nz_ref();
    let [(a, is_a_unit), (b, is_b_unit)] =
        halves.each_ref().map(|half| half.part(ciphertext, n.bits_precision()));
    (Zeroizing::new(a.add_mod(&b, n)), is_a_unit & is_b_unit)
}
