//! An aggregator's calls to the dealer of its norm checks.

use hushsum_client::http::Calls;
use hushsum_client::{Identity, IdentityKey, http};
use hushsum_core::report::Nonce;
use hushsum_engine::config::Host;
use hushsum_engine::mpc::norm::{CORRECTION_BYTES, Deal, Order};
use hushsum_engine::round::message::Message;

use crate::Error;
use crate::node::Dealing;

pub struct RemoteDealer {
    calls: Calls,
    aggregators: Vec<IdentityKey>,
}

impl RemoteDealer {
    pub fn new(identity: &Identity, dealer: &Host, aggregators: &[Host]) -> Result<Self, Error> {
        let (name, url) = (
            format!("the dealer at {}", dealer.address),
            format!("https://{}/v1/deals", dealer.address),
        );
        Ok(Self {
            calls: Calls::new(identity, dealer.identity, name, url)?,
            aggregators: aggregators.iter().map(|host| host.identity).collect(),
        })
    }
}

impl Dealing for RemoteDealer {
    fn deal(&self, reports: u32, nonces: &[Nonce]) -> Result<Deal, Error> {
        let parties =
            self.aggregators.iter().map(|key| key.0).zip(nonces.iter().copied()).collect();
        let len = u64::from(reports) * CORRECTION_BYTES as u64 + 64;
        let request =
            self.calls.request(reqwest::Method::POST, "").timeout(http::time_to_carry(len));
        let request = request.body(Order { reports, parties }.to_bytes());
        Ok(Deal::from_bytes(&self.calls.send(request, len)?)?)
    }
}
