//! A node's inputs and attributes.

use super::{Array, Result, proto};

pub struct Call<'a> {
    pub node: &'a proto::Node,
    pub opset: i64,
    pub inputs: Vec<Option<Array>>,
}

impl Call<'_> {
    pub fn operator(&self) -> &str {
        &self.node.operator
    }

    pub fn optional(&self, index: usize) -> Option<&Array> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Array> {
        self.optional(index).ok_or_else(|| format!("input {index} is missing"))
    }

    pub fn scalar(&self, index: usize) -> Result<Option<f64>> {
        match self.optional(index).map(Array::flat) {
            None => Ok(None),
            Some(&[value]) => Ok(Some(value)),
            Some(_) => Err(format!("input {index} is not a single value")),
        }
    }

    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.input(index)?.flat().iter().map(|&x| x as i64).collect())
    }

    // An attribute that is there without its field is zero, which some writers leave out.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.node.attribute(name).map(|attribute| attribute.int.unwrap_or(0))
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.node.attribute(name).map_or(default, |attribute| attribute.float.unwrap_or(0.0)).into()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        let text = self.node.attribute(name).and_then(|attribute| attribute.text.as_deref());
        text.map_or(default, |text| str::from_utf8(text).unwrap_or("?"))
    }

    /// Empty if it is left out.
    pub fn ints(&self, name: &str) -> &[i64] {
        self.node.attribute(name).map_or(&[], |attribute| &attribute.ints)
    }

    /// A list that is an attribute before the opset `since`, and an input from then on.
    pub fn moved(&self, name: &str, since: i64, index: usize) -> Vec<i64> {
        if self.opset < since {
            self.ints(name).to_vec()
        } else {
            self.integers(index).unwrap_or_default()
        }
    }

    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        place(self.int("axis").unwrap_or(default), rank)
    }
}

/// An axis or an index, which counts from the end if it is negative.
pub fn place(index: i64, len: usize) -> Result<usize> {
    let len = len as i64;
    ensure!((-len..len).contains(&index), "{index} is out of range for {len} axes or places");
    Ok(index.rem_euclid(len) as usize)
}

/// For each axis, whether the list names it.
pub fn marked(list: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut marks = vec![false; rank];
    for &axis in list {
        marks[place(axis, rank)?] = true;
    }
    Ok(marks)
}

/// The axes for `len` values: those of the list, or the first ones if it is empty.
pub fn axes(list: &[i64], len: usize, rank: usize) -> Result<Vec<usize>> {
    if list.is_empty() && len <= rank {
        return Ok((0..len).collect());
    }
    let distinct = marked(list, rank)?.into_iter().filter(|&mark| mark).count();
    ensure!(list.len() == len && distinct == len, "it needs {len} different axes of {rank}");
    list.iter().map(|&axis| place(axis, rank)).collect()
}

pub fn size(value: i128) -> Result<usize> {
    value.try_into().map_err(|_| format!("{value} is not a size"))
}

pub fn sizes(list: &[i64]) -> Result<Vec<usize>> {
    list.iter().map(|&value| size(value.into())).collect()
}

pub fn unknown<T>(what: &str, name: &str) -> Result<T> {
    Err(format!("the {what} {name:?} is not supported"))
}
