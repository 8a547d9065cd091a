//! A computing party: it checks its inputs, starts a run with the others, and evaluates it.

use hushsum_core::mask::Seed;
use hushsum_core::mpc::{Hello, Message, Tape};
use hushsum_core::wire::Digest;
use rand::RngExt;

use super::algebra::Multiplier;

use super::evaluate::{Evaluation, Saved, Tapes};

use super::{
    Cost, Error, Failure, Fault, Host, Network, Program, Seat, Traffic, Value, Values, dealer,
    exchange, handshake, inputs,
};
use crate::kernel::Kernels;

/// One computing party in a session, which can run any number of programs one after another.
pub struct Party<'k> {
    network: Network,
    kernels: &'k Kernels,
    seat: Seat,
    round_trips: u64,
}

impl<'k> Party<'k> {
    /// Takes a party's `network`, with all its links.
    pub fn new(network: Network, kernels: &'k Kernels) -> Result<Self, Error> {
        let Host::Party(index) = network.me() else { return Err(Error::Role(network.me())) };
        network.check_complete()?;
        let seat = Seat::new(index.into(), network.parties().len())?;
        Ok(Self { network, kernels, seat, round_trips: 0 })
    }

    /// Its place among the parties.
    pub fn seat(&self) -> Seat {
        self.seat
    }

    /// What it has spent so far.
    pub fn traffic(&self) -> Traffic {
        Traffic { bytes_sent: self.network.bytes_sent(), round_trips: self.round_trips }
    }

    /// Runs `program` with the others, on fresh randomness. Returns what is revealed to this
    /// party, as [`Fixed`](super::Fixed) tensors, and its shares of what is kept.
    ///
    /// `inputs` has the tensors that this party owns, and its shares of the shared ones; any other
    /// is ignored. A wrong input is refused before any message goes, and the session stays sound.
    /// So it does after a [verdict](Error::is_verdict), which only a party that is revealed something gets,
    /// or in a [training](Program::training) every party.
    pub fn run(
        &mut self,
        program: &Program,
        inputs: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Result<Values, Error> {
        self.run_observed(program, inputs, &mut Saved::new(), &mut |_, _| ())
    }

    /// The same with what is `saved`, and tells `observer` the cost of each section of the program as soon as that
    /// is done.
    pub(crate) fn run_observed(
        &mut self,
        program: &Program,
        inputs: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
        saved: &mut Saved,
        observer: &mut dyn FnMut(usize, Cost),
    ) -> Result<Values, Error> {
        if program.parties() != self.seat.parties() {
            return Err(Error::PartyCount(program.parties(), self.seat.parties()));
        }
        let inputs: Values =
            inputs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let ((nodes, digest), network) = (program.complete(&inputs)?, &self.network);
        let multiplier = Multiplier { kernels: self.kernels, network };
        let mut evaluation =
            Evaluation::new(&nodes, program.frac_bits(), self.seat, multiplier, saved);

        let sharings = inputs::admit(&nodes, inputs, (self.seat, self.kernels), &mut evaluation)?;
        let nonce = rand::rng().random();
        let hello = Hello { program: digest, sharings: Digest::of(&sharings), nonce };
        let run = || {
            let tapes = self.start(hello, &evaluation.orders())?;
            let result = evaluation.run(tapes, observer)?;
            exchange::barrier(network)?;
            Ok::<_, Error>(result)
        };
        let (outputs, rounds) =
            run().inspect_err(|_| _ = network.fail(network.me(), Fault::Failed))?;
        self.round_trips += rounds;

        let plausible = |(name, value): (String, Value)| {
            let Value::Fixed(fixed) = value else { return Ok((name, value)) };
            fixed.finding().map_or(Ok(()), |finding| Err(program.explain(finding)))?;
            let fixed = fixed.check_plausible().map_err(|error| error.in_tensor(&name))?;
            Ok((name, fixed.into()))
        };
        let mut outputs: Values =
            outputs.into_iter().map(plausible).collect::<Result<_, Error>>()?;
        outputs.remove(Program::VERDICT);
        Ok(outputs)
    }

    /// Between runs, tells every party a few public bytes, and returns those of each, in order. It waits for
    /// as long as the others live.
    pub fn confer(&self, own: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let network = &self.network;
        network.other_parties().try_for_each(|peer| network.send(peer, &Message::Opening(own)))?;
        let hear = |party| match party == network.me() {
            true => Ok(own.into()),
            false => network.receive(party, |message| {
                if let Message::Opening(bytes) = message { Some(bytes.into()) } else { None }
            }),
        };
        Ok(network.parties().map(hear).collect::<Result<_, _>>()?)
    }

    /// Whether the session is still sound.
    pub(crate) fn check(&self) -> Result<(), Error> {
        Ok(self.network.check()?)
    }

    /// Ends the session, once every host has come through it. A party that is dropped without this
    /// counts as failed, on every host.
    pub fn finish(self) -> Result<Traffic, Error> {
        self.network.finish()?;
        Ok(self.traffic())
    }

    /// Agrees on the run with all hosts, and gets its randomness.
    fn start(&self, hello: Hello, orders: &dealer::Orders) -> Result<Tapes, Failure> {
        let (network, mut pads) = (&self.network, Vec::new());
        let deadline = network.deadline();
        network.send(Host::Dealer, &Message::Hello(hello))?;
        for peer in network.other_parties() {
            network.send(peer, &Message::Hello(hello))?;
            if peer > network.me() {
                let seed = Seed::random(&mut rand::rng());
                network.send(peer, &Message::Pad(*seed.expose()))?;
                pads.push((peer, Tape::new(seed)));
            }
        }
        let name = handshake::agree(network, Some(hello), deadline)?;
        if self.seat.is_first() {
            dealer::send_orders(network, orders)?;
        }
        for peer in network.other_parties().filter(|&peer| peer < network.me()) {
            let seed = network.receive(peer, |message| match message {
                Message::Pad(seed) => Some(Seed::from_bytes(seed)),
                _ => None,
            })?;
            pads.push((peer, Tape::new(seed)));
        }
        network.has_more(Host::Dealer, deadline)?;
        let dealt = network.receive(Host::Dealer, |message| match message {
            Message::Deal { run, seed } if run == name => Some(Tape::new(Seed::from_bytes(seed))),
            _ => None,
        })?;
        Ok(Tapes { name, dealt, pads })
    }
}
