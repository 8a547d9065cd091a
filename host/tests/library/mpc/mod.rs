//! Computing on shares, through the library.

mod cases;
mod checked;
mod curves;
mod firmware;
mod privacy;
mod random;
mod records;
mod refusals;
mod sessions;
mod training;
mod wiring;

use hushsum::kernel::Kernels;
use hushsum::mpc::{self, Error, Program, Shared, Value, Values};
use hushsum::tensor::Tensor;

const NO_INPUTS: [(&str, Value); 0] = [];

fn tensor(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

fn vector(values: &[f64]) -> Tensor {
    tensor(&[values.len()], values)
}

fn numbers(value: &Value) -> Vec<f64> {
    value.to_tensor().unwrap().values().collect()
}

/// Each party is handed all the inputs, and takes its own.
fn run(program: &Program, inputs: &[(&str, Tensor)]) -> Result<Vec<Values>, Error> {
    mpc::in_memory(program.parties(), &Kernels::default(), |party| {
        party.run(program, inputs.to_vec())
    })
}

/// What `compute` makes of secret `inputs` with the default bounds, and in how many round trips.
fn evaluate<const N: usize>(
    (parties, frac_bits): (usize, u8),
    inputs: [Tensor; N],
    compute: impl for<'p> FnOnce([Shared<'p>; N]) -> Result<Shared<'p>, Error>,
) -> Result<(Tensor, u64), Error> {
    let program = Program::new(parties, frac_bits)?;
    let inputs: Vec<_> = ["x", "y", "z"].into_iter().zip(inputs).collect();
    let shared = inputs.iter().enumerate().map(|(index, (name, tensor))| {
        program.input(name, (index + 1) % parties, tensor.shape(), mpc::Fixed::bound_for(tensor)?)
    });
    compute(shared.collect::<Result<Vec<_>, _>>()?.try_into().unwrap())?.reveal("result")?;
    let results = mpc::in_memory(parties, &Kernels::default(), |party| {
        let result = party.run(&program, inputs.clone())?["result"].to_tensor()?;
        Ok((result, party.traffic().round_trips))
    })?;
    assert!(results.iter().all(|result| *result == results[0]), "the parties agree");
    Ok(results[0].clone())
}

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, parts: &[&str]) {
    let message = outcome.err().expect("it must be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
