//! A PC's keys, which follow its aggregators' when those are replaced. Its files stay as they are, so it gets its
//! tickets again in each run.

use std::sync::OnceLock;

use hushsum_core::keys::Credentials;
use hushsum_core::link::radio::{self, TicketFetch};
use hushsum_core::link::{Exchange, PACKET_SIZE};
use hushsum_engine::round::{Device, Task};

use crate::{DeviceClient, Error};

/// The keys that it was given, and after them those from each ticket. An exchange may still borrow earlier ones.
pub(super) struct Keys {
    device: Device,
    next: OnceLock<Box<Keys>>,
}

impl Keys {
    pub fn new(credentials: Credentials) -> Self {
        Self { device: Device::new(credentials), next: OnceLock::new() }
    }

    fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |keys| keys.next.get().map(Box::as_ref))
    }

    fn latest(&self) -> &Self {
        self.all().last().unwrap_or(self)
    }

    /// Whether a ticket has replaced keys that were for `task`.
    pub fn has_replaced(&self, task: &Task) -> bool {
        self.all().any(|keys| keys.next.get().is_some() && keys.device.check_task(task).is_ok())
    }
}

impl DeviceClient {
    pub(super) fn device(&self) -> &Device {
        &self.keys.latest().device
    }

    /// Redeems tickets for as long as its keys are those of an earlier task of that lineage.
    pub(super) fn catch_up_with(&self, task: &Task) -> Result<(), Error> {
        let is_own = |earlier: Vec<_>| self.device().credentials().aggregator_keys().eq(&earlier);
        while task.earlier_aggregators().any(is_own) && self.redeem_ticket()? {}
        Ok(())
    }

    /// Returns whether the leader had one.
    pub(super) fn redeem_ticket(&self) -> Result<bool, Error> {
        let (latest, packet) = (self.keys.latest(), &mut [0; PACKET_SIZE]);
        let mut keys = Credentials::from_bytes(latest.device.credentials().expose())?;
        let mut fetch = TicketFetch::new(&keys);
        let len = fetch.transmit(packet)?.unwrap_or(0);
        let answer = match self.retry(|left| self.leader.exchange_within(&packet[..len], left)) {
            // A leader of 0.1.0 knows no such request.
            Err(Error::Refused { .. }) => return Ok(false),
            answer => answer?,
        };
        radio::packets(&packet[..len], &answer).for_each(|half| _ = fetch.receive(half));
        let is_redeemed = keys.redeem(fetch.ticket()).is_ok();
        if is_redeemed {
            _ = latest.next.set(Keys::new(keys).into());
        }
        Ok(is_redeemed)
    }
}
