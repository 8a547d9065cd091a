//! The learning curves as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::training::Progress;

const SECURE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const PLAINTEXT: RGBColor = RGBColor(0xf5, 0xc1, 0x6c);
const ATTACKED: RGBColor = RGBColor(0xcc, 0x33, 0x11);

/// A ruined model's loss is cut off here, or it would flatten the other curves.
const TOP_LOSS: f64 = 4.0;

pub fn curves(history: &[Progress], names: &[&str]) -> anyhow::Result<String> {
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (960, 380)).into_drawing_area();
    page.fill(&WHITE)?;
    let (left, right) = page.split_horizontally(480);
    let top_loss = history
        .iter()
        .flat_map(Progress::scores)
        .fold(0.1, |top, [loss, _]| loss.max(top))
        .min(TOP_LOSS);
    panel(&left, "Held-out loss", 1.05 * top_loss, history, names, 0)?;
    panel(&right, "Held-out accuracy", 1.0, history, names, 1)?;
    page.present()?;
    drop((page, left, right));
    Ok(svg)
}

/// Curves may nearly coincide, so the plaintext one is a broad band under the others.
fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    top: f64,
    history: &[Progress],
    names: &[&str],
    measure: usize,
) -> anyhow::Result<()> {
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(40)
        .build_cartesian_2d(0..history.len() as u32, 0.0..top)?;
    chart
        .configure_mesh()
        .x_desc("round")
        .label_style(("sans-serif", 14))
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .draw()?;
    for run in [1, 2, 0].into_iter().filter(|&run| run < names.len()) {
        let (colour, width) = match names[run] {
            _ if run == 1 => (PLAINTEXT, 7),
            "attacked" => (ATTACKED, 2),
            _ => (SECURE, 2),
        };
        let style = colour.stroke_width(width);
        let points = history
            .iter()
            .filter_map(|at| Some((at.round, at.scores().nth(run)?[measure].min(top))));
        // A single round has no line to draw.
        let dot = if history.len() == 1 { width } else { 0 };
        chart
            .draw_series(LineSeries::new(points, style).point_size(dot))?
            .label(names[run])
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(("sans-serif", 14))
        .draw()?;
    Ok(())
}
