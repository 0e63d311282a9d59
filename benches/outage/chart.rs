//! Draws goodput and load through the overload.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::clients::Contender;
use super::server::FAULT_STARTS;
use super::simulation::Run;
use super::targets::overload;

const DIP: f64 = 10.0;
/// Colours that stay apart for colour-blind readers, and line widths.
const LINES: [(Contender, RGBColor, u32); 4] = [
    (Contender::ReqwestRetry, RGBColor(213, 94, 0), 2),
    (Contender::TowerBudget, RGBColor(230, 159, 0), 2),
    (Contender::NoRetries, RGBColor(170, 170, 170), 6),
    (Contender::Middleware, RGBColor(0, 114, 178), 2),
];

pub fn draw(path: &str) -> Result<(), Box<dyn Error>> {
    let runs = LINES.map(|(contender, ..)| overload(DIP, 800.0, 0.8, 1, false).run(contender, 1));
    let canvas = SVGBackend::new(path, (880, 600)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (top, bottom) = canvas.split_vertically(290);
    let goodput = runs.each_ref().map(Run::goodput);
    panel(
        &top,
        "Goodput: successful calls a second (shaded: capacity falls to a fifth)",
        goodput,
        false,
    )?;
    let load = runs.each_ref().map(|run| run.per_second(run.attempts.iter().copied()));
    panel(&bottom, "Load: attempts a second, for 800 calls a second", load, true)?;
    Ok(canvas.present()?)
}

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    series: [Vec<f64>; 4],
    is_last: bool,
) -> Result<(), Box<dyn Error>> {
    let ceiling = 1.08 * series.iter().flatten().copied().fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(if is_last { 44 } else { 24 })
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..series[0].len() as f64, 0.0..ceiling)?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .y_labels(6)
        .label_style(("sans-serif", 16))
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .x_desc(if is_last { "seconds" } else { "" })
        .draw()?;
    chart.draw_series([Rectangle::new(
        [(FAULT_STARTS, 0.0), (FAULT_STARTS + DIP, ceiling)],
        BLACK.mix(0.07).filled(),
    )])?;
    for ((contender, colour, width), counts) in LINES.into_iter().zip(series) {
        let style = colour.stroke_width(width);
        let points =
            counts.into_iter().enumerate().map(|(second, count)| (second as f64 + 0.5, count));
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(if contender == Contender::Middleware {
                "http-backoff"
            } else {
                contender.name()
            })
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if is_last {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::MiddleRight)
            .label_font(("sans-serif", 16))
            .background_style(WHITE)
            .draw()?;
    }
    Ok(())
}
