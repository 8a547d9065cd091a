//! Arithmetic on whole tensors of ring words. It is the same for a share as for a secret.

pub mod checking;
mod conv;
mod linear;
mod product;
pub mod wide;

use ndarray::{ArrayViewD, ArrayViewMutD};

pub use self::conv::Conv2d;
pub use self::linear::{Linear, take};
pub use self::product::{Multiplier, Product, ProductKind, Total};
use super::Error;
use super::error::ensure_shape;

/// The shape that NumPy's broadcasting gives two operands.
pub fn broadcast(x: &[usize], y: &[usize]) -> Result<Vec<usize>, Error> {
    let (mut shape, short) = if x.len() < y.len() { (y.to_vec(), x) } else { (x.to_vec(), y) };
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *size == other || *size == 1 || other == 1;
        ensure_shape!(fits, "the shapes {x:?} and {y:?} cannot be broadcast together");
        if *size == 1 {
            *size = other;
        }
    }
    Ok(shape)
}

const CHECKED: &str = "shapes are checked when a program is built";

fn view<'a, T>(shape: &[usize], words: &'a [T]) -> ArrayViewD<'a, T> {
    ArrayViewD::from_shape(shape, words).expect(CHECKED)
}

fn view_mut<'a, T>(shape: &[usize], words: &'a mut [T]) -> ArrayViewMutD<'a, T> {
    ArrayViewMutD::from_shape(shape, words).expect(CHECKED)
}
