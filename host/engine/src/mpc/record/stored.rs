//! A value taken apart into its bytes and what they mean, for postcard and safetensors alike.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::kernel::SecretWords;
use crate::mpc::fixed::{SAFE_RANGE, check_frac_bits};
use crate::mpc::{Error, Fixed, Seat, Share, Value};
use crate::tensor::{self, DType, Tensor};

#[derive(Serialize, Deserialize)]
pub struct Stored<'a> {
    pub form: Form,
    pub shape: Vec<usize>,
    /// With any hidden words at the end.
    #[serde(borrow, with = "serde_bytes")]
    pub bytes: Cow<'a, [u8]>,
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
        let (mut stored, hidden) = Self::apart(value);
        if !hidden.is_empty() {
            stored.bytes = [&stored.bytes, hidden].concat().into();
        }
        stored
    }

    /// Without its hidden words, whose bytes come second.
    pub fn apart(value: &'a Value) -> (Self, &'a [u8]) {
        let encoded = |Fixed { dtype, frac_bits, bound, words, .. }: &'a Fixed, share| {
            let fixed = Some(Precision { frac_bits: *frac_bits, bound: *bound });
            (Form { dtype: *dtype, fixed, share }, words.bytes())
        };
        if let Value::Fixed(fixed) = value
            && fixed.is_floating()
        {
            // Only a share can hide its step. A value that does not fit its type stays an f64.
            let wide = || Fixed { dtype: DType::F64, ..fixed.clone() }.decode();
            let tensor =
                fixed.decode().or_else(|_| wide()).expect("an f64 holds any floating tensor");
            let form = Form { dtype: tensor.dtype(), fixed: None, share: None };
            return (
                Self { form, shape: tensor.shape().into(), bytes: tensor.bytes().to_vec().into() },
                &[],
            );
        }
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
        let hidden = if let Value::Share(share) = value { share.of.hidden.bytes() } else { &[] };
        (Self { form, shape: value.shape().into(), bytes: bytes.into() }, hidden)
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
        let most_hidden = if share.is_some() { 16 } else { 0 };
        let parts = bytes.split_at_checked(8 * tensor::count(&shape)?);
        let Some((words, hidden)) = parts
            .filter(|(_, hidden)| hidden.len() <= most_hidden && hidden.len().is_multiple_of(8))
        else {
            return Err(tensor::Error::Shape(shape).into());
        };
        let [words, hidden] = [words, hidden].map(|bytes| {
            let mut words = SecretWords::zeros(bytes.len() / 8);
            words.bytes_mut().copy_from_slice(bytes);
            words
        });
        let fixed =
            Fixed { dtype, shape, frac_bits: check_frac_bits(frac_bits)?, bound, words, hidden };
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
