//! ONNX's operators on clear values, in f64. They are written from the specification and share no code with
//! the lowering, so that a mistake in one shows as a difference from the other.

/// Returns the cause as an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)+) => {
        if !$condition {
            return Err(format!($($cause)+));
        }
    };
}

mod array;
mod call;
mod elementwise;
mod layout;
mod normalize;
mod number;
mod product;
mod reduce;
mod resize;
mod select;
mod window;

pub use array::Array;

use super::proto;
use call::Call;

type Result<T> = std::result::Result<T, String>;

/// The node's first output, or all of them for `Split` and a normalisation. An input that is left out is `None`.
pub fn run(node: &proto::Node, opset: i64, inputs: &[Option<Array>]) -> Result<Vec<Array>> {
    let inputs = inputs.iter().map(|input| input.as_ref().map(Array::checked).transpose());
    let call = &Call { node, opset, inputs: inputs.collect::<Result<_>>()? };
    let output = match call.operator() {
        "Split" => return select::split(call),
        "Slice" => select::slice(call),
        "Pad" => select::pad(call),
        "Tile" => select::tile(call),
        "Gather" => select::gather(call),
        "GatherElements" => select::gather_elements(call),
        "GatherND" => select::gather_nd(call),
        "Conv" | "ConvTranspose" => window::conv(call),
        "MaxPool" | "AveragePool" => window::pool(call),
        "Gemm" => product::gemm(call),
        "MatMul" => product::matmul(call.input(0)?, call.input(1)?),
        "GlobalAveragePool" | "GlobalMaxPool" | "ReduceMean" | "ReduceSum" | "ReduceMax"
        | "ReduceMin" | "ReduceProd" | "ReduceL1" | "ReduceSumSquare" => reduce::reduce(call),
        "ArgMax" | "ArgMin" => reduce::position(call),
        "Softmax" | "LogSoftmax" => reduce::softmax(call),
        "Resize" | "Upsample" => resize::resize(call),
        "Reshape" => layout::reshape(call),
        "Flatten" => layout::flatten(call),
        "Squeeze" => layout::squeeze(call),
        "Unsqueeze" => layout::unsqueeze(call),
        "Transpose" => layout::transpose(call),
        "Concat" => layout::concat(call),
        "Expand" => layout::expand(call),
        "DepthToSpace" | "SpaceToDepth" => layout::blocks(call),
        "Shape" => layout::shape(call),
        "Size" => layout::size(call),
        "ConstantOfShape" => layout::constant_of_shape(call),
        "Range" => layout::range(call),
        "BatchNormalization" => return normalize::batch(call),
        "LayerNormalization" | "RMSNormalization" => return normalize::trailing(call),
        "GroupNormalization" | "InstanceNormalization" => normalize::groups(call),
        "Where" => elementwise::choose(call),
        "Cast" | "CastLike" => elementwise::cast(call),
        "Sum" | "Mean" | "Max" | "Min" => elementwise::variadic(call),
        "Add" | "Sub" | "Mul" | "Div" | "Pow" | "Mod" | "PRelu" | "And" | "Or" | "Xor"
        | "Equal" | "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual" => {
            elementwise::binary(call)
        }
        _ => elementwise::unary(call),
    }?;
    Ok(vec![if output.dtype.is_float() { output } else { output.rounded() }])
}
