//! All that firmware does for one round. CI builds it for Cortex-M0, and checks that the code
//! which it instantiates needs no floating point and no allocator.

#![cfg_attr(target_os = "none", no_std)]

use hushsum_core::Error;
use hushsum_core::keys::Credentials;
use hushsum_core::layout::Layout;
use hushsum_core::report::{Draft, Report, ReportOptions};
use hushsum_core::round::Round;
use hushsum_core::task::Task;
use hushsum_core::wire::Digest;
use rand_core::TryRng;

/// What the device was built and provisioned with.
pub struct Firmware<'a> {
    /// Its id and pair keys.
    pub credentials: &'a Credentials,
    /// Its model's tensors: `bias`, `kernel` and `steps`.
    pub layout: Layout<'a>,
    /// A true RNG, or a counter that is saved before it is returned.
    pub nonces: &'a mut dyn TryRng<Error = Error>,
    /// Sends bytes to the leader.
    pub link: &'a mut dyn FnMut(&[u8]),
}

/// What training made of the round's model.
#[allow(missing_docs, reason = "the names say it")]
pub struct Trained<'a> {
    pub bias: &'a [f64],
    pub kernel: &'a [f32],
    pub steps: i64,
    pub loss: f32,
}

impl Firmware<'_> {
    /// Reports on the `task`, `round` and `model` that the device fetched.
    pub fn report(
        &mut self,
        task: &[u8],
        round: &[u8],
        model: &[u8],
        trained: &Trained<'_>,
    ) -> Result<(), Error> {
        let (task, (round, _, brief)) = (Task::parse(task)?, Round::parse_with_brief(round)?);
        let options = ReportOptions::new(Digest::of(model));
        let draft = Draft::with_brief(
            self.credentials,
            &task,
            self.layout,
            (&round, &brief),
            options,
            self.nonces,
        )?;

        let mut report = Report::begin(draft, self.link);
        report.push(trained.bias, self.link)?;
        report.push(trained.kernel, self.link)?;
        report.push(&[trained.steps], self.link)?;
        report.finish(&[("loss", trained.loss)], self.link)
    }
}
