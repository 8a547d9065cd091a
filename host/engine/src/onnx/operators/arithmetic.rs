//! Matrix products, and batch normalisations that are folded into them.

use crate::onnx::call::Call;
use crate::onnx::error::{Result, require};
use crate::onnx::value::{Known, Value, shape_along};

pub fn gemm<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let operand = |place, name| {
        let x = call.input(place)?;
        let mut axes = Vec::from_iter(0..x.rank());
        if let ([.., rows, columns], true) = (&mut axes[..], call.int(name, 0) != 0) {
            std::mem::swap(rows, columns);
        }
        x.permute(&axes)
    };
    let (a, mut b) = (operand(0, "transA")?, operand(1, "transB")?);
    require!(b.rank() == 2, "its second input must be a matrix");
    let (mut alpha, beta) = (call.float("alpha", 1.0), call.float("beta", 1.0));
    if b.known().is_ok() {
        (b, alpha) = (call.times(&b, alpha)?, 1.0);
    }
    let bias =
        call.optional(2).filter(|_| beta != 0.0).map(|bias| call.times(bias, beta)).transpose()?;
    // Only in a matrix are the product's columns its channels.
    let (b, bias) = if a.rank() == 2 { fold(call, b, 1, bias)? } else { (b, bias) };
    let product = call.times(&product(call, &a, &b)?, alpha)?;
    let sum = bias.map_or(Ok(product.clone()), |bias| call.add(&product, &bias))?;
    call.folded
        .as_ref()
        .filter(|_| a.rank() != 2)
        .map_or(Ok(sum.clone()), |norm| normalise(call, &sum, norm))
}

pub fn matmul<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    product(call, call.input(0)?, call.input(1)?)
}

fn product<'p>(call: &Call<'_, 'p>, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
    require!(x.rank() != 0 && y.rank() != 0, "a matrix product cannot take a scalar");
    // A vector is a row on the left, and a column on the right.
    let (is_row, is_column) = (x.rank() == 1, y.rank() == 1);
    let product = call.matmul(
        &x.regroup(0..0, &[1][..is_row.into()])?,
        &y.regroup(1..1, &[1][..is_column.into()])?,
    )?;
    let last = product.rank() - 1;
    product.regroup(last - usize::from(is_row)..last + usize::from(is_column), &[])
}

pub fn normalise<'p>(
    call: &Call<'_, 'p>,
    x: &Value<'p>,
    [scale, shift]: &[Known; 2],
) -> Result<Value<'p>> {
    let (scale, shift) = (for_channels(scale, x, 1)?, for_channels(shift, x, 1)?);
    call.add(&call.multiply(x, &scale)?, &shift)
}

/// Folds any batch normalisation into `weights`, which have its channels along `axis`, and into a `bias`
/// that has them last.
pub fn fold<'p>(
    call: &Call<'_, 'p>,
    weights: Value<'p>,
    axis: usize,
    bias: Option<Value<'p>>,
) -> Result<(Value<'p>, Option<Value<'p>>)> {
    let Some([scale, shift]) = call.folded.clone() else { return Ok((weights, bias)) };
    let weights = call.multiply(&weights.unrounded(), &for_channels(&scale, &weights, axis)?)?;
    let bias = call.multiply(&scale.into(), &bias.unwrap_or(Known::scalar(0.0).into()))?;
    Ok((weights, Some(call.add(&bias, &shift.into())?)))
}

fn for_channels<'p>(vector: &Known, of: &Value<'p>, axis: usize) -> Result<Value<'p>> {
    let (shape, channels) = (of.shape(), vector.values.len());
    require!(
        shape.get(axis) == Some(&channels),
        "{channels} channels do not fit the shape {shape:?}"
    );
    Value::from(vector.clone()).reshape(&shape_along(axis, shape.len(), channels))
}
