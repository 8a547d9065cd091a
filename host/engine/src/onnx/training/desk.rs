//! What a party holds during a training, and how each request changes that.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use hushsum_core::wire::Digest;

use super::Server;
use super::graphs::Graphs;
use super::pass::{NEXT, Pass, UNSCALE, gradient_of};
use super::request::{Action, MAX_PENDING, Outline, Reply, Request, UNSCALING};
use crate::kernel::SecretWords;
use crate::mpc::{self, Party, Saved, Share, Value, Values, Weights};
use crate::onnx::Model;
use crate::onnx::error::{Error, Result, invalid, require};
use crate::onnx::remote::Message;
use crate::onnx::remote::lobby::{self, Desk, Id, Outbox};

/// So many passes are kept ready: for training and for evaluation, each with a last batch that is smaller.
const READY_PASSES: usize = 4;

const LOST: &str = "since then the weights have taken a step, another client has trained, or the parties have been restarted";

type Outcome<T> = std::result::Result<T, mpc::Error>;

/// A request as it has reached this party.
pub struct Call {
    pub request: Request,
    pub digest: Digest,
    pub share: SecretWords,
    pub may_see: bool,
}

pub struct Training<'s> {
    server: &'s Server,
    weights: Option<Weights>,
    graphs: Graphs,
    /// The one used last comes first.
    passes: VecDeque<(Digest, Rc<Pass>)>,
    turn: Turn,
}

/// The passes and the gradients of the client that trains at present. They are only in memory.
#[derive(Default)]
struct Turn {
    trainer: Id,
    pending: BTreeMap<Id, Pending>,
    gradients: Values,
}

struct Pending {
    pass: Rc<Pass>,
    saved: Saved,
    /// The gradients of the weights, from its last backward pass.
    found: Values,
}

impl<'s> Training<'s> {
    pub fn resume(server: &'s Server, party: &Party<'_>) -> Outcome<Self> {
        let resumed = server.checkpoints.as_ref().map(|checkpoints| checkpoints.resume(party));
        let (weights, graphs) = resumed.transpose()?.flatten().unzip();
        let frac_bits =
            mpc::Program::training_within(server.settings.parties, server.settings.bound)?
                .frac_bits();
        if weights.iter().flat_map(Weights::iter).any(|(_, share)| share.frac_bits() != frac_bits) {
            let cause = "the checkpoint is for another bound; reveal its weights under that one, and start anew from those";
            return Err(mpc::Error::Setting(cause.into()));
        }
        Ok(Self {
            server,
            weights,
            graphs: Graphs::from_note(&graphs.unwrap_or_default()),
            passes: VecDeque::new(),
            turn: Turn::default(),
        })
    }

    pub fn steps(&self) -> Option<u64> {
        self.weights.as_ref().map(Weights::steps)
    }

    fn ready_pass(
        &mut self,
        graph: &[u8],
        inputs: &Outline,
        wanted: &[String],
        may_see: bool,
    ) -> Result<()> {
        let (graph_digest, weights) =
            (Digest::of(graph), self.weights.as_ref().expect("it has started"));
        // Another graph could put the weights out as they are.
        require!(
            may_see || self.graphs.allows(graph_digest),
            "this graph is none of those that the training began with, and only a client under `reveal` may bring another"
        );
        let key = Digest::of(&mpc::encode(&(graph_digest, inputs, wanted)));
        let pass = match self
            .passes
            .iter()
            .position(|(own, _)| *own == key)
            .and_then(|at| self.passes.remove(at))
        {
            Some((_, pass)) => pass,
            None => Rc::new(Pass::new(
                &Model::from_bytes(graph.into())?,
                inputs,
                weights,
                wanted,
                self.server.settings,
            )?),
        };
        lobby::check_size(
            pass.forward.largest().max(pass.backward.largest()),
            self.server.max_values,
        )?;
        self.passes.push_front((key, pass));
        self.passes.truncate(READY_PASSES);
        Ok(())
    }

    fn save(&self, party: &Party<'_>) -> Outcome<()> {
        let both = self.server.checkpoints.as_ref().zip(self.weights.as_ref());
        both.map_or(Ok(()), |(checkpoints, weights)| {
            checkpoints.save(party, weights, &self.graphs.note())
        })
    }

    /// Returns the shares for the client.
    fn act(
        &mut self,
        party: &mut Party<'_>,
        Request { id, trainer, action, .. }: Request,
        mut given: Values,
        may_see: bool,
    ) -> Outcome<Values> {
        let (Some(weights), turn) = (&mut self.weights, &mut self.turn) else {
            let Action::Start { graphs } = action else { unreachable!("it is prepared") };
            self.graphs = Graphs::new(&graphs, may_see);
            self.weights = Some(Weights::new(given)?);
            return self.save(party).map(|()| Values::new());
        };
        match action {
            Action::Start { graphs } => {
                if may_see && self.graphs.vouch_for(&graphs) {
                    self.save(party)?;
                }
                Ok(Values::new())
            }
            Action::Forward { wanted, pending, .. } => {
                if !wanted.is_empty() && turn.trainer != trainer {
                    *turn = Turn { trainer, ..Turn::default() };
                }
                turn.pending.retain(|pass, _| turn.trainer != trainer || pending.contains(pass));
                let (pass, mut saved) = (self.passes[0].1.clone(), Saved::new());
                given.extend(weights.shares());
                let mut outputs =
                    party.run_observed(&pass.forward, given, &mut saved, &mut |_, _| ())?;
                let next = outputs.extract_if(.., |name, _| name.starts_with(NEXT));
                let next =
                    Values::from_iter(next.map(|(name, share)| (name[NEXT.len()..].into(), share)));
                weights.replace(&next)?;
                if !wanted.is_empty() {
                    turn.pending.insert(id, Pending { pass, saved, found: Values::new() });
                } else if !next.is_empty() {
                    // No step will follow that saves them.
                    self.save(party)?;
                }
                Ok(outputs)
            }
            Action::Backward { pass } => {
                let Pending { pass, saved, found } =
                    turn.pending.get_mut(&pass).expect("it is prepared");
                found.clear();
                let mut gradients =
                    party.run_observed(&pass.backward, given, saved, &mut |_, _| ())?;
                *found = gradients.extract_if(.., |name, _| weights.get(name).is_some()).collect();
                Ok(gradients)
            }
            Action::Accept { pass, weights: accepted } => {
                let mut latest =
                    std::mem::take(&mut turn.pending.get_mut(&pass).expect("it is prepared").found);
                let accepted = BTreeMap::from_iter(accepted);
                latest.retain(|name, _| accepted.contains_key(name));
                let mut earlier = Values::from_iter(
                    turn.gradients.extract_if(.., |name, _| accepted.contains_key(name)),
                );
                earlier.retain(|name, _| accepted[name]);
                Weights::accumulate(party, &mut latest, &earlier)?;
                turn.gradients.extend(latest);
                Ok(Values::new())
            }
            Action::Step { groups, afresh } => {
                let of = |names: &[String]| {
                    names.iter().filter_map(|name| turn.gradients.get_key_value(name)).collect()
                };
                weights.step_groups(
                    party,
                    &Vec::from_iter(
                        groups.iter().map(|(optimizer, names)| (*optimizer, of(names))),
                    ),
                    &afresh,
                )?;
                turn.pending.clear();
                self.save(party).map(|()| Values::new())
            }
            Action::Reveal { gradients } => {
                let shares = if gradients { turn.gradients.clone() } else { weights.shares() };
                // A new sharing tells nothing of the one that the parties go on with.
                let program = mpc::Program::training_within(
                    self.server.settings.parties,
                    self.server.settings.bound,
                )?;
                shares.iter().try_for_each(|(name, share)| {
                    program.shared(name, share.shape())?.keep(name)
                })?;
                party.run(&program, shares)
            }
        }
    }
}

impl Desk<Call> for Training<'_> {
    fn prepare(&mut self, call: &Call) -> Result<Digest> {
        let (Request { trainer, action, tensors, .. }, may_see) = (&call.request, call.may_see);
        let names = BTreeMap::from_iter(tensors.iter().map(|(name, shape)| (&**name, &shape[..])));
        require!(names.len() == tensors.len(), "two tensors have one name");
        let (turn, nothing) = (&self.turn, Turn::default());
        let turn = if turn.trainer == *trainer { turn } else { &nothing };
        let find = |pass| {
            turn.pending
                .get(pass)
                .ok_or_else(|| invalid!("it no longer has that forward pass: {LOST}"))
        };
        match (action, &self.weights) {
            (Action::Start { .. }, None) => (),
            (_, None) => return Err(invalid!("it holds no weights; make the module again")),
            (Action::Start { graphs }, Some(weights)) => {
                let held =
                    BTreeMap::from_iter(weights.iter().map(|(name, share)| (name, share.shape())));
                if let Some(name) =
                    held.keys().chain(names.keys()).find(|&name| held.get(name) != names.get(name))
                {
                    return Err(invalid!(
                        "it is training another network, in which {name:?} differs; to start anew, move the parties' checkpoints away"
                    ));
                }
                require!(
                    may_see || self.graphs.are_safe_beside(graphs),
                    "another client has begun this training with other graphs, which might show it the weights"
                );
            }
            (Action::Forward { graph, wanted, pending }, _) => {
                require!(
                    pending.len() < MAX_PENDING,
                    "{MAX_PENDING} forward passes wait for their backward pass; evaluate without gradients"
                );
                self.ready_pass(graph, tensors, wanted, may_see)?;
            }
            (Action::Backward { pass }, _) => {
                let Pending { pass, .. } = find(pass)?;
                let wanted =
                    pass.outputs.iter().map(|(name, shape)| (gradient_of(name), shape.clone()));
                require!(
                    wanted.chain([(UNSCALE.into(), Vec::new())]).eq(tensors.iter().cloned()),
                    "the gradients do not fit the outputs"
                );
            }
            (Action::Accept { pass, weights }, _) => {
                let found = &find(pass)?.found;
                let is_there = |(name, adds): &(String, bool)| {
                    found.contains_key(name) && (!adds || turn.gradients.contains_key(name))
                };
                require!(
                    !weights.is_empty() && weights.iter().all(is_there),
                    "it no longer has the gradients: {LOST}"
                );
            }
            (Action::Step { groups, .. }, _) => {
                groups.iter().try_for_each(|(optimizer, _)| optimizer.check().map(drop))?;
                let mut names = groups.iter().flat_map(|(_, names)| names).peekable();
                require!(
                    names.peek().is_some() && names.all(|name| turn.gradients.contains_key(name)),
                    "it no longer has the gradients: {LOST}"
                );
            }
            (Action::Reveal { gradients }, _) => {
                require!(
                    may_see,
                    "its config does not name this client under `reveal`, so it shows it no weights"
                );
                require!(
                    !gradients || !turn.gradients.is_empty(),
                    "it no longer has the gradients: {LOST}"
                );
            }
        }
        Ok(call.digest)
    }

    fn answer(
        &mut self,
        party: &mut Party<'_>,
        id: Id,
        call: Call,
        outbox: &Outbox,
    ) -> Outcome<Result<()>> {
        let (Call { request, share, may_see, .. }, before, has_started) =
            (call, party.traffic(), self.weights.is_none());
        let (mut words, mut given) = (&share[..], Values::new());
        let usual = self.server.settings.precision().expect("a server's settings are checked");
        for (name, shape) in &request.tensors {
            let is_unscaling = name == UNSCALE && matches!(request.action, Action::Backward { .. });
            let own = words.split_off(..shape.iter().product()).expect("it has read them all");
            given.insert(
                name.clone(),
                Share::from_words(
                    id,
                    party.seat(),
                    shape,
                    if is_unscaling { UNSCALING } else { usual },
                    own,
                )?
                .into(),
            );
        }
        drop(share);
        let shares = match self.act(party, request, given, may_see) {
            Ok(shares) => shares,
            Err(error) if error.is_verdict() => {
                return Ok(Err(explain(error, self.server.settings.bound)));
            }
            Err(error) => return Err(error),
        };
        let reply = Reply {
            steps: self.steps().unwrap_or(0),
            has_started,
            round_trips: party.traffic().round_trips - before.round_trips,
            tensors: shares
                .iter()
                .map(|(name, share)| (name.clone(), share.shape().into()))
                .collect(),
        };
        outbox.send_bytes(&mpc::encode(&reply));
        outbox.send(Message::Done);
        for share in shares.values() {
            let Value::Share(share) = share else { unreachable!("a pass keeps its results") };
            outbox.send_bytes(bytemuck::cast_slice(share.expose()));
        }
        outbox.send(Message::Done);
        Ok(Ok(()))
    }
}

fn explain(verdict: mpc::Error, bound: f64) -> Error {
    match verdict {
        mpc::Error::Overflow { what, .. } => Error::Overflow { place: what, bound, peak: None },
        mpc::Error::Undefined { what } => Error::Undefined { place: what },
        other => other.into(),
    }
}
