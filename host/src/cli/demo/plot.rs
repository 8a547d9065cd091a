//! The learning curves as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::training::Progress;

const SECURE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const PLAINTEXT: RGBColor = RGBColor(0xf5, 0xc1, 0x6c);

pub fn curves(history: &[Progress]) -> anyhow::Result<String> {
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (960, 380)).into_drawing_area();
    page.fill(&WHITE)?;
    let (left, right) = page.split_horizontally(480);
    let top_loss = history.iter().map(|at| at.loss.max(at.plaintext_loss)).fold(0.1, f64::max);
    panel(&left, "Held-out loss", 1.05 * top_loss, history, |at| [at.plaintext_loss, at.loss])?;
    panel(&right, "Held-out accuracy", 1.0, history, |at| [at.plaintext_accuracy, at.accuracy])?;
    page.present()?;
    drop((page, left, right));
    Ok(svg)
}

/// The curves nearly coincide, so the plaintext one is a broad band under the secure one.
fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    top: f64,
    history: &[Progress],
    values: fn(&Progress) -> [f64; 2],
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
    for (run, (label, colour, width)) in
        [("in the clear", PLAINTEXT, 7), ("secure", SECURE, 2)].into_iter().enumerate()
    {
        let style = colour.stroke_width(width);
        let points = history.iter().map(|at| (at.round, values(at)[run]));
        // A single round has no line to draw.
        let dot = if history.len() == 1 { width } else { 0 };
        chart
            .draw_series(LineSeries::new(points, style).point_size(dot))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(("sans-serif", 14))
        .draw()?;
    Ok(())
}
