//! Firmware on the client of `core`, with a link on a clock of its own.

use std::collections::{BTreeMap, VecDeque};

use hushsum::round::{Schedule, SecretKey, Simulation, Task};
use hushsum_core::Error;
use hushsum_core::client::{Client, Config, Event, Outcome, Room, Spec, Turn};
use hushsum_core::keys::Credentials;
use hushsum_core::link::radio;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub up: usize,
    pub down: usize,
    pub round_trips: usize,
    pub longest_packet: usize,
}

/// Answers a packet with any number of packets, joined.
pub type Leader<'a> = &'a mut dyn FnMut(&[u8]) -> Vec<u8>;

/// What firmware does in place of the usual, where it returns `Some`.
pub type Quirk<'a> =
    &'a mut dyn for<'t> FnMut(Event<'t>, &mut Turn<'t>, &mut Arrays) -> Option<Result<(), Error>>;

pub fn in_memory(simulation: &mut Simulation) -> impl FnMut(&[u8]) -> Vec<u8> {
    |packet| simulation.receive(packet, Schedule::default()).ok().flatten().unwrap_or_default()
}

pub fn config(task: &Task, packet_size: u16) -> Config<'static> {
    let task = Box::leak(Box::new(task.clone()));
    let spec = Spec {
        layout: task.layout().core(),
        names: task.layout().names().leak(),
        task: task.bytes(),
    };
    Config::new(spec, packet_size)
}

/// Each tensor of f32 by its name, as the model has it and trained.
#[derive(Clone, Default)]
pub struct Arrays {
    pub model: BTreeMap<String, Vec<f32>>,
    pub trained: BTreeMap<String, Vec<f32>>,
}

pub struct Chip {
    pub keys: Credentials,
    pub config: Config<'static>,
    client: Client<'static>,
    arena: Vec<u8>,
    pub arrays: Arrays,
    /// What training adds to each value, by its place in its tensor.
    pub step: Box<dyn FnMut(usize) -> f32>,
    pub weight: u32,
    pub trainings: u32,
    /// The chance that a packet is lost.
    pub loss: f64,
    /// The power fails before so many more events.
    pub power: u32,
    pub traffic: Traffic,
    now: u32,
    rng: ChaCha8Rng,
}

impl Chip {
    pub fn enroll(simulation: &mut Simulation, packet_size: u16) -> Self {
        let key = SecretKey::random(&mut rand::rng());
        simulation.enroll_key(&key.public()).unwrap();
        let task = simulation.task();
        Self::new(
            task,
            key.credentials(task.fields().aggregators).unwrap(),
            config(task, packet_size),
        )
    }

    /// It has the least arena.
    pub fn new(task: &Task, keys: Credentials, config: Config<'static>) -> Self {
        let arena = vec![0; config.spec.arena_len().unwrap() + 2 * usize::from(config.packet_size)];
        let model = task
            .layout()
            .entries()
            .iter()
            .map(|entry| (entry.name.clone(), vec![0.0; entry.values()]));
        let model = BTreeMap::from_iter(model);
        Self {
            client: Client::new(&keys, &config, arena.len()).unwrap(),
            keys,
            config,
            arena,
            arrays: Arrays { trained: model.clone(), model },
            step: Box::new(|at| (at % 7) as f32 / 64.0),
            weight: 1,
            trainings: 0,
            loss: 0.0,
            power: u32::MAX,
            traffic: Traffic::default(),
            // So that the clock wraps.
            now: u32::MAX - 500,
            rng: ChaCha8Rng::seed_from_u64(1),
        }
    }

    pub fn with_more_arena(mut self, more: usize) -> Self {
        self.arena.extend(vec![0; more]);
        self
    }

    /// Loses all that is not in its keys and its config.
    pub fn reboot(&mut self) {
        self.client = Client::new(&self.keys, &self.config, self.arena.len()).unwrap();
        self.arrays
            .model
            .values_mut()
            .chain(self.arrays.trained.values_mut())
            .for_each(|array| array.fill(9.0));
        self.now = 0;
    }

    /// `None` if the power fails.
    pub fn turn(&mut self, leader: Leader<'_>) -> Option<Outcome> {
        self.turn_with(leader, &mut |_, _, _| None)
    }

    pub fn turn_with(&mut self, leader: Leader<'_>, quirk: Quirk<'_>) -> Option<Outcome> {
        let (mut room, mut packet) =
            (Room::new(&mut self.arena), vec![0; self.config.packet_size.into()]);
        let (mut turn, mut inbox, mut has_sent) =
            (self.client.turn(&mut room, self.now), VecDeque::new(), false);
        loop {
            self.power = self.power.checked_sub(1)?;
            let event = turn.next(self.now, &mut packet);
            if quirk(event, &mut turn, &mut self.arrays).is_some() {
                continue;
            }
            let Arrays { model, trained } = &mut self.arrays;
            // Tensors are offered against the layout's order.
            _ = match event {
                Event::Send(len) => {
                    (self.traffic.up, has_sent) = (self.traffic.up + len, true);
                    let answer = if self.rng.random_bool(self.loss) {
                        Vec::new()
                    } else {
                        leader(&packet[..len])
                    };
                    self.traffic.down += answer.len();
                    let answers = radio::packets(&packet[..len], &answer);
                    inbox.extend(
                        answers.filter(|_| !self.rng.random_bool(self.loss)).map(Vec::from),
                    );
                    Ok(())
                }
                Event::Wait(millis) => {
                    self.traffic.round_trips += usize::from(std::mem::take(&mut has_sent));
                    let answer: Option<Vec<u8>> = inbox.pop_front();
                    self.now = self.now.wrapping_add(if answer.is_some() { 20 } else { millis });
                    assert!(answer.as_ref().is_none_or(|answer| answer.len() <= packet.len()));
                    answer.map_or(Ok(()), |answer| turn.receive(&answer, self.now))
                }
                Event::Model(_) => {
                    model.iter_mut().rev().try_for_each(|(name, array)| turn.store(name, array))
                }
                Event::Train(_) => {
                    (*trained, self.trainings) = (model.clone(), self.trainings + 1);
                    let values =
                        trained.values_mut().flat_map(|array| array.iter_mut().enumerate());
                    values.for_each(|(at, value)| *value += (self.step)(at));
                    turn.answer(self.weight, &[("unasked", 1.0), ("loss", 0.5)])
                }
                Event::Values(_) => trained
                    .iter()
                    .rev()
                    .try_for_each(|(name, array)| turn.give(name, array, Some(&model[name]))),
                Event::Sleep { millis, outcome } => {
                    self.now = self.now.wrapping_add(millis);
                    return Some(outcome);
                }
                _ => Ok(()),
            };
        }
    }
}
