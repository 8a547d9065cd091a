//! Devices' packets through an MQTT broker, at QoS 0.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use hushsum_client::{files, http, trust};
use hushsum_core::link::radio;
use hushsum_engine::config::{Mqtt, read_text};
use hushsum_engine::framing::MAX_PACKET;
use rand::RngExt;
use rumqttc::{
    AsyncClient, Broker, Event, MqttOptions, Packet, Publish, PublishOptions, QoS,
    SubscribeReasonCode, TlsConfiguration, Transport,
};
use tokio::sync::{Semaphore, watch};

use super::front::Front;
use super::gate::Gate;
use crate::Error;
use crate::error::Limit;

/// How many packets wait for their answers at once. Further ones are lost, as on any link.
const IN_FLIGHT: usize = 1024;

/// A longer message makes the client connect again, so the broker must refuse those.
const MAX_MESSAGE: usize = 2 << 20;

pub fn options(config: &Mqtt) -> Result<MqttOptions, Error> {
    // It may be the password itself, so its name is not quoted.
    let read = |path: &Path| {
        read_text(path).map_err(|error| Error::setup(format!("`password_file`: {error}")))
    };
    let id = format!("hushsum{}", hex::encode(rand::rng().random::<[u8; 8]>()));
    let mut options = MqttOptions::new(
        id,
        Broker::tcp(config.broker.host.trim_matches(['[', ']']), config.broker.port),
    );
    options.set_keep_alive(30).set_max_packet_size(MAX_MESSAGE, MAX_MESSAGE);
    match (&config.user, &config.password_file) {
        (Some(user), Some(file)) => {
            _ = options.set_credentials(user, read(file)?.trim_end_matches('\n').to_owned())
        }
        (Some(user), None) => _ = options.set_username(user),
        (None, _) => (),
    }
    if let Some(ca) = &config.ca {
        let tls = TlsConfiguration::Rustls(files::trusting(ca)?.into());
        options.set_transport(Transport::tls_with_config(tls));
    }
    Ok(options)
}

/// Answers `TOPIC/up/NAME` on `TOPIC/down/NAME`, and connects again whenever the broker is lost.
pub async fn bridge(
    options: MqttOptions,
    topic: String,
    front: Arc<Front>,
    gate: Arc<Gate>,
    mut stop: watch::Receiver<bool>,
) {
    let (client, mut events) = AsyncClient::builder(options).capacity(IN_FLIGHT).build();
    events.network_options.set_tcp_nodelay(true);
    // The broker hands each packet of a shared subscription to one replica.
    let shared = if front.node.store.board().is_some() { "$share/hushsum/" } else { "" };
    let filter = format!("{shared}{topic}/up/#");
    let bridge = Bridge { client, topic, front, gate, room: Arc::new(Semaphore::new(IN_FLIGHT)) };
    let fresh = http::pauses(Duration::from_secs(1));
    let (mut pauses, mut is_subscribed) = (fresh.build(), true);
    *bridge.front.node.broker.lock() = Some(Err("the MQTT broker has not answered yet".into()));
    loop {
        // The queue may be full of answers from before the broker was lost.
        is_subscribed =
            is_subscribed || bridge.client.try_subscribe(&filter, QoS::AtMostOnce).is_ok();
        let event = tokio::select! {
            event = events.poll() => event,
            _ = stop.changed() => return,
        };
        match event {
            Ok(Event::Incoming(Packet::Publish(message))) => bridge.carry(message),
            Ok(Event::Incoming(Packet::ConnAck(_))) => is_subscribed = false,
            Ok(Event::Incoming(Packet::SubAck(ack)))
                if ack.return_codes.contains(&SubscribeReasonCode::Failure) =>
            {
                bridge.note_trouble("the MQTT broker refuses the subscription".into());
            }
            Ok(Event::Incoming(Packet::SubAck(_))) => {
                (pauses, *bridge.front.node.broker.lock()) = (fresh.build(), Some(Ok(())));
                tracing::info!(topic = bridge.topic, "subscribed");
            }
            Ok(_) => (),
            Err(error) => {
                let cause = trust::explain(&error).unwrap_or_else(|| error.to_string());
                bridge.note_trouble(format!("the MQTT broker is unavailable: {cause}"));
                tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            }
        }
    }
}

struct Bridge {
    client: AsyncClient,
    topic: String,
    front: Arc<Front>,
    gate: Arc<Gate>,
    room: Arc<Semaphore>,
}

impl Bridge {
    /// For `status` and the metrics, and once for the log.
    fn note_trouble(&self, trouble: String) {
        if self.front.node.broker.lock().replace(Err(trouble.clone())) != Some(Err(trouble.clone()))
        {
            tracing::warn!("{trouble}");
        }
    }

    fn carry(&self, Publish { topic, payload, retain, .. }: Publish) {
        let name = str::from_utf8(&topic)
            .ok()
            .and_then(|topic| topic.strip_prefix(&self.topic)?.strip_prefix("/up/"));
        let Some(name) = name.filter(|name| !retain && name.len() <= 256) else { return };
        if self.gate.allow(name).is_err() {
            return self.front.node.metrics.turned_away(Limit::Rate);
        }
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            return self.front.node.metrics.turned_away(Limit::Packets);
        };
        let (answer, client, down) = (
            self.front.packet(payload.clone()),
            self.client.clone(),
            format!("{}/down/{name}", self.topic),
        );
        tokio::spawn(async move {
            let answer = answer.await.ok().flatten().unwrap_or_default();
            for packet in
                radio::packets(&payload, &answer).filter(|packet| packet.len() <= MAX_PACKET)
            {
                _ = client.try_publish(
                    down.clone(),
                    packet.to_vec(),
                    PublishOptions::new(QoS::AtMostOnce),
                );
            }
            drop(place);
        });
    }
}
