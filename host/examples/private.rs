//! The real protocol under noise, for `benchmarks/privacy.py`, which does the learning.
//!
//! For each round it writes the numbers of some devices whose turn it is (u32), reads their gradients (f32), and
//! writes the mean that the collector gets (f32).

use std::io::{Read, Write};

use clap::Parser;
use hushsum::kernel::Kernels;
use hushsum::round::budget::{Fleet, Turn};
use hushsum::round::{Digest, Layout, Plan, Privacy, Simulation, Update};
use hushsum::tensor::{DType, Tensor, Tensors};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

#[derive(Parser)]
struct Args {
    values: usize,
    devices: u32,
    per_round: u32,
    rounds: u32,
    bound: f64,
    /// Of who takes part. The noise has none.
    seed: u64,
    #[arg(long)]
    epsilon: Option<f64>,
    #[arg(long)]
    turns: bool,
}

fn main() -> anyhow::Result<()> {
    let Args { values, devices, per_round, rounds, bound, seed, epsilon, turns } = Args::parse();
    let tensors = |bytes| {
        anyhow::Ok(Tensors::from([("w".into(), Tensor::from_bytes(DType::F32, &[values], bytes)?)]))
    };
    let plan = Plan {
        norm_bound: Some(bound),
        unchecked: true,
        max_rounds: Some(rounds),
        privacy: epsilon.map(|epsilon| Privacy { epsilon, delta: 1e-5 }),
        fleet: turns.then_some(Fleet { devices, per_round, questions: 2 }),
        ..Plan::new(per_round, per_round)
    };
    let mut fleet =
        Simulation::new(Layout::of(&tensors(vec![0; 4 * values])?)?, &plan, 2, Kernels::default())?;
    let all = (0..devices).map(|_| fleet.enroll()).collect::<Result<Vec<_>, _>>()?;
    let (mut order, rng) = (Vec::from_iter(0..devices), &mut ChaCha8Rng::seed_from_u64(seed));
    let (mut input, mut output, model) =
        (std::io::stdin(), std::io::stdout(), Digest::of(b"the model"));
    for _ in 0..rounds {
        let round = fleet.open(model, 0)?;
        order.shuffle(rng);
        let has_turn = |&device: &u32| {
            fleet.turn(&all[device as usize].id(), &round).is_ok_and(|turn| turn == Turn::Now)
        };
        let chosen =
            Vec::from_iter(order.iter().copied().filter(has_turn).take(per_round as usize));
        anyhow::ensure!(chosen.len() == per_round as usize, "too few devices have their turn");
        output.write_all(&Vec::from_iter(chosen.iter().flat_map(|device| device.to_le_bytes())))?;
        output.flush()?;
        for device in chosen {
            let mut bytes = vec![0; 4 * values];
            input.read_exact(&mut bytes)?;
            fleet.send(&all[device as usize], &round, &Update::new(model, &tensors(bytes)?))?;
        }
        output.write_all(fleet.close(&round)?.mean()?["w"].bytes())?;
        output.flush()?;
    }
    Ok(())
}
