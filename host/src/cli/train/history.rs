//! A training's rounds as CSV and as SVG.

use std::collections::{BTreeMap, BTreeSet};

use hushsum::service::Outcome;
use hushsum_engine::text::printable;
use plotters::coord::Shift;
use plotters::prelude::*;

const PANEL: (u32, u32) = (480, 320);

/// One kind of means in an outcome, and what goes before their names.
type Means = (&'static str, fn(&Outcome) -> &BTreeMap<String, f64>);
const OF_TRAINING: Means = ("mean", |outcome| &outcome.metrics);
const OF_EVALUATION: Means = ("evaluated", |outcome| &outcome.evaluation);

/// Their names, which may change with the task.
fn names(history: &[Outcome], (_, of): Means) -> BTreeSet<&str> {
    history.iter().flat_map(|outcome| of(outcome).keys()).map(String::as_str).collect()
}

pub fn csv(history: &[Outcome]) -> anyhow::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let [metrics, evaluated] = [OF_TRAINING, OF_EVALUATION].map(|means| names(history, means));
    // After a prefix, no name can be a spreadsheet's formula.
    let titles = |prefix: &str, names: &BTreeSet<&str>| {
        Vec::from_iter(names.iter().map(|name| format!("{prefix}_{}", printable(name))))
    };
    let head = ["round", "counted", "roster", "refused", "rejected", "weight", "seconds"];
    csv.serialize((
        head,
        titles(OF_TRAINING.0, &metrics),
        ["repeats", "clipped", "bits"],
        titles(OF_EVALUATION.0, &evaluated),
    ))?;
    for it in history {
        let means = Vec::from_iter(metrics.iter().map(|name| it.metrics.get(*name)));
        let evaluation = Vec::from_iter(evaluated.iter().map(|name| it.evaluation.get(*name)));
        let counts =
            (it.round, it.counted, it.roster, it.refused, it.rejected, it.weight, it.seconds);
        csv.serialize((counts, means, (it.repeats, it.clipped, it.bits), evaluation))?;
    }
    Ok(csv.into_inner()?)
}

/// A panel for the devices, and one for each metric.
pub fn svg(history: &[Outcome]) -> anyhow::Result<String> {
    let named = |means| names(history, means).into_iter().map(move |name| (means, name));
    let (mut svg, names) =
        (String::new(), Vec::from_iter([OF_TRAINING, OF_EVALUATION].into_iter().flat_map(named)));
    let (columns, rows) = ((1 + names.len()).min(2), (1 + names.len()).div_ceil(2));
    let page = SVGBackend::with_string(&mut svg, (columns as u32 * PANEL.0, rows as u32 * PANEL.1))
        .into_drawing_area();
    page.fill(&WHITE)?;
    let areas = page.split_evenly((rows, columns));
    panel(&areas[0], "devices counted", history, |outcome| Some(outcome.counted.into()))?;
    for (area, ((prefix, of), name)) in areas[1..].iter().zip(names) {
        panel(area, &format!("{prefix} {}", name.escape_debug()), history, |outcome| {
            of(outcome).get(name).copied()
        })?;
    }
    page.present()?;
    drop((page, areas));
    Ok(svg)
}

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    history: &[Outcome],
    value: impl Fn(&Outcome) -> Option<f64>,
) -> anyhow::Result<()> {
    let points = Vec::from_iter(
        (1..).zip(history).filter_map(|(place, outcome)| Some((place, value(outcome)?))),
    );
    let (low, high) =
        points.iter().fold((0f64, 0f64), |(low, high), &(_, y)| (low.min(y), high.max(y)));
    let margin = if high > low { 0.05 * (high - low) } else { 1.0 };
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(0..history.len() as u32, low..high + margin)?;
    chart
        .configure_mesh()
        .x_desc("rounds applied")
        .label_style(("sans-serif", 14))
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .draw()?;
    // A single round has no line to draw.
    let dot = if points.len() == 1 { 3 } else { 0 };
    chart.draw_series(
        LineSeries::new(points, RGBColor(0x00, 0x72, 0xb2).stroke_width(2)).point_size(dot),
    )?;
    Ok(())
}
