//! What a run has cost, and how far it is from one in the clear.

use hushsum::mpc::Cost;
use hushsum::onnx::{Answer, Drift, Layer, Settings};
use hushsum_console::{Console, count};
use indicatif::HumanCount;
use serde_json::{Value, json};

use crate::cli::local::child;

pub struct Report<'a> {
    pub layers: &'a [Layer],
    pub settings: Settings,
    pub answer: &'a Answer,
    pub drifts: Option<Vec<Drift>>,
    /// The parties and then the dealer, if they ran here.
    pub hosts: Vec<child::Report>,
    pub seconds: f64,
    /// The client's own.
    pub cpu_seconds: f64,
}

impl Report<'_> {
    pub fn say(&self, console: &Console) {
        let rows = self.layers.iter().zip(&self.answer.costs).map(
            |(layer, Cost { time, bytes, round_trips, .. })| {
                let (name, shape) =
                    (layer.name.escape_debug().to_string(), format!("{:?}", layer.shape));
                let (time, bytes) = (
                    format!("{:8.1}", 1e3 * time.as_secs_f64()),
                    format!("{:>13}", HumanCount(*bytes).to_string()),
                );
                [name, layer.operator.clone(), shape, time, bytes, format!("{round_trips:11}")]
            },
        );
        let [a, b, c, d, e, f] =
            ["layer", "operator", "shape", "      ms", "        bytes", "round trips"];
        match &self.drifts {
            None => console.table([a, b, c, d, e, f], rows),
            Some(drifts) => {
                let rows =
                    rows.zip(drifts).map(|([a, b, c, d, e, f], Drift { peak, max_error, .. })| {
                        [a, b, c, d, e, f, format!("{peak:.1e}"), format!("{max_error:.1e}")]
                    });
                console.table([a, b, c, d, e, f, "largest", "error"], rows);
            }
        }

        let Settings { parties, owner, .. } = self.settings;
        let weights =
            owner.map_or("public weights".into(), |owner| format!("the weights of party {owner}"));
        console.say(format_args!(
            "{} with {weights}, by {parties} parties and a dealer",
            count(self.layers.len(), "layer")
        ));
        let (sent, received) =
            (HumanCount(self.answer.upload_bytes), HumanCount(self.answer.download_bytes));
        console.row("client", format_args!("sent {sent} bytes, and got {received}"));
        let Some((dealer, first)) = self.hosts.last().zip(self.hosts.first()) else {
            return console.row("time", format_args!("{:.3} s", self.seconds));
        };
        let (all, dealt) = (HumanCount(self.hosts_bytes()), HumanCount(dealer.bytes_sent));
        console.row("hosts", format_args!("sent {all} bytes, of which the dealer {dealt}"));
        console.row("round trips", first.round_trips);
        console.row(
            "time",
            format_args!("{:.3} s; all used {:.3} s of CPU", self.seconds, self.all_cpu_seconds()),
        );
    }

    pub fn to_json(&self) -> Value {
        let layers =
            self.layers.iter().zip(&self.answer.costs).enumerate().map(|(index, (layer, cost))| {
                let drift = self.drifts.as_ref().map(|drifts| drifts[index]);
                json!({
                    "name": layer.name,
                    "operator": layer.operator,
                    "shape": layer.shape,
                    "seconds": cost.time.as_secs_f64(),
                    "bytes_sent": cost.bytes,
                    "round_trips": cost.round_trips,
                    "peak": drift.map(|drift| drift.peak),
                    "max_error": drift.map(|drift| drift.max_error),
                })
            });
        let hosts = self.hosts.iter().map(|host| json!({ "bytes_sent": host.bytes_sent, "cpu_seconds": host.cpu_seconds, "peak_bytes": host.peak_bytes }));
        let shapes =
            self.answer.outputs.iter().map(|(name, tensor)| (name.clone(), json!(tensor.shape())));
        let first = self.hosts.first();
        json!({
            "parties": self.settings.parties,
            "private_weights": self.settings.owner.is_some(),
            "frac_bits": self.settings.precision(),
            "bound": self.settings.bound,
            "layers": Vec::from_iter(layers),
            "shapes": serde_json::Map::from_iter(shapes),
            "upload_bytes": self.answer.upload_bytes,
            "download_bytes": self.answer.download_bytes,
            "seconds": self.seconds,
            "hosts": Vec::from_iter(hosts),
            "bytes_sent": first.map(|_| self.hosts_bytes()),
            "dealer_bytes": self.hosts.last().map(|dealer| dealer.bytes_sent),
            "round_trips": first.map(|first| first.round_trips),
            "cpu_seconds": first.map(|_| self.all_cpu_seconds()),
        })
    }

    fn hosts_bytes(&self) -> u64 {
        self.hosts.iter().map(|host| host.bytes_sent).sum()
    }

    fn all_cpu_seconds(&self) -> f64 {
        self.cpu_seconds + self.hosts.iter().map(|host| host.cpu_seconds).sum::<f64>()
    }
}
