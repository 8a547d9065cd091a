//! What all hosts and the client must agree on, beside the model.

use super::error::{Result, require};
use crate::mpc::Window;

/// What all hosts and the client must agree on, beside the model.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// 2 to 4.
    pub parties: usize,
    /// The fewest fractional bits of inputs and activations. They get as many as the bound leaves room for.
    pub frac_bits: u8,
    /// How large inputs, activations and private weights may be. Values down to about 1e-11 of it keep their
    /// precision.
    pub bound: f64,
    /// The party that alone has the weights; `None` if they are public.
    pub owner: Option<usize>,
}

impl Settings {
    /// Public weights, and a bound of a million. Unlike a stated one, single values may exceed that a
    /// hundredfold.
    pub fn new(parties: usize) -> Self {
        Self { parties, frac_bits: 20, bound: Window::USUAL_BOUND, owner: None }
    }

    /// The fractional bits that floats really get.
    pub fn precision(self) -> u8 {
        self.frac_bits.max(Window::up_to(self.bound).frac_bits)
    }

    /// Refuses a bound that does not fit a word at this precision.
    pub fn check(self) -> Result<Self> {
        let (Self { parties, frac_bits, bound, owner }, max) = (self, Window::MAX_FRAC_BITS);
        require!(owner.is_none_or(|owner| owner < parties), "the weights' owner is no party");
        require!(frac_bits <= max, "a model can have at most {max} fractional bits");
        let (least, most) =
            (libm::ldexp(1.0, -i32::from(max)), libm::ldexp(0.99, 61 - i32::from(frac_bits)));
        require!(
            (least..=most).contains(&bound),
            "with {frac_bits} fractional bits the bound is {least:.1e} to {most:.1e}, and not {bound:e}; each bit less allows twice as much"
        );
        Ok(self)
    }
}
