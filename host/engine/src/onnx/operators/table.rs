//! The operators that are supported.

use super::{
    Operator, Role, STOP_GRADIENT, activations, arithmetic, clear, constants, convolution, curve,
    curves, elementwise, logic, moving, normalisations, pooling, reductions, resize, several,
    shaping, shared,
};
use crate::mpc::{Shared, Tolerance};
use crate::onnx::builder::Builder;

macro_rules! window {
    ($more:literal) => {
        concat!(
            "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides ",
            $more
        )
    };
}

const RESIZE: &str = "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic \
    coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric \
    keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";

/// Before opset 7, broadcasting was asked for.
const BINARY: &str = "axis broadcast";
const REDUCE: &str = "axes keepdims noop_with_empty_axes";

#[rustfmt::skip]
pub static OPERATORS: &[Operator] = &[
    shared("Conv", convolution::conv, window!("group")),
    shared("ConvTranspose", convolution::transposed, window!("group output_padding output_shape")),
    shared("Gemm", arithmetic::gemm, "alpha beta broadcast transA transB").role(Role::Fractional),
    shared("MatMul", arithmetic::matmul, ""),
    shared("Resize", resize::resize, RESIZE).settings(&[1, 2, 3]).role(Role::Choosing),
    shared("Upsample", resize::resize, "mode=nearest|linear scales").settings(&[1]).role(Role::Choosing),

    several("BatchNormalization", normalisations::batch, "epsilon is_test momentum spatial=1 training_mode"),
    several("LayerNormalization", normalisations::layer, "axis epsilon stash_type").role(Role::Fractional),
    shared("RMSNormalization", normalisations::rms, "axis epsilon stash_type").role(Role::Fractional),
    shared("GroupNormalization", normalisations::group, "epsilon num_groups stash_type").role(Role::Fractional),
    shared("InstanceNormalization", normalisations::instance, "epsilon").role(Role::Fractional),

    shared("MaxPool", pooling::max, window!("ceil_mode storage_order")).role(Role::Choosing),
    shared("AveragePool", pooling::average, window!("ceil_mode count_include_pad")).role(Role::Fractional),
    shared("GlobalAveragePool", reductions::global_average, "").role(Role::Fractional),
    shared("GlobalMaxPool", reductions::global_max, "").role(Role::Choosing),
    shared("ReduceMean", |call| reductions::reduce(call, |x, axes| call.mean(x, axes)), REDUCE).settings(&[1]).role(Role::Fractional),
    shared("ReduceSum", |call| reductions::reduce(call, |x, axes| call.sum(x, axes)), REDUCE).settings(&[1]),
    shared("ReduceL1", |call| reductions::reduce(call, |x, axes| call.sum(&call.abs(x)?, axes)), REDUCE).settings(&[1]),
    shared("ReduceSumSquare", |call| reductions::reduce(call, |x, axes| call.sum(&call.multiply(x, x)?, axes)), REDUCE).settings(&[1]),
    shared("ReduceMax", |call| reductions::reduce(call, |x, axes| call.max(x, axes)), REDUCE).settings(&[1]).role(Role::Choosing),
    shared("ReduceMin", reductions::min, REDUCE).settings(&[1]).role(Role::Choosing),
    shared("ArgMax", |call| reductions::place_of_max(call, 1.0), "axis keepdims select_last_index"),
    shared("ArgMin", |call| reductions::place_of_max(call, -1.0), "axis keepdims select_last_index"),

    shared("Add", elementwise::add, BINARY),
    shared("Sub", elementwise::subtract, BINARY),
    shared("Mul", elementwise::multiply, BINARY),
    shared("Div", elementwise::divide, BINARY).role(Role::Fractional),
    shared("Pow", elementwise::power, BINARY).settings(&[1]),
    shared("Sum", |call| elementwise::fold(call, Builder::add), ""),
    shared("Mean", elementwise::mean, "").role(Role::Fractional),
    shared("Max", |call| elementwise::fold(call, Builder::maximum), "").role(Role::Choosing),
    shared("Min", |call| elementwise::fold(call, Builder::minimum), "").role(Role::Choosing),
    shared("Neg", elementwise::negate, ""),
    shared("Abs", |call| call.abs(call.input(0)?), ""),
    shared("Cast", elementwise::cast, "to saturate round_mode"),
    shared("CastLike", elementwise::cast, "saturate round_mode"),

    shared("Relu", |call| call.relu(call.input(0)?), "").role(Role::Choosing),
    shared("LeakyRelu", activations::leaky_relu, "alpha").role(Role::Fractional),
    shared("PRelu", activations::prelu, ""),
    shared("ThresholdedRelu", activations::thresholded_relu, "alpha").role(Role::Fractional),
    shared("Clip", activations::clip, "min max").settings(&[1, 2]).role(Role::Choosing),
    shared("HardSigmoid", activations::hard_sigmoid, "alpha beta").role(Role::Fractional),
    shared("HardSwish", activations::hard_swish, "").role(Role::Fractional),
    shared("Shrink", activations::shrink, "bias lambd").role(Role::Fractional),
    shared("Sign", activations::sign, "").role(Role::Choosing),

    shared("Identity", shaping::identity, "").role(Role::Reshaping),
    shared(STOP_GRADIENT, shaping::stop_gradient, "").role(Role::Choosing),
    shared("Dropout", shaping::dropout, "is_test ratio seed").settings(&[1, 2]).role(Role::Reshaping),
    shared("Reshape", shaping::reshape, "allowzero").settings(&[1]).role(Role::Reshaping),
    shared("Flatten", shaping::flatten, "axis").role(Role::Reshaping),
    shared("Squeeze", shaping::squeeze, "axes").settings(&[1]).role(Role::Reshaping),
    shared("Unsqueeze", shaping::unsqueeze, "axes").settings(&[1]).role(Role::Reshaping),
    shared("Transpose", shaping::transpose, "perm").role(Role::Reshaping),
    shared("DepthToSpace", moving::depth_to_space, "blocksize mode=DCR|CRD").role(Role::Reshaping),
    shared("SpaceToDepth", moving::space_to_depth, "blocksize mode=DCR|CRD").role(Role::Reshaping),
    shared("Expand", moving::expand, "").settings(&[1]).role(Role::Reshaping),
    shared("Tile", moving::tile, "").settings(&[1]).role(Role::Reshaping),
    shared("Slice", shaping::slice, "starts ends axes").settings(&[1, 2, 3, 4]).role(Role::Picking),
    shared("Gather", moving::gather, "axis").settings(&[1]).or_secret().role(Role::Picking),
    shared("GatherElements", moving::gather_elements, "axis").settings(&[1]).role(Role::Picking),
    shared("GatherND", moving::gather_nd, "batch_dims").settings(&[1]).role(Role::Picking),
    shared("Concat", shaping::concat, "axis").role(Role::Choosing),
    several("Split", shaping::split, "axis num_outputs split").settings(&[1]).role(Role::Choosing),
    shared("Pad", shaping::pad, "mode=constant|reflect|edge|wrap pads value").settings(&[1, 2, 3]).role(Role::Choosing),

    curve("Sigmoid", |call| curves::map(call, curves::sigmoid, Shared::sigmoid), "", Tolerance::One),
    curve("Softmax", curves::softmax, "axis", Tolerance::One),
    curve("LogSoftmax", curves::softmax, "axis", Tolerance::One),
    curve("Exp", |call| curves::map(call, libm::exp, Shared::exp), "", Tolerance::One),
    curve("Softplus", |call| curves::map(call, |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs())), Shared::softplus), "", Tolerance::One),
    curve("Tanh", |call| curves::map(call, libm::tanh, Shared::tanh), "", Tolerance::Both),
    curve("Erf", |call| curves::map(call, libm::erf, Shared::erf), "", Tolerance::Both),
    curve("Softsign", |call| curves::map(call, |x| x / (1.0 + x.abs()), |x| x.divide((x.abs()? + 1)?)), "", Tolerance::Both),
    curve("Elu", |call| curves::elu(call, [1.0, 1.0]), "alpha", Tolerance::Both),
    curve("Selu", |call| curves::elu(call, [1.673_263_2, 1.050_701]), "alpha gamma", Tolerance::Both),
    shared("Gelu", curves::gelu, "approximate=none|tanh").role(Role::Fractional),
    shared("Swish", curves::swish, "alpha").role(Role::Fractional),
    shared("Sqrt", |call| curves::map(call, f64::sqrt, Shared::sqrt), "").role(Role::Fractional),
    shared("Reciprocal", |call| curves::map(call, f64::recip, Shared::reciprocal), "").role(Role::Fractional),
    shared("Log", |call| curves::map(call, libm::log, Shared::log), "").role(Role::Fractional),

    shared("Where", logic::select, "").settings(&[0]).or_secret().role(Role::Choosing),
    shared("Equal", |call| logic::compare(call, f64::eq, Shared::eq), BINARY).role(Role::Logical),
    shared("Less", |call| logic::compare(call, f64::lt, Shared::lt), BINARY).role(Role::Logical),
    shared("Greater", |call| logic::compare(call, f64::gt, Shared::gt), BINARY).role(Role::Logical),
    shared("LessOrEqual", |call| logic::compare(call, f64::le, Shared::le), "").role(Role::Logical),
    shared("GreaterOrEqual", |call| logic::compare(call, f64::ge, Shared::ge), "").role(Role::Logical),
    shared("And", |call| logic::compare(call, |x, y| x * y != 0.0, |x, y| x.select(y, 0)), BINARY).role(Role::Logical),
    shared("Or", |call| logic::compare(call, |x, y| x + y != 0.0, |x, y| x.select(1, y)), BINARY).role(Role::Logical),
    shared("Xor", |call| logic::compare(call, f64::ne, |x, y| x.select((1.0 - y)?, y)), BINARY).role(Role::Logical),
    shared("Not", |call| curves::map(call, |x| 1.0 - x, |x| 1.0 - x), "").role(Role::Logical),
    shared("IsNaN", logic::is_nan, "").role(Role::Logical),

    clear("Shape", constants::shape, "start end"),
    clear("Size", constants::size, ""),
    clear("ConstantOfShape", constants::fill, "value").settings(&[0]),
    clear("Range", constants::range, "stash_type").settings(&[0, 1, 2]),
    clear("ReduceProd", constants::product, REDUCE).settings(&[1]),
    clear("Mod", constants::remainder, "fmod"),
    clear("Floor", |call| constants::map(call, f64::floor), ""),
    clear("Ceil", |call| constants::map(call, f64::ceil), ""),
];
