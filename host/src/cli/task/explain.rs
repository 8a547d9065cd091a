//! A task's choices, in its user's terms.

use std::path::Path;

use hushsum::round::Task;
use hushsum::workflow::{AverageOptions, Range};
use hushsum_console::{Console, count, explain};
use hushsum_engine::text::name_of;
use indicatif::HumanCount;
use serde_json::{Value, json};

pub fn explain(task: &Task, out: Option<&Path>, console: &Console) -> Value {
    let (fields, layout) = (task.fields(), task.layout());
    let (bits, values) = (fields.ring.bits(), u64::from(layout.values()));
    let rounding = name_of(&fields.rounding);
    let upload =
        task.geometry(AverageOptions::default().segment_size).map_or(0, |sizes| sizes.report());

    match out {
        Some(out) => console.say(format_args!(
            "Wrote task {} to {}",
            hex::encode(task.digest().prefix()),
            out.display()
        )),
        None => console.say("This is the task that --out would write:"),
    }
    let tensors = count(layout.entries().len(), "tensor");
    console.row("model", format_args!("{} in {tensors}", count(values, "value")));
    let weights = match fields.max_weight {
        0 => String::new(),
        most => format!(", each of weight up to {}", HumanCount(most.into())),
    };
    let (fewest, most) =
        (HumanCount(fields.min_devices.into()), count(fields.max_devices, "device"));
    console.row("capacity", format_args!("{fewest} to {most} in a round{weights}"));
    console.row(
        "precision",
        format_args!(
            "{:.1} bits for a value at its clip bound, with {rounding} rounding",
            task.value_bits()
        ),
    );
    console.row(
        "",
        format_args!(
            "of the ring's {bits} bits, the sign takes 1 and room for the devices {:.1}",
            f64::from(fields.max_devices).log2()
        ),
    );
    if fields.max_weight > 1 {
        console.row(
            "",
            "that and the steps below are at the greatest weight; each halving costs one bit",
        );
    }
    console
        .row("upload", format_args!("{} bytes, to {}", HumanCount(upload), explain::servers(task)));
    explain::trust(task, console);
    let metrics: Vec<_> = task
        .metric_names()
        .zip(task.core().metrics())
        .map(|(name, metric)| format!("{} up to {}", name.escape_debug(), metric.bound.get()))
        .collect();
    if !metrics.is_empty() {
        console.row("metrics", metrics.join(", "));
    }
    let safeguards = explain::safeguards(task, fields.min_devices, console);
    console.say("");
    let rows = task.ranges().map(|Range { entry, clip, step }| {
        let name = entry.name.escape_debug().to_string();
        [name, name_of(&entry.role), format!("{clip:.3e}"), format!("{step:.1e}")]
    });
    console.table(["tensor", "role", "clipped at", "step"], rows);

    let tensors = task.ranges().map(|Range { entry, clip, step }| {
        json!({ "name": entry.name, "role": name_of(&entry.role), "clip": clip, "step": step })
    });
    json!({
        "out": out.map(Path::to_string_lossy),
        "digest": out.map(|_| task.digest().to_string()),
        "values": values,
        "scheme": explain::scheme(task),
        "aggregator_count": fields.aggregators.len(),
        "ring": bits,
        "frac_bits": fields.frac_bits,
        "value_bits": task.value_bits(),
        "rounding": rounding,
        "min_devices": fields.min_devices,
        "max_devices": fields.max_devices,
        "max_weight": std::num::NonZero::new(fields.max_weight),
        "report_bytes": upload,
        "safeguards": safeguards,
        "tensors": tensors.collect::<Value>(),
    })
}
