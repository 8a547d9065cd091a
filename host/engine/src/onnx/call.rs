//! One node with its inputs, as an operator reads it.

use std::cell::Cell;
use std::ops::Deref;

use super::MAX_VALUES;
use super::builder::Builder;
use super::error::{Result, invalid, require};
use super::operators::{self, Role};
use super::proto::Node;
use super::value::{Known, Value};
use crate::mpc::Shared;
use crate::tensor::DType;

pub struct Call<'a, 'p> {
    pub builder: &'a Builder<'p>,
    pub opset: i64,
    pub node: &'a Node,
    pub inputs: Vec<Option<Value<'p>>>,
    /// The scale and the shift for each channel of the result, if a batch normalisation is folded in.
    pub folded: Option<[Known; 2]>,
    /// The type of each input that is there.
    pub dtypes: Vec<DType>,
    /// A *mask* is a public term that is too negative for shares, so it travels beside them. This is that of
    /// an input at first, and the operator must take it. It may leave that of its result.
    pub mask: Cell<Option<Known>>,
    /// The same where a secret decides: 1 for each value that is masked, and else 0.
    pub masked: Cell<Option<Shared<'p>>>,
    /// Whether its result is only ever added to the input of a Softmax.
    pub is_softmax_term: bool,
}

impl<'p> Deref for Call<'_, 'p> {
    type Target = Builder<'p>;

    fn deref(&self) -> &Builder<'p> {
        self.builder
    }
}

impl<'a, 'p> Call<'a, 'p> {
    pub fn new(
        builder: &'a Builder<'p>,
        opset: i64,
        node: &'a Node,
        inputs: Vec<Option<Value<'p>>>,
    ) -> Self {
        let dtype = |input: &Option<Value<'p>>| {
            input
                .as_ref()
                .and_then(|input| input.known().ok())
                .map_or(DType::F64, |known| known.dtype)
        };
        Self {
            builder,
            opset,
            node,
            dtypes: inputs.iter().map(dtype).collect(),
            inputs,
            folded: None,
            mask: Cell::new(None),
            masked: Cell::new(None),
            is_softmax_term: false,
        }
    }

    /// The type of its result.
    pub fn dtype(&self) -> DType {
        let of = |place: usize| self.dtypes.get(place).copied();
        let dtype = match &*self.node.operator {
            "Cast" => super::proto::dtype(self.int("to", 0)),
            "CastLike" | "Where" => of(1),
            "ArgMax" | "ArgMin" => Some(DType::I64),
            _ if operators::find(self.node).is_some_and(|found| found.role == Role::Logical) => {
                Some(DType::Bool)
            }
            _ => of(0),
        };
        dtype.unwrap_or(DType::F64)
    }

    pub fn optional(&self, place: usize) -> Option<&Value<'p>> {
        self.inputs.get(place)?.as_ref()
    }

    pub fn input(&self, place: usize) -> Result<&Value<'p>> {
        self.optional(place).ok_or_else(|| invalid!("it lacks its input {place}"))
    }

    pub fn known(&self, place: usize) -> Result<&Known> {
        self.input(place)?.known()
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.node.attribute(name).map_or(default, |attribute| attribute.int.unwrap_or(0))
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.node.attribute(name).map_or(default, |attribute| attribute.float.unwrap_or(0.0)).into()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.node.attribute(name)?.text.as_deref()?).ok()
    }

    /// A setting that is the attribute `name` in older opsets, and the input at `place` in newer ones.
    pub fn setting(&self, name: &str, place: usize) -> Result<Option<Vec<f64>>> {
        if let Some(attribute) = self.node.attribute(name) {
            let (floats, ints) = (
                attribute.floats.iter().chain(&attribute.float),
                attribute.ints.iter().chain(&attribute.int),
            );
            return Ok(Some(floats.map(|&x| x.into()).chain(ints.map(|&x| x as f64)).collect()));
        }
        self.optional(place).map(|value| Ok(value.known()?.values.to_vec())).transpose()
    }

    /// The same for integers.
    pub fn ints(&self, name: &str, place: usize) -> Result<Option<Vec<i64>>> {
        Ok(self.setting(name, place)?.map(|values| values.into_iter().map(|x| x as i64).collect()))
    }

    /// An attribute of `len` sizes from `least` on, which are all `least` by default.
    pub fn sizes(&self, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
        let given = self.ints(name, usize::MAX)?.unwrap_or_else(|| vec![least as i64; len]);
        let is_size = |&size: &i64| (least as i64..=MAX_VALUES as i64).contains(&size);
        require!(
            given.len() == len && given.iter().all(is_size),
            "{name} must be {len} numbers from {least} to 2^28, and not {given:?}"
        );
        Ok(given.into_iter().map(|size| size as usize).collect())
    }
}

/// Counts a negative `axis` from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    from_start
        .filter(|&axis| axis < rank)
        .ok_or_else(|| invalid!("there is no axis {axis} among {rank}"))
}

/// Distinct ones; by default all.
pub fn axes(given: Option<Vec<i64>>, rank: usize) -> Result<Vec<usize>> {
    let Some(given) = given else { return Ok((0..rank).collect()) };
    let mut axes = Vec::new();
    for given in given {
        require!(!axes.contains(&axis(given, rank)?), "axis {given} is named twice");
        axes.push(axis(given, rank)?);
    }
    Ok(axes)
}

pub fn size(number: i64) -> Result<usize> {
    let size = usize::try_from(number).ok().filter(|&size| size <= MAX_VALUES);
    size.ok_or_else(|| invalid!("a size is 0 to 2^28, and not {number}"))
}
