//! A session in memory whose messages a test can see, change and hold back.

use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use hushsum::kernel::SecretBytes;
use hushsum::mpc::{Channel, Host, MemoryChannel, Network, Party, Patience};
use hushsum_core::mpc::Message;
use hushsum_core::wire;

use super::*;

pub enum Fate {
    Pass,
    Replace(Vec<u8>),
    Drop,
    Cut,
}

/// Decides for each message, from its sender and its receiver.
pub type Tap = Arc<dyn Fn(Host, Host, Message<'_>) -> Fate + Send + Sync>;

struct Tapped {
    channel: MemoryChannel,
    ends: [Host; 2],
    tap: Tap,
}

impl Channel for Tapped {
    fn send(&self, message: SecretBytes) -> io::Result<()> {
        match (self.tap)(self.ends[0], self.ends[1], wire::decode(&message).unwrap()) {
            Fate::Pass => return self.channel.send(message),
            Fate::Replace(bytes) => return self.channel.send(secret(&bytes)),
            Fate::Drop => {}
            Fate::Cut => self.channel.shutdown(Shutdown::Both),
        }
        Ok(())
    }

    fn receive(&self) -> io::Result<SecretBytes> {
        self.channel.receive()
    }

    /// A host that is silenced does not say that it closes, either.
    fn shutdown(&self, how: Shutdown) {
        let is_silenced =
            matches!((self.tap)(self.ends[0], self.ends[1], Message::Bye), Fate::Drop);
        match (is_silenced, how) {
            (true, Shutdown::Write) => {}
            (true, _) => self.channel.shutdown(Shutdown::Read),
            (false, how) => self.channel.shutdown(how),
        }
    }
}

pub fn secret(bytes: &[u8]) -> SecretBytes {
    let mut secret = SecretBytes::zeros(bytes.len());
    secret.copy_from_slice(bytes);
    secret
}

pub fn encode(message: Message<'_>) -> Vec<u8> {
    wire::encode(&message, &mut vec![0; mpc::MAX_MESSAGE]).unwrap().into()
}

/// What each party made of the session, and what the dealer did.
pub fn session<T: Send>(
    parties: u8,
    patience: impl Fn(Host) -> Patience,
    tap: Tap,
    play: impl Fn(&mut Party<'_>) -> Result<T, Error> + Sync,
) -> (Vec<Result<T, Error>>, Result<(), Error>) {
    let hosts = Vec::from_iter((0..parties).map(Host::Party).chain([Host::Dealer]));
    let new = |&host| Network::new(host, parties.into(), patience(host)).unwrap();
    let (mut networks, kernels) = (Vec::from_iter(hosts.iter().map(new)), Kernels::default());
    for (a, b) in (0..hosts.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        for (channel, (from, to)) in MemoryChannel::pair().into_iter().zip([(a, b), (b, a)]) {
            let ends = [hosts[from], hosts[to]];
            networks[from].attach(hosts[to], Tapped { channel, ends, tap: tap.clone() });
        }
    }
    let dealer = networks.pop().unwrap();
    let party = |network| {
        let mut party = Party::new(network, &kernels)?;
        play(&mut party).and_then(|result| party.finish().map(|_| result))
    };
    thread::scope(|scope| {
        let threads =
            Vec::from_iter(networks.into_iter().map(|network| scope.spawn(|| party(network))));
        let dealt = mpc::deal(dealer, &kernels).map(drop);
        (threads.into_iter().map(|thread| thread.join().unwrap()).collect(), dealt)
    })
}

/// Runs `program` between two parties, and returns party 0's outputs and the words that each sent
/// the other. With `dealer_seed`, the parties get that in place of fresh seeds.
pub fn overhear(
    program: &Program,
    inputs: &[(&str, Tensor)],
    dealer_seed: Option<u8>,
) -> (Result<Values, Error>, [Vec<u64>; 2]) {
    let sent = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
    let heard = sent.clone();
    let tap = move |from, to, message: Message<'_>| match (from, to, message, dealer_seed) {
        (Host::Party(party), _, Message::Opening(bytes), _) => {
            let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            heard.lock().unwrap()[usize::from(party)].extend(words);
            Fate::Pass
        }
        (_, Host::Party(party), Message::Deal { run, .. }, Some(seed)) => {
            Fate::Replace(encode(Message::Deal { run, seed: [seed + party; 32] }))
        }
        _ => Fate::Pass,
    };
    let play = |party: &mut Party<'_>| party.run(program, inputs.to_vec());
    let (mut outputs, _) = session(2, |_| Patience::default(), Arc::new(tap), play);
    (outputs.remove(0), sent.lock().unwrap().clone())
}
