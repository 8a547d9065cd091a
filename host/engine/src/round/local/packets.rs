//! The leader in memory, as devices see it: it loads the records that a packet needs.

use hushsum_core::keys::DeviceId;
use hushsum_core::link::Request;
use hushsum_core::report::Header;

use super::server::Server;
use crate::kernel::Kernels;
use crate::round::record::Phase;
use crate::round::{Call, Error, Published, Round, Schedule, cut};

impl Server {
    pub fn receive(
        &mut self,
        packet: &[u8],
        schedule: Schedule,
        kernels: &Kernels,
    ) -> Result<Option<Vec<u8>>, Error> {
        let leader = self.leader()?;
        if let Request::Frame(frame) = Request::peek(packet)? {
            let &(round, device) = self.handles.get(&frame.handle).ok_or(Error::UnknownHandle)?;
            let stored = self.round(round)?;
            let kept = stored.partials[&device].1.values().map(Vec::as_slice);
            let step = leader.frame(
                packet,
                &self.devices[&device],
                stored.standing(&device),
                kept,
                kernels,
            )?;
            return self.commit(step);
        }
        let call = Call::verify(packet, |id| self.devices.get(id))?;
        match call.request() {
            Request::Poll { device, .. } | Request::Latest { device, .. } => {
                self.poll(&call, &device, schedule)
            }
            Request::Fetch { .. } => leader.fetch(&call, &self.task, |digest, range| {
                let mut rounds = self.rounds.values().map(|stored| &stored.record.round);
                let round = rounds.find(|round| round.digest() == digest).map(Round::bytes);
                let bytes = round.or(self.models.get(&digest).map(Published::bytes));
                Ok(cut(bytes.unwrap_or_default(), range))
            }),
            Request::Begin { header, .. } => {
                let Header { round, device, .. } = Header::peek(header)?;
                let standing = self.rounds.get(&round).map(|stored| stored.standing(&device));
                self.commit(
                    leader.begin(&call, standing, |handle| self.handles.contains_key(handle))?,
                )
            }
            _ => Err(hushsum_core::Error::Malformed.into()),
        }
        .map(Some)
    }

    fn poll(
        &self,
        call: &Call<'_>,
        device: &DeviceId,
        schedule: Schedule,
    ) -> Result<Vec<u8>, Error> {
        let newest = self.rounds.values().rfind(|stored| stored.record.phase == Phase::Open);
        let newest = newest.map(|stored| {
            let model = self.models.get(&stored.record.round.model());
            (stored.standing(device), model.map_or(0, |model| model.bytes().len() as u64))
        });
        self.leader()?.poll(call, &self.task, newest, None, schedule)
    }
}
