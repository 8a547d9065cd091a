//! The leader in memory, as devices see it: it loads the records that a packet needs.

use hushsum_core::keys::DeviceId;
use hushsum_core::link::Request;

use super::server::Server;
use crate::kernel::Kernels;
use crate::round::record::Phase;
use crate::round::{Call, Error, Schedule, cut};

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
            request @ (Request::Fetch { .. } | Request::Burst(_)) => {
                leader.fetch(&call, &self.task, |range| {
                    Ok(self.rounds.iter().find_map(|(number, stored)| {
                        let round = &stored.record.round;
                        if request.is_for(round.digest()) {
                            return Some((round.digest(), cut(round.bytes(), range.clone())));
                        }
                        let bytes = self.models.get(number)?.with_its_patches();
                        let (digest, range) =
                            round.find_download(&request, bytes.len() as u64, range.clone())?;
                        Some((digest, cut(bytes, range)))
                    }))
                })
            }
            request @ (Request::Begin { .. } | Request::Open(_)) => {
                let (round, device) = (Call::round(&request)?, call.device.id);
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
        let newest = newest
            .map(|stored| {
                let model = self.models.get(&stored.record.round.number());
                let turn = self.turns(stored.record.round.kind())?(device);
                Ok::<_, Error>((
                    stored.standing(device),
                    model.map_or(0, |model| model.bytes().len() as u64),
                    turn,
                ))
            })
            .transpose()?;
        self.leader()?.poll(call, &self.task, newest, None, schedule)
    }
}
