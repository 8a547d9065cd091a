//! A value taken apart into its bytes and what they mean, for postcard and safetensors alike.

use serde::{Deserialize, Serialize};

use crate::kernel::SecretWords;
use crate::mpc::fixed::{SAFE_RANGE, check_frac_bits};
use crate::mpc::{Error, Fixed, Seat, Share, Value};
use crate::tensor::{self, DType, Tensor};

#[derive(Serialize, Deserialize)]
pub struct Stored<'a> {
    pub form: Form,
    pub shape: Vec<usize>,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Form {
    dtype: DType,
    fixed: Option<Precision>,
    share: Option<Holder>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Precision {
    frac_bits: u8,
    #[serde(rename = "bound_units")]
    bound: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Holder {
    sharing: [u8; 16],
    party: u8,
    parties: u8,
}

impl Form {
    pub fn is_share(self) -> bool {
        self.share.is_some()
    }

    /// The type of the stored words.
    pub fn stored_as(self) -> DType {
        match (self.fixed, self.share) {
            (_, Some(_)) => DType::U64,
            (Some(_), None) => DType::I64,
            (None, None) => self.dtype,
        }
    }
}

impl<'a> Stored<'a> {
    pub fn of(value: &'a Value) -> Self {
        let encoded = |Fixed { dtype, frac_bits, bound, words, .. }: &'a Fixed, share| {
            let fixed = Some(Precision { frac_bits: *frac_bits, bound: *bound });
            (Form { dtype: *dtype, fixed, share }, words.bytes())
        };
        let (form, bytes) = match value {
            Value::Plain(tensor) => {
                (Form { dtype: tensor.dtype(), fixed: None, share: None }, tensor.bytes())
            }
            Value::Fixed(fixed) => encoded(fixed, None),
            Value::Share(Share { sharing, seat, of }) => {
                let (party, parties) = (seat.index() as u8, seat.parties() as u8);
                encoded(of, Some(Holder { sharing: *sharing, party, parties }))
            }
        };
        Self { form, shape: value.shape().into(), bytes }
    }

    pub fn into_value(self) -> Result<Value, Error> {
        let Self { form: Form { dtype, fixed, share }, shape, bytes } = self;
        let Some(Precision { frac_bits, bound }) = fixed else {
            return match share {
                None => Ok(Tensor::from_bytes(dtype, &shape, bytes.into())?.into()),
                Some(_) => Err(Error::Record("a share needs a precision".into())),
            };
        };
        if u128::from(bound) >= SAFE_RANGE {
            return Err(Error::Record("the bound is 2^62 units or more".into()));
        }
        if bytes.len() / 8 != tensor::count(&shape)? || !bytes.len().is_multiple_of(8) {
            return Err(tensor::Error::Shape(shape).into());
        }
        let mut words = SecretWords::zeros(bytes.len() / 8);
        words.bytes_mut().copy_from_slice(bytes);
        let fixed = Fixed { dtype, shape, frac_bits: check_frac_bits(frac_bits)?, bound, words };
        Ok(match share {
            None => {
                let bound = fixed.bound();
                fixed.check_plausible().map_err(|_| Error::BeyondBound(bound))?.into()
            }
            Some(Holder { sharing, party, parties }) => {
                Share { sharing, seat: Seat::new(party.into(), parties.into())?, of: fixed }.into()
            }
        })
    }
}
