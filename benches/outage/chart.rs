//! Draws what happens through an overload, and after a blip.

use std::error::Error;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::measures::Run;
use super::scenario::{DOWN, Scenario};
use super::simulation::clients::Contender;
use super::simulation::traffic::Traffic;

/// A contender, a colour that stays apart from the others for colour-blind readers, and a width.
type Line = (Contender, RGBColor, u32);
const REQWEST_RETRY: Line = (Contender::ReqwestRetry, RGBColor(213, 94, 0), 2);
const TOWER: Line = (Contender::TowerBudget, RGBColor(230, 159, 0), 2);
const NO_RETRIES: Line = (Contender::NoRetries, RGBColor(170, 170, 170), 6);
const OURS: Line = (Contender::Middleware, RGBColor(0, 114, 178), 2);

/// Two panels over the same seconds, with the fault shaded.
pub struct Chart {
    scenario: Scenario,
    lines: &'static [Line],
    panels: [Panel; 2],
}

struct Panel {
    title: &'static str,
    points: fn(&Run) -> Vec<(f64, f64)>,
}

pub fn overload() -> Chart {
    let goodput = Panel {
        title: "Goodput: successful calls a second (shaded: capacity falls to a fifth)",
        points: |run| each_second(run.goodput()),
    };
    let load = Panel {
        title: "Load: attempts a second, for 800 calls a second",
        points: |run| each_second(run.per_second(run.attempts.iter().copied())),
    };
    Chart {
        scenario: Scenario::overload(10.0, 800.0, 0.8, false),
        lines: &[REQWEST_RETRY, TOWER, NO_RETRIES, OURS],
        panels: [goodput, load],
    }
}

pub fn recovery() -> Chart {
    let waiting = Panel {
        title: "Calls under way, for 100 calls a second (shaded: the server answers 503)",
        points: |run| {
            count_over_time(run, |now| {
                run.calls.iter().filter(|call| (call.began..call.ended).contains(&now)).count()
            })
        },
    };
    let lost = Panel {
        title: "Calls lost so far",
        points: |run| {
            count_over_time(run, |now| {
                run.calls.iter().filter(|call| !call.succeeded && call.ended <= now).count()
            })
        },
    };
    Chart {
        scenario: Scenario {
            prelude: 1.0,
            aftermath: 5.0,
            ..Scenario::new(DOWN, 5.0, Traffic::Steady(100.0))
        },
        lines: &[REQWEST_RETRY, OURS],
        panels: [waiting, lost],
    }
}

fn each_second(counts: Vec<f64>) -> Vec<(f64, f64)> {
    (0..).map(|second| f64::from(second) + 0.5).zip(counts).collect()
}

fn count_over_time(run: &Run, count: impl Fn(f64) -> usize) -> Vec<(f64, f64)> {
    let times = (0..=400).map(|step| run.scenario.end() * f64::from(step) / 400.0);
    times.map(|now| (now, count(now) as f64)).collect()
}

impl Chart {
    pub fn draw(&self, path: &Path) -> Result<(), Box<dyn Error>> {
        let runs: Vec<_> = self.lines.iter().map(|line| self.scenario.run(line.0, 1)).collect();
        let canvas = SVGBackend::new(path, (880, 600)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let (top, bottom) = canvas.split_vertically(290);
        self.draw_panel(&top, &self.panels[0], &runs, false)?;
        self.draw_panel(&bottom, &self.panels[1], &runs, true)?;
        Ok(canvas.present()?)
    }

    fn draw_panel(
        &self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
        panel: &Panel,
        runs: &[Run],
        is_last: bool,
    ) -> Result<(), Box<dyn Error>> {
        let series: Vec<_> = runs.iter().map(panel.points).collect();
        let ceiling = 1.08 * series.iter().flatten().map(|point| point.1).fold(0.0, f64::max);
        let mut chart = ChartBuilder::on(area)
            .caption(panel.title, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(if is_last { 44 } else { 24 })
            .y_label_area_size(52)
            .build_cartesian_2d(0.0..self.scenario.end(), 0.0..ceiling)?;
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
        let fault = self.scenario.fault_window();
        let corners = [(fault.start, 0.0), (fault.end, ceiling)];
        chart.draw_series([Rectangle::new(corners, BLACK.mix(0.07).filled())])?;
        for (&(contender, colour, width), points) in self.lines.iter().zip(series) {
            let style = colour.stroke_width(width);
            chart
                .draw_series(LineSeries::new(points, style))?
                .label(if contender == OURS.0 { "http-backoff" } else { contender.name() })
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
}
