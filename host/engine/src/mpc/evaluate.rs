//! A party's way through a program. Every operation starts in the first round that it can, and
//! all that are under way open their values together.

use std::collections::HashMap;
use std::rc::Rc;

use hushsum_core::mask::Seed;
use hushsum_core::mpc::Tape;
use hushsum_core::wire::Digest;

use super::algebra::checking::Rounded;
use super::algebra::wide::{self, Halves};
use super::algebra::{Multiplier, checking};
use super::cost::{Cost, Meter};
use super::dealer::Orders;
use super::exchange::{Opening, Route, exchange};
use super::program::node::{Audience, Local, Node, Noise, Op};
use super::protocol::{Randomness, Step, Supply};
use super::{Error, Fixed, Host, Seat, Share, Value, Values};
use crate::kernel::{SecretWords, Wide};
use crate::tensor::DType;

/// A party's randomness for one run.
pub struct Tapes {
    pub name: Digest,
    pub dealt: Tape,
    /// One in common with each other party.
    pub pads: Vec<(Host, Tape)>,
}

impl Tapes {
    /// Randomness that all parties know, but only once the inputs are fixed.
    fn common(&self, node: usize, pair: usize) -> Seed {
        let place = [node, pair].map(|number| (number as u64).to_le_bytes());
        Seed::from_bytes(Digest::of(&[&self.name.0, place.as_flattened()].concat()).0)
    }

    fn jitter(
        &self,
        words: &mut [u64],
        rounded: Rounded<'_>,
        Noise { node, twin }: Noise,
        multiplier: Multiplier<'_>,
    ) {
        let (sign, seed) = (1 - 2 * (twin % 2) as i64, self.common(node, 1 + twin / 2));
        checking::jitter(words, rounded, sign, &seed, multiplier.kernels);
    }
}

/// The shares that a program leaves with a party for the next one, which was [split](super::Program::split) from it.
pub type Saved = HashMap<usize, Rc<SecretWords>>;

pub struct Evaluation<'a> {
    nodes: &'a [Node],
    frac_bits: u8,
    supply: Supply<'a>,
    /// The nodes that lead to an output, in the order in which they start.
    schedule: Vec<usize>,
    /// For each node, how many operations still need it. After the last, its memory is theirs.
    uses: Vec<usize>,
    shares: Vec<Option<Rc<SecretWords>>>,
    outputs: Values,
    saved: &'a mut Saved,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        nodes: &'a [Node],
        frac_bits: u8,
        seat: Seat,
        multiplier: Multiplier<'a>,
        saved: &'a mut Saved,
    ) -> Self {
        let (mut uses, mut schedule) = (vec![0; nodes.len()], Vec::new());
        for (index, node) in nodes.iter().enumerate().rev() {
            if uses[index] > 0 || node.is_result() {
                node.operands.iter().for_each(|&operand| uses[operand] += 1);
                schedule.push(index);
            }
        }
        schedule.sort_unstable_by_key(|&index| (nodes[index].start, index));
        let (supply, shares) = (Supply::new(seat, multiplier), vec![None; nodes.len()]);
        Self { nodes, frac_bits, supply, schedule, uses, shares, outputs: Values::new(), saved }
    }

    pub fn needs(&self, node: usize) -> bool {
        self.uses[node] > 0
    }

    pub fn set(&mut self, node: usize, share: SecretWords) {
        self.shares[node] = Some(Rc::new(share));
    }

    pub fn orders(&self) -> Orders {
        let nodes = self.schedule.iter().map(|&index| &self.nodes[index]);
        let order = |node: &Node| match &node.op {
            Op::Joint(order) => Some((node.start, order.clone())),
            _ => None,
        };
        nodes.filter_map(order).collect()
    }

    /// Returns the outputs, and the number of rounds.
    pub fn run(
        mut self,
        mut tapes: Tapes,
        observer: &mut dyn FnMut(usize, Cost),
    ) -> Result<(Values, u64), Error> {
        let (nodes, parties) = (self.nodes, self.supply.seat.parties() as u64);
        let mut meter =
            Meter::new(self.schedule.iter().map(|&index| nodes[index].section), observer);
        let mut schedule = std::mem::take(&mut self.schedule).into_iter().peekable();
        let (mut under_way, mut round) = (Vec::new(), 0);
        loop {
            while let Some(index) = schedule.next_if(|&index| nodes[index].start == round) {
                let step = self.start(index, &mut tapes)?;
                meter.step(nodes[index].section, 0, step.is_none());
                under_way.extend(step.map(|step| (index, step)));
            }
            if under_way.is_empty() {
                return Ok((self.outputs, round.into()));
            }
            let (mut all, mut opened) = (Vec::new(), Vec::new());
            for (index, step) in &mut under_way {
                let Step::Open(openings, _) = step else { continue };
                for opening in openings {
                    let copies =
                        (parties - 1) * if opening.route == Route::All { parties } else { 1 };
                    opened
                        .push((nodes[*index].section, copies * opening.words.bytes().len() as u64));
                    all.push(opening);
                }
            }
            exchange(self.supply.multiplier.network, &mut all)?;
            meter.round(round, &opened);
            round += 1;

            for (index, step) in std::mem::take(&mut under_way) {
                let Step::Open(opened, resume) = step else { continue };
                let step = resume(opened, &mut self.supply)?;
                let dealt = 8 * std::mem::take(&mut self.supply.dealt);
                meter.step(nodes[index].section, dealt, matches!(step, Step::Done(_)));
                match step {
                    Step::Done(words) => self.finish(index, words),
                    step => under_way.push((index, step)),
                }
            }
        }
    }

    /// Does a local operation whole, and takes a joint one to its first opening.
    fn start(&mut self, index: usize, tapes: &mut Tapes) -> Result<Option<Step<'a>>, Error> {
        let (nodes, multiplier) = (self.nodes, self.supply.multiplier);
        let Node { op, operands, shape, is_wide, .. } = &nodes[index];
        multiplier.network.check()?;
        let mut shares: Vec<_> = operands.iter().map(|&operand| self.take(operand)).collect();
        match op {
            Op::Input { .. } | Op::Public(_) | Op::Numbers(_) => {}
            Op::Save(number) => _ = self.saved.insert(*number, shares.remove(0)),
            Op::Saved(number) => {
                self.shares[index] = Some(self.saved.get(number).ok_or(Error::Missing)?.clone())
            }
            Op::Local(local) => {
                let result = self.apply(local, index, shares, tapes);
                self.set(index, result);
            }
            Op::Linear(linear) => {
                let shapes = operands.iter().map(|&operand| nodes[operand].shape.as_slice());
                self.shares[index] =
                    Some(linear.apply(shapes.zip(shares).collect(), shape, *is_wide));
            }
            Op::Scale { product, factor, factor_first, rounded, noise, in_pieces } => {
                if let Some(bits) = *in_pieces {
                    self.set(
                        index,
                        product.in_pieces(
                            multiplier,
                            &shares[0],
                            (factor.words(), *factor_first),
                            bits,
                        )?,
                    );
                    return Ok(None);
                }
                let moved = rounded.as_ref().zip(*noise).map(|(rests, noise)| {
                    let mut moved = factor.words().clone();
                    tapes.jitter(&mut moved, Rounded::Off(rests.words()), noise, multiplier);
                    moved
                });
                let (factor, side) =
                    (moved.as_ref().unwrap_or(factor.words()), usize::from(*factor_first));
                let mut result = SecretWords::zeros(nodes[index].values() << u8::from(*is_wide));
                if *is_wide {
                    let mut share = Rc::unwrap_or_clone(shares.remove(0));
                    let both = [Halves::of(&mut share), Halves::of_words(factor)];
                    product.add_wide(multiplier, &both[side], &both[1 - side], &mut result)?;
                } else {
                    let both = [&*shares[0], factor];
                    product.add(multiplier, both[side], both[1 - side], &mut result)?;
                }
                self.set(index, result);
            }
            Op::Joint(order) => {
                let draws = vec![tapes.dealt.draw()?];
                let randomness = Randomness { kernels: multiplier.kernels, draws };
                let operands = || Rc::unwrap_or_clone(shares.remove(0));
                return Ok(Some(order.start(operands, randomness, &self.supply)));
            }
            Op::Output { name, audience, .. } => {
                let words = self.refresh(joined(shares), tapes)?;
                let route = match *audience {
                    Audience::All => Route::All,
                    Audience::Party(party) => Route::To(Host::Party(party as u8)),
                    Audience::Nobody => {
                        let digest = Digest::of(&[&tapes.name.0, name.as_bytes()].concat());
                        let sharing = std::array::from_fn(|i| digest.0[i]);
                        let (seat, of) = (self.supply.seat, self.fixed(index, words));
                        self.outputs.insert(name.clone(), Share { sharing, seat, of }.into());
                        return Ok(None);
                    }
                };
                let opening = Opening { route, ..Opening::sum(words) };
                return Ok(Some(Step::open([opening], |[words], _| Ok(Step::Done(words)))));
            }
        }
        Ok(None)
    }

    fn apply(
        &self,
        local: &Local,
        index: usize,
        mut shares: Vec<Rc<SecretWords>>,
        tapes: &Tapes,
    ) -> SecretWords {
        let (Supply { seat, multiplier, .. }, node) = (&self.supply, &self.nodes[index]);
        // In a wide share of a word, only the low word means anything.
        let wide = || match self.nodes[node.operands[0]].is_wide {
            true => shares[0].clone(),
            false => Rc::new(wide::extend(&shares[0])),
        };
        match *local {
            Local::Extend => wide::extend(&shares[0]),
            Local::Shift(bits) | Local::Narrow(bits) => wide::shift(&wide(), bits, seat.is_last()),
            Local::Project { block, rows, signed } => {
                let sums = checking::project(
                    Wide::all(&wide()),
                    [block, rows],
                    signed,
                    &tapes.common(index, 0),
                    multiplier.kernels,
                );
                if node.is_wide { sums } else { wide::shift(&sums, 0, false) }
            }
            Local::Toss(chance) => {
                let mut words = SecretWords::zeros(node.values());
                multiplier.kernels.add_masks_from(&[tapes.common(index, 0)], 0, &mut words);
                words.iter_mut().for_each(|word| *word = u64::from(*word >> 32 < chance));
                words
            }
            Local::Keep => {
                let mut words = Rc::unwrap_or_clone(shares.remove(0));
                words
                    .iter_mut()
                    .zip(shares[0].iter())
                    .for_each(|(word, toss)| *word &= toss.wrapping_neg());
                words
            }
            Local::Jitter { noise, by_flag } => {
                let mut words = Rc::unwrap_or_clone(shares.remove(0));
                let rounded =
                    if by_flag { Rounded::If(shares[0][0]) } else { Rounded::Off(&shares[0]) };
                tapes.jitter(&mut words, rounded, noise, *multiplier);
                words
            }
        }
    }

    fn finish(&mut self, index: usize, words: SecretWords) {
        let me = Audience::Party(self.supply.seat.index());
        match &self.nodes[index].op {
            Op::Output { name, audience, .. } if [Audience::All, me].contains(audience) => {
                self.outputs.insert(name.clone(), Value::Fixed(self.fixed(index, words)));
            }
            Op::Output { .. } => {}
            _ => self.set(index, words),
        }
    }

    /// A tensor that one party knows whole is that party's share, with zeros for the others, so
    /// it costs no message. That is safe since no share leaves a party unmasked.
    fn take(&mut self, index: usize) -> Rc<SecretWords> {
        let Node { op, shape, .. } = &self.nodes[index];
        let share = self.shares[index].take().unwrap_or_else(|| match op {
            Op::Public(words) if self.supply.seat.is_first() => Rc::new(words.words().clone()),
            Op::Public(_) | Op::Input { .. } => Rc::new(SecretWords::zeros(shape.iter().product())),
            _ => unreachable!("a node starts after its operands have ended"),
        });
        self.uses[index] -= 1;
        self.shares[index] = self.needs(index).then(|| share.clone());
        share
    }

    /// Adds a fresh share of zero, so that an output's shares tell nothing but their sum.
    fn refresh(&self, mut words: SecretWords, tapes: &mut Tapes) -> Result<SecretWords, Error> {
        let Multiplier { kernels, network } = self.supply.multiplier;
        for (peer, tape) in &mut tapes.pads {
            let mut pad = Randomness { kernels, draws: vec![tape.draw()?] }.stream(0);
            match *peer > network.me() {
                true => pad.add_to(&mut words),
                false => pad.subtract_from(&mut words),
            }
        }
        Ok(words)
    }

    fn fixed(&self, index: usize, mut words: SecretWords) -> Fixed {
        let node = &self.nodes[index];
        let hidden = SecretWords::copy_of(&words[node.values()..]);
        if !hidden.is_empty() {
            words = SecretWords::copy_of(&words[..node.values()]);
        }
        let (shape, bound) = (node.shape.clone(), node.bound as u64);
        Fixed { dtype: DType::F64, shape, frac_bits: self.frac_bits, bound, words, hidden }
    }
}

fn joined(mut parts: Vec<Rc<SecretWords>>) -> SecretWords {
    if parts.len() == 1 {
        return Rc::unwrap_or_clone(parts.remove(0));
    }
    let mut words = SecretWords::zeros(parts.iter().map(|part| part.len()).sum());
    words
        .iter_mut()
        .zip(parts.iter().flat_map(|part| part.iter()))
        .for_each(|(to, word)| *to = *word);
    words
}
