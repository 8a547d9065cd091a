//! What Prometheus is told.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::{Node, Served};
use crate::error::Limit;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone, Default)]
pub struct Metrics {
    replies: Counters,
    packets: Counters,
    turned_away: Counters,
    failures: Counters,
    pub summed: Counter,
    pub rejected: Counter,
    pub released: Counter,
    pub repeats: Counter,
    pub parts: Counter,
}

impl Metrics {
    pub fn replied(&self, reply: &'static str) {
        self.replies.get_or_create(&[("reply", reply)]).inc();
    }

    pub fn packet(&self, outcome: &'static str) {
        self.packets.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn turned_away(&self, limit: Limit) {
        self.turned_away.get_or_create(&[("limit", limit.name())]).inc();
    }

    pub fn failed(&self, of: &'static str) {
        self.failures.get_or_create(&[("of", of)]).inc();
    }
}

impl Node {
    /// In the OpenMetrics text format.
    pub fn scrape(&self, connections: usize) -> String {
        let [devices, open, waiting, clipped] =
            [(); 4].map(|()| Family::<[(&str, String); 1], Gauge>::default());
        let bits = Family::<[(&str, String); 1], Gauge<f64, AtomicU64>>::default();
        let read = |served: &Served| {
            let records = self.store.read().ok()?;
            Some((
                records.task(served.id).ok()?.devices,
                records.live_rounds(served.id).ok()?,
                served.notice(&*records).ok()?,
            ))
        };
        for served in &*self.tasks() {
            // The counters matter most while the store fails.
            let Some((roster, rounds, notice)) = read(served) else { break };
            let task = &[("task", served.name())];
            devices.get_or_create(task).set(roster as i64);
            open.get_or_create(task).set(rounds.len() as i64);
            if let Some(notice) = notice {
                clipped.get_or_create(task).set(notice.clipped.into());
                notice.bits.inspect(|&kept| _ = bits.get_or_create(task).set(kept));
            }
            waiting
                .get_or_create(task)
                .set(rounds.iter().map(|round| i64::from(round.waiting())).sum());
        }
        let (metrics, mut registry) = (&self.metrics, Registry::with_prefix("hushsum"));
        registry.register("replies", "Replies to reports", metrics.replies.clone());
        registry.register("packets", "Packets from devices", metrics.packets.clone());
        registry.register("turned_away", "Requests beyond a limit", metrics.turned_away.clone());
        registry.register(
            "failures",
            "Failures of the store or of summing, and damage that was found",
            metrics.failures.clone(),
        );
        registry.register("reports_counted", "Reports added to a sum", metrics.summed.clone());
        registry.register(
            "reports_rejected",
            "Reports that failed the norm check",
            metrics.rejected.clone(),
        );
        registry.register(
            "rounds_released",
            "Shares sealed for a collector",
            metrics.released.clone(),
        );
        registry.register(
            "release_parts",
            "Parts of releases that this replica has done",
            metrics.parts.clone(),
        );
        registry.register(
            "connections",
            "Open connections of devices",
            ConstGauge::new(connections as i64),
        );
        if let Some(broker) = &*self.broker.lock() {
            let is_up = ConstGauge::new(i64::from(broker.is_ok()));
            registry.register("mqtt_connected", "Whether it is subscribed at its broker", is_up);
        }
        registry.register(
            "rounds_repeated",
            "Rounds opened again at better scales",
            metrics.repeats.clone(),
        );
        registry.register(
            "clipped_devices",
            "Devices that clipped one tensor in the last round",
            clipped,
        );
        registry.register(
            "bits_kept",
            "The fewest bits that a tensor kept in the last round",
            bits,
        );
        registry.register("roster_devices", "Devices on the roster", devices);
        registry.register("open_rounds", "Rounds that have not ended", open);
        registry.register("waiting_reports", "Reports that are stored and not yet summed", waiting);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes any text");
        text
    }
}
