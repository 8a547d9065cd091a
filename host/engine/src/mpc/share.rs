//! One party's share of a tensor, outside a running program.

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use rand::CryptoRng;

use super::fixed::{clip_at, units_of};
use super::{Error, Fixed, Seat};
use crate::kernel::{Kernels, SecretWords};
use crate::tensor::DType;

/// One party's additive share of a [`Fixed`] tensor. It shows nothing of the values without all
/// the other shares of its sharing. It is wiped when dropped, and `Debug` shows no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub(super) sharing: [u8; 16],
    pub(super) seat: Seat,
    /// The words are the share's, and all else is the tensor's.
    pub(super) of: Fixed,
}

impl Share {
    /// Splits `secret` into a new sharing, with a share for each of 2 to 4 parties.
    ///
    /// ```
    /// # use hushsum_engine as hushsum;
    /// use hushsum::kernel::Kernels;
    /// use hushsum::mpc::{Fixed, Share};
    /// use hushsum::tensor::Tensor;
    ///
    /// let (secret, kernels) = (Tensor::new(&[2], &[1.5f32, -2.0])?, Kernels::default());
    /// let fixed = Fixed::encode(&secret, 16, 4.0, &kernels)?;
    /// let shares = Share::split(fixed, 3, &kernels, &mut hushsum::rand::rng())?;
    /// assert_eq!(Share::join(&shares)?.decode()?, secret);
    /// assert!(Share::join(&shares[1..]).is_err());
    /// # Ok::<(), hushsum::mpc::Error>(())
    /// ```
    pub fn split(
        secret: Fixed,
        parties: usize,
        kernels: &Kernels,
        rng: &mut impl CryptoRng,
    ) -> Result<Vec<Self>, Error> {
        let mut sharing = [0; 16];
        rng.fill_bytes(&mut sharing);
        let mut shares = vec![Self { sharing, seat: Seat::new(0, parties)?, of: secret }];
        for index in 1..parties {
            let mut share = Self { seat: Seat::new(index, parties)?, ..shares[0].clone() };
            let (first, other) = (&mut shares[0].of, &mut share.of);
            for (kept, words) in
                [(&mut first.words, &mut other.words), (&mut first.hidden, &mut other.hidden)]
            {
                words.fill(0);
                kernels.mask(Ring::Z64, &[Seed::random(rng)], words.bytes_mut())?;
                Ring::Z64.add(kept.bytes_mut(), words.bytes());
                Ring::Z64.negate(words.bytes_mut());
            }
            shares.push(share);
        }
        Ok(shares)
    }

    /// A share that came without a record, of a tensor with this precision and bound.
    pub(crate) fn from_words(
        sharing: [u8; 16],
        seat: Seat,
        shape: &[usize],
        (frac_bits, bound): (u8, f64),
        given: &[u64],
    ) -> Result<Self, Error> {
        let (bound, words) =
            (units_of(clip_at(bound)?, frac_bits) as u64, SecretWords::copy_of(given));
        Ok(Self {
            sharing,
            seat,
            of: Fixed {
                dtype: DType::F64,
                shape: shape.into(),
                frac_bits,
                bound,
                words,
                hidden: SecretWords::zeros(0),
            },
        })
    }

    /// Adds up all the shares of one sharing, given in any order.
    pub fn join<'a>(shares: impl IntoIterator<Item = &'a Self>) -> Result<Fixed, Error> {
        let mut shares = shares.into_iter();
        let first = shares.next().ok_or(Error::MissingShare(0))?;
        let (mut sum, mut seen) = (first.of.clone(), vec![false; first.seat.parties()]);
        seen[first.seat.index()] = true;
        for share in shares {
            if first.of.hidden.len() != share.of.hidden.len() {
                return Err(Error::MixedSharings);
            }
            first.of.check_precision(share.frac_bits())?;
            if share.public_part() != first.public_part() {
                return Err(Error::MixedSharings);
            }
            if std::mem::replace(&mut seen[share.seat.index()], true) {
                return Err(Error::RepeatedShare(share.seat.index()));
            }
            Ring::Z64.add(sum.words.bytes_mut(), share.of.words.bytes());
            Ring::Z64.add(sum.hidden.bytes_mut(), share.of.hidden.bytes());
        }
        match seen.iter().position(|seen| !seen) {
            Some(index) => Err(Error::MissingShare(index)),
            None => sum.check_plausible()?.check_finite(),
        }
    }

    /// Checks that it is for the party in `seat`, in a program of this precision. A share of a
    /// [floating](Fixed::floating) tensor fits any precision.
    pub fn check_fits(&self, seat: Seat, frac_bits: u8) -> Result<(), Error> {
        if self.seat != seat {
            return Err(Error::WrongSeat(self.seat, seat));
        }
        if self.of.is_floating() { Ok(()) } else { self.of.check_precision(frac_bits) }
    }

    fn public_part(&self) -> impl Eq {
        (self.sharing, self.seat.parties(), self.of.dtype, &self.of.shape, self.of.bound)
    }

    /// The random id that the shares of one sharing have in common.
    pub fn sharing(&self) -> [u8; 16] {
        self.sharing
    }

    /// Whose share it is.
    pub fn seat(&self) -> Seat {
        self.seat
    }

    /// See [`Fixed::dtype`].
    pub fn dtype(&self) -> DType {
        self.of.dtype
    }

    /// The tensor's dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.of.shape
    }

    /// See [`Fixed::frac_bits`].
    pub fn frac_bits(&self) -> u8 {
        self.of.frac_bits
    }

    /// See [`Fixed::bound`].
    pub fn bound(&self) -> f64 {
        self.of.bound()
    }

    /// No word of the tensor is larger.
    pub(crate) fn units(&self) -> u64 {
        self.of.bound
    }

    /// Its share of the verdict of the run that made it, if that had checks.
    pub(crate) fn verdict(&self) -> Option<u64> {
        self.of.hidden.first().copied()
    }

    /// The share's ring words.
    pub fn expose(&self) -> &[u64] {
        &self.of.words
    }
}
