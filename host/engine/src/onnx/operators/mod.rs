//! Every operator: what it takes, and how it is made of the builder's arithmetic.

mod arithmetic;
mod constants;
mod convolution;
mod pooling;
mod resize;
mod shaping;
mod window;

pub use self::arithmetic::normalisation;
use super::call::Call;
use super::error::Result;
use super::proto::{self, Node};
use super::value::Value;

type One = for<'p> fn(&Call<'_, 'p>) -> Result<Value<'p>>;
type Many = for<'p> fn(&Call<'_, 'p>) -> Result<Vec<Value<'p>>>;

pub struct Operator {
    name: &'static str,
    lower: Lower,
    /// With spaces between them. One that takes only some values has `=` and those, with `|` between.
    attributes: &'static str,
    /// The inputs that all hosts must know, also under private weights.
    pub settings: &'static [usize],
    /// From this input on, none may be secret.
    constant_from: usize,
}

enum Lower {
    One(One),
    Many(Many),
}

const fn shared(name: &'static str, lower: One, attributes: &'static str) -> Operator {
    Operator {
        name,
        lower: Lower::One(lower),
        attributes,
        settings: &[],
        constant_from: usize::MAX,
    }
}

/// One that is only for constants.
const fn clear(name: &'static str, lower: One, attributes: &'static str) -> Operator {
    shared(name, lower, attributes).constant_from(0)
}

impl Operator {
    const fn settings(self, settings: &'static [usize]) -> Self {
        Self { settings, ..self }
    }

    const fn constant_from(self, constant_from: usize) -> Self {
        Self { constant_from, ..self }
    }

    const fn many(self, lower: Many) -> Self {
        Self { lower: Lower::Many(lower), ..self }
    }
}

macro_rules! window {
    ($more:literal) => {
        concat!(
            "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides ",
            $more
        )
    };
}

const RESIZE: &str = "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear \
    coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric \
    keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";

const REDUCE: &str = "axes keepdims noop_with_empty_axes";

#[rustfmt::skip]
static OPERATORS: &[Operator] = &[
    shared("Conv", convolution::conv, window!("group")),
    shared("ConvTranspose", convolution::transposed, window!("group output_padding output_shape")),
    shared("MaxPool", pooling::max, window!("ceil_mode storage_order")),
    shared("AveragePool", pooling::average, window!("ceil_mode count_include_pad")),
    shared("GlobalAveragePool", pooling::global_average, ""),
    shared("ReduceMean", pooling::mean, REDUCE).settings(&[1]),
    shared("ReduceSum", pooling::sum, REDUCE).settings(&[1]),
    shared("Resize", resize::resize, RESIZE).settings(&[1, 2, 3]),

    shared("Gemm", arithmetic::gemm, "alpha beta transA transB"),
    shared("MatMul", arithmetic::matmul, ""),
    shared("BatchNormalization", arithmetic::batch_norm, "epsilon momentum spatial=1 training_mode=0").constant_from(1),
    shared("Add", |call| call.add(call.input(0)?, call.input(1)?), ""),
    shared("Sub", |call| call.subtract(call.input(0)?, call.input(1)?), ""),
    shared("Mul", |call| call.multiply(call.input(0)?, call.input(1)?), ""),
    shared("Div", arithmetic::divide, "").constant_from(1),
    shared("Neg", |call| call.times(call.input(0)?, -1.0), ""),
    shared("Relu", |call| call.relu(call.input(0)?), ""),
    shared("LeakyRelu", arithmetic::leaky_relu, "alpha"),
    shared("Clip", arithmetic::clip, "min max").settings(&[1, 2]),

    shared("Identity", shaping::identity, ""),
    shared("Dropout", shaping::dropout, "ratio seed").settings(&[1, 2]),
    shared("Cast", shaping::cast, "to saturate round_mode"),
    shared("CastLike", shaping::cast_like, "saturate round_mode"),
    shared("Reshape", shaping::reshape, "allowzero").settings(&[1]),
    shared("Flatten", shaping::flatten, "axis"),
    shared("Squeeze", shaping::squeeze, "axes").settings(&[1]),
    shared("Unsqueeze", shaping::unsqueeze, "axes").settings(&[1]),
    shared("Transpose", shaping::transpose, "perm"),
    shared("Concat", shaping::concat, "axis"),
    shared("Split", shaping::identity, "axis num_outputs split").settings(&[1]).many(shaping::split),
    shared("Slice", shaping::slice, "starts ends axes").settings(&[1, 2, 3, 4]),
    shared("Pad", shaping::pad, "mode=constant|reflect|edge|wrap pads value").settings(&[1, 2, 3]),
    shared("Gather", shaping::gather, "axis").settings(&[1]),
    shared("Expand", shaping::expand, "").settings(&[1]),

    clear("Shape", constants::shape, "start end"),
    clear("Size", constants::size, ""),
    clear("ConstantOfShape", constants::fill, "value").settings(&[0]),
    clear("Range", constants::range, "stash_type").settings(&[0, 1, 2]),
    clear("ReduceProd", constants::product, REDUCE).settings(&[1]),
    clear("Where", constants::select, ""),
    clear("Mod", constants::remainder, "fmod"),
    clear("Abs", |call| constants::map(call, f64::abs), ""),
    clear("Floor", |call| constants::map(call, f64::floor), ""),
    clear("Ceil", |call| constants::map(call, f64::ceil), ""),
    clear("Sqrt", |call| constants::map(call, f64::sqrt), ""),
    clear("Reciprocal", |call| constants::map(call, f64::recip), ""),
    clear("Not", |call| constants::map(call, |x| 1.0 - x), ""),
    clear("Pow", |call| constants::fold(call, libm::pow), ""),
    clear("Min", |call| constants::fold(call, f64::min), ""),
    clear("Max", |call| constants::fold(call, f64::max), ""),
    clear("And", |call| constants::fold(call, f64::min), ""),
    clear("Or", |call| constants::fold(call, f64::max), ""),
    clear("Equal", |call| constants::compare(call, f64::eq), ""),
    clear("Less", |call| constants::compare(call, f64::lt), ""),
    clear("Greater", |call| constants::compare(call, f64::gt), ""),
    clear("Sigmoid", |call| constants::map(call, |x| 1.0 / (1.0 + libm::exp(-x))), ""),
    clear("Softmax", |call| Ok(constants::log_softmax(call)?.map(libm::exp).into()), "axis"),
    clear("LogSoftmax", |call| Ok(constants::log_softmax(call)?.into()), "axis"),
];

pub fn find(node: &Node) -> Option<&'static Operator> {
    OPERATORS
        .iter()
        .find(|operator| operator.name == node.operator && proto::is_standard(&node.domain))
}

impl Operator {
    pub fn lower<'p>(&self, call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
        match self.lower {
            Lower::One(lower) => Ok(vec![lower(call)?]),
            Lower::Many(lower) => lower(call),
        }
    }

    /// What is not supported about `node`, given the places of its `secret` inputs and of the last output
    /// that is used.
    pub fn faults(&self, node: &Node, secret: &[usize], last_output: usize) -> Vec<String> {
        if self.constant_from == 0 && !secret.is_empty() {
            return vec!["the operator is supported only on constants".into()];
        }
        let mut faults = Vec::new();
        for attribute in &node.attributes {
            let mut known = self
                .attributes
                .split_whitespace()
                .map(|known| known.split_once('=').unwrap_or((known, "")));
            let value = attribute
                .text
                .as_deref()
                .map_or(attribute.int.unwrap_or(0).to_string().into(), String::from_utf8_lossy);
            match known.find(|(name, _)| *name == attribute.name) {
                None => faults.push(format!("the attribute {:?} is not supported", attribute.name)),
                Some((name, choices))
                    if !choices.is_empty() && choices.split('|').all(|choice| choice != value) =>
                {
                    faults.push(format!(
                        "{name} = {} is not supported, only {}",
                        value.escape_debug(),
                        choices.replace('|', ", ")
                    ));
                }
                Some(_) => (),
            }
        }
        for &place in secret
            .iter()
            .filter(|&place| self.settings.contains(place) || *place >= self.constant_from)
        {
            faults.push(format!(
                "its input {:?} must be a constant, and it depends on the model's inputs",
                node.inputs[place]
            ));
        }
        let target = node.attribute("to").and_then(|to| proto::dtype(to.int?));
        if self.name == "Cast"
            && !target.is_some_and(|target| target.is_float() || secret.is_empty())
        {
            faults.push("the type that it casts to is not supported".into());
        }
        if last_output != 0 && matches!(self.lower, Lower::One(_)) {
            faults.push(format!(
                "its further output {:?} is not supported",
                node.outputs[last_output]
            ));
        }
        faults
    }
}
