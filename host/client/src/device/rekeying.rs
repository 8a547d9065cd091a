//! A PC's keys, which follow its aggregators' when those are replaced.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hushsum_core::keys::{Credentials, Ticket};
use hushsum_core::link::radio::{self, TicketFetch};
use hushsum_core::link::{Exchange, PACKET_SIZE};
use hushsum_engine::round::{Device, Task};
use hushsum_engine::{Context, files};

use crate::{DeviceClient, Error};

/// The keys that it was given, and after them those from each ticket. An exchange may still borrow earlier ones.
pub(super) struct Keys {
    device: Device,
    next: OnceLock<Box<(Ticket, Keys)>>,
    tickets_in: Option<PathBuf>,
}

impl Keys {
    pub fn new(credentials: Credentials) -> Self {
        Self { device: Device::new(credentials), next: OnceLock::new(), tickets_in: None }
    }

    fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |keys| keys.next.get().map(|next| &next.1))
    }

    fn latest(&self) -> &Self {
        self.all().last().unwrap_or(self)
    }

    fn redeem(&self, ticket: Ticket) -> bool {
        let latest = self.latest();
        let Ok(mut keys) = Credentials::from_bytes(latest.device.credentials().expose()) else {
            return false;
        };
        keys.redeem(&ticket).map(|()| latest.next.set((ticket, Self::new(keys)).into())).is_ok()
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

    /// Redeems the tickets that are kept beside the file of its `keys`, and keeps later ones there. So a key that
    /// was replaced is never trusted again.
    pub(super) fn with_tickets_beside(mut self, keys: &Path) -> hushsum_engine::Result<Self> {
        let path = keys.with_added_extension("tickets");
        if path.exists() {
            let bytes = files::read_up_to(&path, 1).at(path.display())?;
            // Those for other keys are passed over, as after it was provisioned anew.
            bytes.as_chunks().0.iter().for_each(|&ticket| _ = self.keys.redeem(Ticket(ticket)));
        }
        self.keys.tickets_in = Some(path);
        Ok(self)
    }

    /// Redeems tickets for as long as its keys are not those for `task`.
    pub(super) fn catch_up_with(&self, task: &Task) -> Result<(), Error> {
        let is_behind =
            || self.device().credentials().aggregator_keys().ne(task.fields().aggregators);
        while task.paillier_key().is_none() && is_behind() && self.redeem_ticket()? {}
        Ok(())
    }

    /// Returns whether the leader had one.
    pub(super) fn redeem_ticket(&self) -> Result<bool, Error> {
        let (mut fetch, packet) =
            (TicketFetch::new(self.device().credentials(), &rand::random()), &mut [0; PACKET_SIZE]);
        let len = fetch.transmit(packet)?.unwrap_or(0);
        let answer = match self.retry(|left| self.leader.exchange_within(&packet[..len], left)) {
            // A leader of 0.1.0 knows no such request.
            Err(Error::Refused { .. }) => return Ok(false),
            answer => answer?,
        };
        radio::packets(&packet[..len], &answer).for_each(|half| _ = fetch.receive(half));
        let is_redeemed = self.keys.redeem(*fetch.ticket());
        if let Some(path) = self.keys.tickets_in.as_ref().filter(|_| is_redeemed) {
            let tickets =
                self.keys.all().filter_map(|keys| keys.next.get()).flat_map(|next| next.0.0);
            if let Err(error) = files::write(path, &Vec::from_iter(tickets)) {
                tracing::warn!(
                    "{error}; until its tickets are saved, this device trusts a key that was replaced"
                );
            }
        }
        Ok(is_redeemed)
    }
}
