//! Devices with which the leader shares no key. What they are told is the same whether or not they are on a roster.

use hushsum_client::{Error as Failure, Unknown};
use hushsum_core::keys::{DeviceId, Ticket};
use hushsum_core::link::Request;
use hushsum_core::link::radio::{Stranger, TicketRequest};
use hushsum_engine::round;

use super::{Node, note};
use crate::Error;

impl Node {
    /// Answers a poll that has failed with `error`, if that is for want of a key and the device is on a radio.
    pub(super) fn answer_stranger(&self, packet: &[u8], error: Error) -> Result<Vec<u8>, Error> {
        let (Request::Poll { device, .. } | Request::Latest { device, .. }) =
            Request::peek(packet)?
        else {
            return Err(error);
        };
        match error {
            Error::Service(Failure::Round(round::Error::UnknownDevice(_))) => {
                self.note_stranger(device, "it is not on the roster")
            }
            Error::Service(Failure::Round(round::Error::Protocol(hushsum_core::Error::Tag))) => {
                self.note_stranger(
                    device,
                    "its keys are for another leader, or its poll was forged",
                )
            }
            _ => return Err(error),
        }
        Stranger::answer(packet, &self.key.public()).map(Vec::from).ok_or(error)
    }

    /// The packets with a device's ticket. Zeros stand for none.
    pub fn ticket(&self, request: &TicketRequest) -> Vec<u8> {
        let hosts = Vec::from_iter(self.tasks().iter().rev().map(|served| served.hosts()));
        let answers = hosts
            .iter()
            .flat_map(|hosts| &hosts.tickets)
            .filter_map(|tickets| tickets.answer(request));
        let (ticket, is_real) =
            answers.min_by_key(|(_, is_real)| !is_real).unwrap_or((Ticket([0; _]), false));
        match is_real {
            true => {
                self.strangers.lock().retain(|unknown| unknown.device != request.device.to_string())
            }
            false => {
                self.note_stranger(request.device, "it has old keys, and there is no ticket for it")
            }
        }
        request.answer(&ticket).into()
    }

    pub(super) fn note_stranger(&self, device: DeviceId, reason: &str) {
        note(&self.strangers, Unknown { device: device.to_string(), reason: reason.into() });
    }
}
