//! A whole session in one process.

use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use super::{Error, Host, MemoryChannel, Network, Party, Patience, deal};
use crate::kernel::Kernels;

/// Calls `party` for each of 2 to 4 `parties`, on a thread of its own, beside a dealer. Returns
/// what each gave, or the error that began the trouble.
pub fn in_memory<T: Send>(
    parties: usize,
    kernels: &Kernels,
    party: impl Fn(&mut Party<'_>) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let (networks, dealer) = linked(parties)?;
    let play = |network| {
        let mut seated = Party::new(network, kernels)?;
        match party(&mut seated) {
            Err(error) if !error.is_verdict() => Err(error),
            outcome => seated.finish().and(outcome),
        }
    };
    let (mut results, mut errors) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let threads: Vec<_> =
            networks.into_iter().map(|network| scope.spawn(|| play(network))).collect();
        let dealt = deal(dealer, kernels);
        for thread in threads {
            match thread.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                Ok(result) => results.push(result),
                Err(error) => errors.push(error),
            }
        }
        errors.extend(dealt.err());
    });
    let cause = errors.into_iter().min_by_key(|error| matches!(error, Error::Session(_)));
    cause.map_or(Ok(results), Err)
}

/// The networks of the parties and of the dealer.
pub(super) fn linked(parties: usize) -> Result<(Vec<Network>, Network), Error> {
    // A thread cannot stall alone, but a debugger or a busy machine can make it seem so.
    let patience = Patience { wait: Duration::MAX, timeout: Duration::MAX };
    let mut dealer = Network::new(Host::Dealer, parties, patience)?;
    let mut networks: Vec<Network> = Vec::new();
    for me in (0..parties as u8).map(Host::Party) {
        let mut network = Network::new(me, parties, patience)?;
        for other in networks.iter_mut().chain([&mut dealer]) {
            let [near, far] = MemoryChannel::pair();
            network.attach(other.me(), near);
            other.attach(me, far);
        }
        networks.push(network);
    }
    Ok((networks, dealer))
}
