//! What a round of 10,000 values costs one device of twenty.

use hushsum::kernel::Kernels;
use hushsum::round::{Error, Layout, Model, Plan, Sgd, Simulation, Update};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::client::Outcome;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::air::{Air, Board, Traffic};
use super::chip::{Chip, in_memory};

const DEVICES: u32 = 20;

#[derive(Clone, Copy)]
pub struct Setting {
    pub bits: u8,
    pub model_bits: u8,
    pub packet_size: u16,
    pub burst: Option<u8>,
}

impl Setting {
    pub const COMPACT: Self = Self { bits: 8, model_bits: 4, packet_size: 180, burst: Some(8) };

    /// The mean of so many `rounds`, after the first. Any repeat adds to its round.
    pub fn traffic(self, air: Air, rounds: usize) -> anyhow::Result<Traffic> {
        let enroll = |leader: &mut _| Board::new(leader, air, self.packet_size, self.burst);
        self.measure(rounds, enroll, |board, leader, update| {
            let own = Vec::from_iter(update.values().flat_map(Tensor::values).map(|x| x as f32));
            board.take_part(leader, &own).map(|()| board.air.traffic)
        })
    }

    /// The same for the client of `core` on a clean link, with the least arena and room for a `burst` more.
    pub fn traffic_of_client(self, rounds: usize) -> anyhow::Result<Traffic> {
        let enroll = |leader: &mut _| {
            let more = usize::from(self.burst.unwrap_or(0)) * usize::from(self.packet_size);
            Ok(Chip::enroll(leader, self.packet_size).with_more_arena(more))
        };
        self.measure(rounds, enroll, |chip, leader, update| {
            let mut steps = Vec::from_iter(update.values().flat_map(Tensor::values)).into_iter();
            chip.step = Box::new(move |_| steps.next().unwrap() as f32);
            let outcome = chip.turn(&mut in_memory(leader));
            anyhow::ensure!(outcome == Some(Outcome::Reported), "{outcome:?}");
            Ok(chip.traffic)
        })
    }

    /// `take_part` returns all the traffic so far.
    fn measure<D>(
        self,
        rounds: usize,
        enroll: impl FnOnce(&mut Simulation) -> anyhow::Result<D>,
        take_part: impl Fn(&mut D, &mut Simulation, &Tensors) -> anyhow::Result<Traffic>,
    ) -> anyhow::Result<Traffic> {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let mut model = Model::new(network(0.3, rng)?);
        let mut plan = Plan { self_scaling: true, bits: self.bits, ..Plan::new(DEVICES, DEVICES) };
        plan.peaks.observe(&network(0.01, rng)?)?;
        let leader =
            &mut Simulation::new(Layout::of(model.tensors())?, &plan, 2, Kernels::default())?;
        let (mut device, mut first, mut all) =
            (enroll(leader)?, Traffic::default(), Traffic::default());
        let others = (1..DEVICES).map(|_| leader.enroll()).collect::<Result<Vec<_>, Error>>()?;
        let mut earlier = Vec::new();
        for number in 0..=rounds {
            let published = leader.task().publish(model.tensors(), self.model_bits, &earlier)?;
            earlier = published.bytes().into();
            let updates =
                (0..DEVICES).map(|_| network(0.01, rng)).collect::<Result<Vec<_>, _>>()?;

            let sum = loop {
                let round = leader.publish(published.clone(), &[])?;
                all = take_part(&mut device, leader, &updates[0])?;
                for (device, update) in others.iter().zip(&updates[1..]) {
                    leader.send(device, &round, &Update::new(round.model(), update))?;
                }
                match leader.close(&round) {
                    Err(Error::Misfit(_)) => continue,
                    sum => break sum?,
                }
            };
            model.apply(&sum, &mut Sgd::new(1.0, 0.0))?;
            if number == 0 {
                first = all;
            }
        }
        Ok(Traffic {
            up: (all.up - first.up) / rounds,
            down: (all.down - first.down) / rounds,
            round_trips: (all.round_trips - first.round_trips).div_ceil(rounds),
            longest_packet: all.longest_packet,
        })
    }
}

fn network(peak: f32, rng: &mut ChaCha8Rng) -> anyhow::Result<Tensors> {
    let shapes = [
        ("1.bias", &[90][..]),
        ("1.weight", &[90, 100]),
        ("2.bias", &[10]),
        ("2.weight", &[10, 90]),
    ];
    let tensor = |(name, shape): (&str, &[usize])| {
        let values =
            Vec::from_iter((0..shape.iter().product()).map(|_| rng.random_range(-peak..peak)));
        Ok((name.into(), Tensor::new(shape, &values)?))
    };
    shapes.into_iter().map(tensor).collect()
}
