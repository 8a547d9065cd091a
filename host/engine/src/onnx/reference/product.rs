//! Products of matrices.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::array::{affordable, common, count};
use super::number::{plus, times, wraps};
use super::{Array, Call, Result};

/// Matrix number `index` of those that lie one after another in `values`.
pub fn matrix(
    values: &[f64],
    index: usize,
    rows: usize,
    columns: usize,
) -> Result<ArrayView2<'_, f64>> {
    let values = &values[index * rows * columns..][..rows * columns];
    ArrayView2::from_shape((rows, columns), values).map_err(|error| error.to_string())
}

pub fn matmul(a: &Array, b: &Array) -> Result<Array> {
    // A vector is a row on the left and a column on the right, and that axis is not in the result.
    let (left, m, k) = match *a.shape() {
        [] => return Err("a factor has no axes".into()),
        [k] => (&[][..], None, k),
        [ref stack @ .., m, k] => (stack, Some(m), k),
    };
    let (right, n) = match *b.shape() {
        [rows] if rows == k => (&[][..], None),
        [ref stack @ .., rows, n] if rows == k => (stack, Some(n)),
        _ => return Err(format!("{:?} and {:?} cannot be multiplied", a.shape(), b.shape())),
    };
    let stack = common(left, right)?;
    let shape = [&stack, m.as_slice(), n.as_slice()].concat();
    let (m, n, dtype) = (m.unwrap_or(1), n.unwrap_or(1), a.dtype);
    affordable(&shape, if wraps(dtype) { k.saturating_mul(16) } else { k })?;
    let mut values = vec![0.0; count(&shape)?];
    // Broadcasting the matrices' numbers spares copies of the matrices.
    let numbers = |stack| Array::new(dtype, stack, (0..count(stack)?).map(|i| i as f64).collect());
    let (left, right) = (numbers(left)?, numbers(right)?);
    let pairs = left.spread(&stack)?.into_iter().zip(right.spread(&stack)?);
    for (y, (&i, &j)) in values.chunks_mut((m * n).max(1)).zip(pairs) {
        let (a, b) = (matrix(a.flat(), i as usize, m, k)?, matrix(b.flat(), j as usize, k, n)?);
        let mut y = ArrayViewMut2::from_shape((m, n), y).map_err(|error| error.to_string())?;
        if wraps(dtype) {
            y.assign(&Array2::from_shape_fn((m, n), |(row, column)| {
                (0..k)
                    .fold(0.0, |sum, t| plus(dtype, sum, times(dtype, a[(row, t)], b[(t, column)])))
            }));
        } else {
            general_mat_mul(1.0, &a, &b, 0.0, &mut y);
        }
    }
    Array::new(dtype, &shape, values)
}

pub fn gemm(call: &Call) -> Result<Array> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    // From opset 29 on, A may be a vector or a stack too.
    ensure!(b.rank() == 2 && (a.rank() == 2 || call.opset >= 29), "it needs two matrices");
    let turned = |x: &Array, turn| {
        let mut view = x.values.view();
        if turn && x.rank() > 1 {
            view.swap_axes(x.rank() - 2, x.rank() - 1);
            return x.like(view);
        }
        x.clone()
    };
    // A B' is (B A')', which spares a copy of B. That is usually the weights, and far the largest.
    let y = match call.flag("transB") {
        true => turned(&matmul(b, &turned(a, !call.flag("transA")))?, true),
        false => matmul(&turned(a, call.flag("transA")), b)?,
    };
    let (alpha, beta) = (call.float("alpha", 1.0), call.float("beta", 1.0));
    match call.optional(2).filter(|_| beta != 0.0) {
        Some(c) => y.zip(c, |y, c| alpha * y + beta * c)?.reshaped(y.shape()),
        None => Ok(y.map(|y| alpha * y)),
    }
}
