//! A party's inputs, checked against what the program says of them.

use super::algebra::checking::rounded_off;
use super::error::ensure_shape;
use super::evaluate::Evaluation;
use super::fixed::{real, units_of};
use super::program::node::{Node, Op, Part};
use super::{Error, Fixed, Seat, Value, Values};
use crate::kernel::{Kernels, SecretWords};

/// Hands `evaluation` all that it needs of `inputs`. Returns the ids of the sharings among them.
pub fn admit(
    nodes: &[Node],
    mut inputs: Values,
    (seat, kernels): (Seat, &Kernels),
    evaluation: &mut Evaluation<'_>,
) -> Result<Vec<u8>, Error> {
    let own = nodes.iter().enumerate().filter_map(|(index, node)| match &node.op {
        Op::Input { name, part }
            if evaluation.needs(index) && node.owner.is_none_or(|owner| owner == seat.index()) =>
        {
            Some((index, name, *part))
        }
        _ => None,
    });
    let mut own = Vec::from_iter(own);
    // The words come last, since they are moved out.
    own.sort_by_key(|(.., part)| matches!(part, Part::Words { .. } | Part::Mantissas { .. }));
    for &(index, name, part) in &own {
        if let (Part::Mantissas { bound }, Some(Value::Plain(tensor)), Some(_)) =
            (part, inputs.get(name), nodes[index].owner)
        {
            let floating = Fixed::floating_in(tensor, bound.ilog2() as u8)
                .map_err(|error| error.in_tensor(name))?;
            inputs.insert(name.clone(), floating.into());
        }
    }
    let mut sharings = Vec::new();
    for (index, name, part) in own {
        let words = take(&mut inputs, name, part, &nodes[index], (seat, kernels), &mut sharings);
        evaluation.set(index, words.map_err(|error| error.in_tensor(name))?);
    }
    Ok(sharings)
}

fn take(
    inputs: &mut Values,
    name: &str,
    part: Part,
    node: &Node,
    (seat, kernels): (Seat, &Kernels),
    sharings: &mut Vec<u8>,
) -> Result<SecretWords, Error> {
    let value = inputs.get(name).ok_or(Error::Missing)?;
    let encoded = match (value, node.owner) {
        (Value::Share(_), Some(_)) => return Err(Error::IsShare),
        (Value::Share(share), None) if share.seat != seat => {
            return Err(Error::WrongSeat(share.seat, seat));
        }
        (Value::Share(share), None) => Some(&share.of),
        (_, None) => return Err(Error::NotShare),
        (Value::Fixed(fixed), _) => Some(fixed),
        (Value::Plain(_), _) => None,
    };
    let hidden = |place| encoded.and_then(|fixed| fixed.hidden.get(place).copied()).unwrap_or(0);
    match part {
        Part::Verdict => return Ok(SecretWords::copy_of(&[hidden(0)])),
        Part::Exponent => {
            let is_added_here = node.owner.is_some() || seat.is_first();
            let frac_bits = encoded.filter(|_| is_added_here).map_or(0, Fixed::frac_bits);
            return Ok(SecretWords::copy_of(&[hidden(1).wrapping_sub(frac_bits.into())]));
        }
        _ => ensure_shape!(
            value.shape() == node.shape,
            "its shape is {:?}, and not {:?}",
            value.shape(),
            node.shape
        ),
    }
    if let Part::Rounded { frac_bits } = part {
        let (mut rests, scale) =
            (SecretWords::zeros(node.values()), libm::ldexp(1.0, frac_bits.into()));
        let tensor = match value {
            Value::Plain(tensor) => tensor,
            _ => &value.to_tensor()?,
        };
        rests
            .iter_mut()
            .zip(tensor.values())
            .for_each(|(rest, x)| *rest = rounded_off(x * scale) as u64);
        return Ok(rests);
    }
    let fixed = match (inputs.remove(name).ok_or(Error::Missing)?, part) {
        (Value::Share(share), _) => {
            sharings.extend(share.sharing);
            share.of
        }
        (Value::Fixed(fixed), Part::Mantissas { .. }) => fixed,
        (Value::Fixed(fixed), _) if !fixed.is_floating() => fixed,
        (value, Part::Words { frac_bits, clip }) => {
            Fixed::encode(&value.to_tensor()?, frac_bits, clip.get().into(), kernels)?
        }

        _ => unreachable!("the other parts are done"),
    };
    let allowed = match part {
        Part::Words { frac_bits, clip } => {
            fixed.check_precision(frac_bits).map(|()| units_of(clip, frac_bits))?
        }
        Part::Mantissas { bound } => bound,
        _ => unreachable!("the other parts are done"),
    };
    match u128::from(fixed.bound) <= allowed {
        true => Ok(fixed.words),
        false => {
            Err(Error::LooseBound { found: fixed.bound(), allowed: real(allowed, fixed.frac_bits) })
        }
    }
}
