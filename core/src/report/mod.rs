//! The report: one device's masked update for one round.
//!
//! ```text
//! header tag | segment 0 tag | segment 1 tag | ...
//! ```
//!
//! Joined, the segments are the *payload*: the masked vector with the weight and the
//! metrics, and an admission tag for each aggregator but the leader.
//!
//! # Example
//!
//! ```
//! # use hushsum_core::{Error, keys::Credentials, layout::Layout, wire::Digest};
//! use hushsum_core::report::{Draft, Report, ReportOptions};
//! use hushsum_core::{round::Round, task::Task};
//!
//! # fn send(credentials: &Credentials, layout: Layout, task: &[u8], round: &[u8], model: &[u8],
//! #     rng: &mut impl rand_core::TryRng, mut uart: impl FnMut(&[u8])) -> Result<(), Error> {
//! # let (bias, kernel, loss) = ([0f32; 4], [0f32; 64], 0.3);
//! let task = Task::parse(task)?;
//! let (round, _settings, brief) = Round::parse_with_brief(round)?;
//! let options = ReportOptions::new(Digest::of(model));
//! let draft = Draft::with_brief(credentials, &task, layout, (&round, &brief), options, rng)?;
//!
//! let mut report = Report::begin(draft, &mut uart);
//! report.push(&bias, &mut uart)?;
//! report.push(&kernel, &mut uart)?;
//! report.finish(&[("loss", loss)], &mut uart)?;
//! # Ok(()) }
//! ```

mod contents;
mod draft;
mod fingerprint;
mod geometry;
mod header;
mod keys;
mod measure;
mod narrow;
mod norm;
mod output;
mod packer;
mod segment;
mod stream;
mod tally;

pub use contents::{Contents, Section};
pub use draft::MetricValues;
pub use draft::{Draft, ReportOptions};
pub(crate) use fingerprint::Fingerprint;
pub use geometry::{Geometry, MAX_SEGMENT_SIZE};
pub use header::{Header, Nonce, Reply};
pub use keys::{Binding, ReportKeys};
pub use norm::{MEASURED_BITS, NormCheck, Squares};
pub use segment::{OneTimeKey, Part, SegmentKey, Tag};
pub use stream::{Quantization, Report};
pub use tally::{Peak, TALLIES, levels};
