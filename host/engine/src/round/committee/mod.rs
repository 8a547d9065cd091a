//! Rounds with one operator, whose helpers are drawn from the devices. Here a device is a *node*.
//!
//! The [`Coordinator`] is the leader and the collector. Three nodes form the *committee*: they hold the keys of
//! three more aggregators, and each key is held by two of them. So any two complete a round, and the coordinator
//! needs two on its side to unmask a report. All messages pass through the coordinator, over a transport that
//! you bring, such as Flower's. `docs/flower.md` has the steps and the promises.
//!
//! ```
//! # use hushsum_engine as hushsum;
//! use hushsum::kernel::Kernels;
//! use hushsum::round::committee::{Answer, Coordinator, Letter, Node};
//! use hushsum::tensor::{Tensor, Tensors};
//!
//! let tensors = |w: f32| Tensors::from([("w".into(), Tensor::new(&[1], &[w]).unwrap())]);
//! let (model, kernels, mut nodes) = (tensors(1.0), Kernels::default(), [(); 3].map(|()| Node::default()));
//! let mut exchange = |letters: Vec<Letter>| {
//!     let reply = |(id, request): Letter| {
//!         let trained = Answer { tensors: tensors(id as f32), weight: 1, ..Answer::default() };
//!         let work = || Ok((model.clone(), trained));
//!         Ok((id, nodes[id as usize].reply(&request, 3, &kernels, work)?))
//!     };
//!     letters.into_iter().map(reply).collect()
//! };
//!
//! let mut coordinator = Coordinator::new(3)?;
//! let (turn, request) = coordinator.begin("train", model.clone(), &[0, 1, 2], &mut exchange)?;
//! let replies = exchange(Vec::from_iter((0..3).map(|id| (id, request.clone()))))?;
//! assert_eq!(coordinator.finish(turn, replies, &mut exchange)?.tensors, tensors(1.0));
//! # Ok::<(), hushsum::Error>(())
//! ```

mod coordinator;
mod forms;
mod helper;
mod helpers;
mod mean;
mod messages;
mod node;
mod sum;

pub use self::coordinator::{Coordinator, Turn};
pub use self::mean::Mean;
pub use self::node::{Answer, Node};

use crate::Result;

/// The fewest nodes in a sum, unless the coordinator and a node both choose another number.
pub const USUAL_MINIMUM: u32 = 3;

/// The nodes of a committee, and its keys.
pub const HELPERS: usize = 3;

/// A node's id, and a message to it or from it.
pub type Letter = (u64, Vec<u8>);

/// Sends each letter, and returns the replies of those nodes that give one in time.
pub type Exchange<'a> = &'a mut dyn FnMut(Vec<Letter>) -> Result<Vec<Letter>>;

/// A turn has up to so many rounds, whose numbers follow from its own.
const ROUNDS_IN_A_TURN: u32 = 16;

/// The keys that the helper in this `seat` holds.
fn keys_of(seat: usize) -> [usize; 2] {
    [seat, (seat + 1) % HELPERS]
}
