//! Work that one replica at a time may do.
//!
//! A lease ends when it is dropped, or some time after its holder has died or been paused. A holder
//! cannot tell whether it has been paused, so its writes are *fenced*: they fail once another has the job.

use hushsum_core::keys::DeviceId;

use super::{Result, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobId(pub(super) i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Making the roster match a text.
    Roster,
    /// Summing any *lane* of this round in which reports wait. A lane is the reports that one process
    /// has stored, and has a partial sum of its own.
    Sum(u32),
    /// Fixing this round's members.
    Close(u32),
}

pub trait Lease {
    fn job(&self) -> JobId;
    /// Rises whenever the job changes hands.
    fn turn(&self) -> i64;
    /// Fails if the job has been leased again, or has gone with its round.
    fn confirm(&self) -> Result<()>;
}

/// A job's lease, and its input.
pub type Part<'a> = (Box<dyn Lease + 'a>, Vec<u8>);

/// Where a replica leaves parts of a release for any replica to do. They go when their round ends.
pub trait Board {
    /// The same `input` is the same job, also after a crash. `None` if the round has ended, or has the
    /// `most` jobs already.
    fn post(&self, task: TaskId, round: u32, input: &[u8], most: u32) -> Result<Option<JobId>>;
    /// Any job that is not done.
    fn take(&self, task: TaskId) -> Result<Option<Part<'_>>>;
    /// With its output, or the device for which it has none.
    fn finish(&self, lease: &dyn Lease, outcome: Result<&[u8], DeviceId>) -> Result<()>;
    fn progress(&self, job: JobId) -> Result<Progress>;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    Done(Result<Vec<u8>, DeviceId>),
    Gone,
}
