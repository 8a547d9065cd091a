//! One party's shares of a model's weights, and of its optimizer's state.

use std::collections::BTreeMap;

use hushsum_core::wire::Digest;

use super::Optimizer;
use crate::kernel::SecretWords;
use crate::mpc::error::ensure_shape;
use crate::mpc::{Error, Party, Program, Share, Shared, Trust, Value, Values, Window};

/// An optimizer works on so many values in one run, which bounds its memory.
const PART: usize = 1 << 17;

/// One party's shares of the weights that a [training](Program::training) works on. All parties make the same calls.
///
/// ```
/// # use hushsum_engine as hushsum;
/// use hushsum::mpc::{self, Optimizer, Program, Weights};
/// use hushsum::{kernel::Kernels, tensor::Tensor};
///
/// let (start, pass, end) = (Program::training(2)?, Program::training(2)?, Program::training(2)?);
/// start.public(&Tensor::new(&[2], &[0.0, 0.0])?)?.keep("w")?;
/// let (w, target) = (pass.shared("w", &[2])?, pass.private("target", 1, &[2])?);
/// (w - target)?.square()?.gradients(&[w])?[0].keep("w")?;
/// end.shared("w", &[2])?.reveal("w")?;
///
/// let outputs = mpc::in_memory(2, &Kernels::default(), |party| {
///     let mut weights = Weights::new(party.run(&start, mpc::Values::new())?)?;
///     for _ in 0..20 {
///         let mut inputs = weights.shares();
///         inputs.insert("target".into(), Tensor::new(&[2], &[3.0, -1.0])?.into());
///         let gradients = party.run(&pass, inputs)?;
///         weights.step(party, &gradients, Optimizer::sgd(0.25, 0.0))?;
///     }
///     party.run(&end, weights.shares())
/// })?;
/// assert!((outputs[0]["w"].to_tensor()?.values().next().unwrap() - 3.0).abs() < 1e-4);
/// # Ok::<(), mpc::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights {
    pub(super) steps: u64,
    pub(super) tensors: BTreeMap<String, Weight>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Weight {
    pub share: Share,
    /// The optimizer's, after so many steps.
    pub moments: Vec<Share>,
    pub steps: u64,
}

impl Weights {
    /// From shares that a training has [kept](Shared::keep).
    pub fn new(shares: Values) -> Result<Self, Error> {
        let weight = |(name, value): (&String, _)| {
            Ok((
                name.clone(),
                Weight { share: kept(name, value)?.clone(), moments: Vec::new(), steps: 0 },
            ))
        };
        Ok(Self { steps: 0, tensors: shares.iter().map(weight).collect::<Result<_, Error>>()? })
    }

    /// How many steps they have taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The shares by name, as inputs of a run.
    pub fn shares(&self) -> Values {
        self.iter().map(|(name, share)| (name.into(), share.clone().into())).collect()
    }

    /// Puts `shares` in the place of those with their names, as for the running statistics of a batch norm.
    pub fn replace(&mut self, shares: &Values) -> Result<(), Error> {
        let shares = shares.iter().map(|(name, value)| Ok((name, self.fitting(name, value)?.1)));
        for (name, share) in shares.collect::<Result<Vec<_>, Error>>()? {
            self.tensors.get_mut(name).into_iter().for_each(|weight| weight.share = share.clone());
        }
        Ok(())
    }

    /// Moves each weight that has a share in `gradients`. After an error, none has moved. A weight that had another
    /// kind of optimizer before starts with this one afresh.
    pub fn step(
        &mut self,
        party: &mut Party<'_>,
        gradients: &Values,
        optimizer: Optimizer,
    ) -> Result<(), Error> {
        self.step_groups(party, &[(optimizer, gradients.iter().collect())], &[])
    }

    /// The same with an optimizer for each group of gradients. The weights named in `afresh` forget their moments.
    pub(crate) fn step_groups(
        &mut self,
        party: &mut Party<'_>,
        groups: &[(Optimizer, Vec<(&String, &Value)>)],
        afresh: &[String],
    ) -> Result<(), Error> {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for (group, (optimizer, gradients)) in groups.iter().enumerate() {
            for &(name, gradient) in gradients {
                let (weight, gradient) = self.fitting(name, gradient)?;
                let goes_on =
                    weight.moments.len() == optimizer.check()?.moments() && !afresh.contains(name);
                let steps = if goes_on { weight.steps } else { 0 };
                batches.entry((group, steps)).or_default().push((name, weight, gradient));
            }
        }
        let mut moved = Vec::new();
        for ((group, steps), batch) in batches {
            let (optimizer, mut rows) = (groups[group].0, Vec::new());
            for (_, weight, gradient) in &batch {
                rows.push(Vec::from_iter(
                    [&weight.share, gradient]
                        .into_iter()
                        .chain(weight.moments.iter().filter(|_| steps != 0)),
                ));
            }
            let results = for_each_value(party, &rows, "the optimizer's step", &|given| {
                let zeros = vec![(given[0] * 0.0)?; optimizer.moments()];
                optimizer.step(
                    given[0],
                    given[1],
                    if steps == 0 { &zeros } else { &given[2..] },
                    steps,
                )
            })?;
            for ((name, ..), mut shares) in batch.into_iter().zip(results) {
                moved.push((
                    name.clone(),
                    Weight { share: shares.remove(0), moments: shares, steps: steps + 1 },
                ));
            }
        }
        self.tensors.extend(moved);
        self.steps += 1;
        Ok(())
    }

    /// Adds to each of the `gradients` any `earlier` one of its name.
    pub(crate) fn accumulate(
        party: &mut Party<'_>,
        gradients: &mut Values,
        earlier: &Values,
    ) -> Result<(), Error> {
        let pairs =
            gradients.iter().filter_map(|(name, new)| Some((name, new, earlier.get(name)?)));
        let pairs = pairs
            .map(|(name, new, old)| Ok((name.clone(), vec![kept(name, new)?, kept(name, old)?])));
        let (names, rows): (Vec<_>, Vec<_>) = pairs.collect::<Result<_, Error>>()?;
        let sums = for_each_value(party, &rows, "a sum of gradients", &|given| {
            Ok(vec![(given[0] + given[1])?])
        })?;
        gradients.extend(names.into_iter().zip(sums.into_iter().flatten().map(Value::from)));
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Share> {
        self.tensors.get(name).map(|weight| &weight.share)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Share)> {
        self.tensors.iter().map(|(name, weight)| (&**name, &weight.share))
    }

    /// The same at every party, and another after each change.
    pub(super) fn digest(&self) -> Digest {
        digest(self.iter().map(|(_, share)| share))
    }

    /// The weight of this `name`, and `value` as a share that is like it.
    fn fitting<'v>(&self, name: &str, value: &'v Value) -> Result<(&Weight, &'v Share), Error> {
        let missing = || Error::Setting(format!("there is no weight {name:?}"));
        let (weight, share) = (self.tensors.get(name).ok_or_else(missing)?, kept(name, value)?);
        let (shape, own) = (share.shape(), weight.share.shape());
        ensure_shape!(shape == own, "the weight {name:?} has the shape {own:?}, and not {shape:?}");
        share
            .check_fits(weight.share.seat(), weight.share.frac_bits())
            .map_err(|error| error.in_tensor(name))?;
        Ok((weight, share))
    }
}

pub(super) fn kept<'v>(name: &str, value: &'v Value) -> Result<&'v Share, Error> {
    match value {
        Value::Share(share) if share.verdict().is_none() && Window::fits_training(share) => {
            Ok(share)
        }
        _ => Err(Error::Setting("it is no share that a training has kept".into()).in_tensor(name)),
    }
}

fn digest<'s>(shares: impl Iterator<Item = &'s Share>) -> Digest {
    Digest::of(&Vec::from_iter(shares.flat_map(Share::sharing)))
}

type Work<'w> = &'w dyn for<'p> Fn(&[Shared<'p>]) -> Result<Vec<Shared<'p>>, Error>;

/// Does `work` that takes each value by itself. Each of the `rows` has its operands, and gets its results. All rows
/// are joined and cut into equal parts, since tensors come in all sizes.
fn for_each_value(
    party: &mut Party<'_>,
    rows: &[Vec<&Share>],
    what: &str,
    work: Work<'_>,
) -> Result<Vec<Vec<Share>>, Error> {
    let Some(first) = rows.first() else { return Ok(Vec::new()) };
    let (seat, frac_bits) = (party.seat(), first[0].frac_bits());
    rows.iter().flatten().try_for_each(|share| share.check_fits(seat, frac_bits))?;
    let sharing = std::array::from_fn::<_, 16, _>({
        let digest = digest(rows.iter().flatten().copied());
        move |i| digest.0[i]
    });
    let len: usize = rows.iter().map(|row| row[0].expose().len()).sum();
    let mut operands = Vec::from_iter(
        (0..first.len()).map(|place| rows.iter().flat_map(move |row| row[place].expose())),
    );
    let mut results: Vec<(SecretWords, [u8; 16])> = Vec::new();
    let new_program =
        || Program::with(seat.parties(), Window::for_training_at(frac_bits), Trust::Precision);
    let precision = (frac_bits, new_program()?.widest());
    for start in (0..len.max(1)).step_by(PART) {
        let (program, part) = (new_program()?, PART.min(len - start));
        let (mut given, mut inputs) = (Vec::new(), Values::new());
        for (place, operand) in operands.iter_mut().enumerate() {
            let mut words = SecretWords::zeros(part);
            words.iter_mut().zip(operand).for_each(|(word, own)| *word = *own);
            given.push(program.shared(&place.to_string(), &[part])?);
            inputs.insert(
                place.to_string(),
                Share::from_words(sharing, seat, &[part], precision, &words)?.into(),
            );
        }
        work(&given)?
            .into_iter()
            .enumerate()
            .try_for_each(|(place, result)| result.keep(&place.to_string()))?;
        program.name_latest(what.into());
        for (place, (name, value)) in party.run(&program, inputs)?.iter().enumerate() {
            let share = kept(name, value)?;
            results.extend((start == 0).then(|| (SecretWords::zeros(len), share.sharing())));
            results[place].0[start..start + part].copy_from_slice(share.expose());
        }
    }
    let mut end = 0;
    let cut = |row: &Vec<&Share>| {
        let own = end..end + row[0].expose().len();
        end = own.end;
        let share = |(words, sharing): &(SecretWords, _)| {
            Share::from_words(*sharing, seat, row[0].shape(), precision, &words[own.clone()])
        };
        results.iter().map(share).collect()
    };
    rows.iter().map(cut).collect()
}
