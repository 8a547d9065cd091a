//! The forms in which an answer can travel. A trained model keeps more bits as its change, and a gradient as it
//! is. Only sizes tell them apart, so a node offers both, and the coordinator chooses by the summed tallies.

use std::collections::BTreeSet;

use hushsum_core::layout::Role;

use crate::Result;
use crate::round::{Entry, Error, Layout};
use crate::tensor::{Tensor, Tensors};

/// How the names in a layout start.
pub const VALUE: &str = "array ";
pub const CHANGE: &str = "change of array ";
pub const METRIC: &str = "metric ";

/// A vector of up to so many values may be batch-norm statistics, whatever it is called. Those hold very unlike
/// sizes, so it gets 64-bit words.
const SHORT_VECTOR: usize = 4096;

/// A tensor travels as it is only if that is smaller than its change by so many bits.
const MARGIN: f64 = 4.0;

/// Each form of each tensor, in a layout's order. An entry has the type of the answer itself.
pub fn all(model: &Tensors, tensors: Tensors, metrics: Tensors) -> Result<Vec<(Entry, Tensor)>> {
    let mut forms = Vec::new();
    for (name, tensor) in tensors {
        let Entry { shape, dtype, role, .. } = Entry::of(&name, &tensor);
        let role = if shape.len() <= 1 && tensor.values().len() <= SHORT_VECTOR {
            Role::Buffer
        } else {
            role
        };
        let entry =
            |form: &str| Entry { name: [form, &name].concat(), shape: shape.clone(), dtype, role };
        let constants = tensor.not_finite();
        let base = model
            .get(&name)
            .filter(|base| is_base(base, &entry(CHANGE)) && base.not_finite() == constants);
        // What is not finite, as in a mask of -inf, cannot travel. The mean takes it from the model.
        let base = base.filter(|base| {
            constants.is_empty() || *tensor.with_at(&constants, Some(base)) == tensor
        });
        match base {
            Some(base) if role == Role::Trained || !constants.is_empty() => {
                let own = tensor.with_at(&constants, None).into_owned();
                forms.push((
                    entry(CHANGE),
                    own.minus(&base.with_at(&constants, None), role == Role::Buffer),
                ));
            }
            None if !constants.is_empty() => return Err(Error::NotFinite(name).into()),
            _ => (),
        }
        forms.extend(constants.is_empty().then(|| (entry(VALUE), tensor)));
    }
    // A layout needs a value, even if only the weight is of interest.
    let nothing = [(String::new(), Tensor::new(&[], &[0f64])?)];
    for (name, metric) in
        metrics.into_iter().map(|(name, it)| ([METRIC, &name].concat(), it)).chain(nothing)
    {
        if !metric.not_finite().is_empty() {
            return Err(Error::NotFinite(name).into());
        }
        forms.push((Entry { role: Role::Buffer, ..Entry::of(&name, &metric) }, metric));
    }
    forms.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
    Ok(forms)
}

/// Whether a tensor of the model can be what this entry is a change of.
pub fn is_base(base: &Tensor, entry: &Entry) -> bool {
    let has_same_bits = || base.dtype() == entry.dtype || base.not_finite().is_empty();
    base.dtype().is_float()
        && entry.dtype.is_float()
        && base.shape() == entry.shape
        && has_same_bits()
}

pub fn are_all_alike(a: &[Entry], b: &[Entry]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_alike(a, b))
}

/// Whether they differ at most in the width of their type.
fn are_alike(a: &Entry, b: &Entry) -> bool {
    (&a.name, &a.shape, a.role, a.dtype.is_float())
        == (&b.name, &b.shape, b.role, b.dtype.is_float())
}

/// Whether `wanted` has one of the `offered` forms of each tensor.
pub fn is_choice(wanted: &Layout, offered: &Layout) -> bool {
    let [wanted, offered] = [wanted, offered].map(Layout::entries);
    let is_offered =
        |entry: &Entry| find(offered, &entry.name).is_some_and(|at| are_alike(entry, &offered[at]));
    let tensors = |entries: &[Entry]| {
        BTreeSet::from_iter(entries.iter().map(|it| as_value(it).unwrap_or(it.name.clone())))
    };
    wanted.iter().all(is_offered)
        && tensors(wanted) == tensors(offered)
        && tensors(wanted).len() == wanted.len()
}

/// For each of the `offered` forms, whether it is the one to take. With more `slack`, it is smaller.
pub fn choose(offered: &Layout, slacks: &[f64]) -> Vec<bool> {
    let mut is_taken = vec![true; slacks.len()];
    for (change, entry) in offered.entries().iter().enumerate() {
        if let Some(value) = as_value(entry).and_then(|name| find(offered.entries(), &name)) {
            is_taken[if slacks[value] > slacks[change] + MARGIN { change } else { value }] = false;
        }
    }
    is_taken
}

/// One value for each tensor. A report of the peaks in this layout has the tallies of the real one.
pub fn probe_of(layout: &Layout) -> Result<Layout> {
    let entries = layout.entries().iter().map(|entry| Entry { shape: Vec::new(), ..entry.clone() });
    Ok(Layout::new(entries.collect())?)
}

/// For a change, the name of the tensor itself.
fn as_value(entry: &Entry) -> Option<String> {
    entry.name.strip_prefix(CHANGE).map(|name| [VALUE, name].concat())
}

pub fn find(entries: &[Entry], name: &str) -> Option<usize> {
    entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()
}
