//! A task's choices, in its user's terms.

use std::path::Path;

use hushsum::round::{Scales, Task};
use hushsum::workflow::{AverageOptions, Range};
use hushsum_console::{Console, count, explain};
use hushsum_engine::text::name_of;
use indicatif::HumanCount;
use serde_json::{Value, json};

pub fn explain(task: &Task, out: Option<&Path>, console: &Console) -> Value {
    let (fields, layout) = (task.fields(), task.layout());
    let (bits, values) = (fields.ring.bits(), u64::from(layout.values()));
    let (rounding, scales) = (name_of(&fields.rounding), task.core().scales());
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
        _ if task.max_weight().is_none() => ", each of any weight".into(),
        most => format!(", each of weight up to {}", HumanCount(most.into())),
    };
    let (fewest, most) =
        (HumanCount(fields.min_devices.into()), count(fields.max_devices, "device"));
    console.row("capacity", format_args!("{fewest} to {most} in a round{weights}"));
    let errors =
        [fields.min_devices, fields.max_devices].map(|devices| task.compact_error(devices));
    let precision = match (task.core().bits(), errors) {
        (Some(bits), [Some(fewest), Some(most)]) => {
            let of = if scales == Some(Scales::Following) {
                "a device's largest value"
            } else {
                "the bound"
            };
            let [fewest, most] = [fewest, most].map(|error| explain::short(100.0 * error));
            Some(format!(
                "{bits} bits a value: a mean is off by {fewest}% of {of} with the fewest devices, \
                 and {most}% with the most"
            ))
        }
        _ => (scales == Some(Scales::Following)).then(|| {
            let bits = task.value_bits();
            format!(
                "scales follow the updates: about {bits:.0} bits for a tensor's peak, \
                 and never under 12"
            )
        }),
    };
    match precision {
        Some(text) => console.row("precision", text),
        None => explain_bounds(task, console),
    }
    console
        .row("upload", format_args!("{} bytes, to {}", HumanCount(upload), explain::servers(task)));
    explain::trust(task, console);
    let metrics: Vec<_> = task
        .metric_names()
        .zip(task.core().metrics())
        .map(|(name, metric)| match scales {
            Some(_) => name.escape_debug().to_string(),
            None => format!("{} up to {}", name.escape_debug(), metric.bound.get()),
        })
        .collect();
    if !metrics.is_empty() {
        console.row("metrics", metrics.join(", "));
    }
    let safeguards = explain::safeguards(task, task.usual_devices(), console);
    let rows = task.ranges().map(|Range { entry, clip, step }| {
        let [clip, step] = if clip.is_finite() {
            [format!("{clip:.3e}"), format!("{step:.1e}")]
        } else {
            ["never".into(), "follows".into()]
        };
        [entry.name.escape_debug().to_string(), name_of(&entry.role), clip, step]
    });
    console.say("");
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
        "scales": scales_name(scales),
        "ring": bits,
        "bits": task.core().bits().unwrap_or(bits),
        "compact_error": errors[0].zip(errors[1]),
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

pub fn scales_name(scales: Option<Scales>) -> &'static str {
    match scales {
        None => "fixed",
        Some(Scales::Stated) => "stated",
        Some(_) => "following",
    }
}

fn explain_bounds(task: &Task, console: &Console) {
    let fields = task.fields();
    let (bits, rounding, room) =
        (task.value_bits(), name_of(&fields.rounding), f64::from(fields.max_devices).log2());
    console.row(
        "precision",
        format_args!("{bits:.1} bits for a value at its clip bound, with {rounding} rounding"),
    );
    console.row(
        "",
        format_args!(
            "of the ring's {} bits, the sign takes 1 and room for the devices {room:.1}",
            fields.ring.bits()
        ),
    );
    if fields.max_weight > 1 {
        console.row(
            "",
            "that and the steps below are at the greatest weight; each halving costs one bit",
        );
    }
}
