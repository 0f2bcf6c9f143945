//! Renders a plot as SVG: one chart per metric, and a shared legend.

use std::io;

use itertools::Itertools;
use plotters::{coord::Shift, prelude::*, series::DashedLineSeries};

use super::{
    axis::{Axis, XAxisLayout},
    metrics::Metric,
    plot::{Plot, Series},
    statistics::Estimate,
};

/// The Okabe-Ito palette, which is colour-blind safe.
const COLORS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 17);
// Layout dimensions in pixels.
const PLOT_WIDTH: usize = 1100;
const CHART_HEIGHT: usize = 425;
const LEGEND_ROW_HEIGHT: usize = 26;
const CHARACTER_WIDTH: usize = 8;

type DrawResult<T> = Result<T, DrawingAreaErrorKind<io::Error>>;
type SvgArea<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type PixelCoordinates = (i32, i32);

enum LegendEntry<'a> {
    Series(&'a Series),
    Bound,
    ConfidenceInterval,
}

pub fn render_svg(plot: &Plot<'_>) -> DrawResult<String> {
    let legend_entries = list_legend_entries(plot);
    let max_label_length =
        legend_entries.iter().map(|entry| format_legend_label(entry).chars().count()).max().unwrap_or(0);
    let entries_per_row = ((PLOT_WIDTH - 50) / (max_label_length * CHARACTER_WIDTH + 60)).clamp(1, 4);
    let chart_row_count = plot.metrics.len().div_ceil(2);
    let height =
        chart_row_count * CHART_HEIGHT + legend_entries.len().div_ceil(entries_per_row) * LEGEND_ROW_HEIGHT + 15;

    let mut svg = String::new();
    {
        let root_area = SVGBackend::with_string(&mut svg, (PLOT_WIDTH as u32, height as u32)).into_drawing_area();
        root_area.fill(&WHITE)?;
        let (charts_area, legend_area) = root_area.split_vertically((chart_row_count * CHART_HEIGHT) as u32);
        for (area, &metric) in
            charts_area.split_evenly((chart_row_count, plot.metrics.len().min(2))).iter().zip(&plot.metrics)
        {
            draw_chart(plot, area, metric)?;
        }
        for (index, entry) in legend_entries.iter().enumerate() {
            let x = 70 + index % entries_per_row * ((PLOT_WIDTH - 50) / entries_per_row);
            draw_legend_entry(
                plot,
                &legend_area,
                entry,
                (x as i32, (12 + index / entries_per_row * LEGEND_ROW_HEIGHT) as i32),
            )?;
        }
        root_area.present()?;
    }
    Ok(svg)
}

fn draw_chart(plot: &Plot<'_>, area: &SvgArea<'_>, metric: Metric) -> DrawResult<()> {
    let x_layout = XAxisLayout::from_values(&plot.x_values);
    let build_curve = |series: &Series, metric: Metric| -> Vec<(f64, Estimate)> {
        let points =
            plot.iter_estimates(series, metric).map(|(x_value, estimate)| (x_layout.get_position(x_value), estimate));
        points.sorted_by(|left, right| left.0.total_cmp(&right.0)).collect()
    };
    let curves: Vec<_> = plot.series_samples.keys().map(|series| build_curve(series, metric)).collect();
    let simulated_series = plot.series_samples.keys().filter(|series| !series.is_mpi_run && metric.has_bound());
    let bounds: Vec<_> = simulated_series.map(|series| build_curve(series, Metric::Bound)).collect();

    let estimates = curves.iter().chain(&bounds).flatten().map(|(_, estimate)| estimate);
    let x_axis = x_layout.build_axis();
    let y_axis = Axis::from_values(
        estimates.flat_map(|estimate| [estimate.mean, estimate.mean + estimate.margin.unwrap_or(0.0)]),
    );
    let y_min = y_axis.get_range_start();
    let get_scale_suffix = |axis: &Axis| if axis.is_logarithmic { " (log scale)" } else { "" };
    let x_name = plot.x_parameter.get_column().replace('_', " ");
    let symbol_suffix =
        if plot.x_parameter.is_size() { format!(", {}", plot.x_parameter.get_short_name()) } else { String::new() };
    let x_title = format!("{x_name}{symbol_suffix}{}", get_scale_suffix(&x_axis));
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{}{}", metric.format_title(), get_scale_suffix(&y_axis)), ("sans-serif", 22))
        .margin(12)
        .margin_right(40)
        .x_label_area_size(48)
        .y_label_area_size(66)
        .build_cartesian_2d(x_axis, y_axis)?;
    let (format_x_label, format_y_label) =
        (|value: &f64| x_layout.get_label(*value), |value: &f64| (*value as f32).to_string());
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(x_title).label_style(FONT).x_label_formatter(&format_x_label).y_label_formatter(&format_y_label);
    mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.1)).draw()?;

    let list_means =
        |curve: &[(f64, Estimate)]| curve.iter().map(|&(x, estimate)| (x, estimate.mean)).collect::<Vec<_>>();
    for (series, curve) in plot.series_samples.keys().zip(&curves) {
        let style_index = get_style_index(plot, series);
        if series.is_mpi_run {
            chart.draw_series(
                list_means(curve).into_iter().map(|point| EmptyElement::at(point) + create_ring_marker(style_index)),
            )?;
        } else {
            chart.draw_series(LineSeries::new(list_means(curve), create_stroke(style_index)))?;
            chart.draw_series(
                list_means(curve).into_iter().map(|point| EmptyElement::at(point) + create_polygon_marker(style_index)),
            )?;
        }
        chart.draw_series(curve.iter().filter_map(|&(x, Estimate { mean, margin })| {
            let (lower_limit, upper_limit) = ((mean - margin?).max(y_min), mean + margin?);
            Some(PathElement::new([(x, lower_limit), (x, upper_limit)], create_stroke(style_index)))
        }))?;
        let endpoints = curve.iter().filter_map(|&(x, estimate)| {
            Some([(x, estimate.mean - estimate.margin?), (x, estimate.mean + estimate.margin?)])
        });
        let create_cap = || PathElement::new([(-5, 0), (5, 0)], create_stroke(style_index));
        chart.draw_series(
            endpoints
                .flatten()
                .filter(|endpoint| endpoint.1 >= y_min)
                .map(|endpoint| EmptyElement::at(endpoint) + create_cap()),
        )?;
    }
    for bound in bounds.iter().map(|bound| list_means(bound)).dedup() {
        chart.draw_series(DashedLineSeries::new(bound, 5, 5, BLACK.into()))?;
    }
    Ok(())
}

fn list_legend_entries<'a>(plot: &'a Plot<'_>) -> Vec<LegendEntry<'a>> {
    let has_intervals = |series| {
        plot.metrics
            .iter()
            .any(|&metric| plot.iter_estimates(series, metric).any(|(_, estimate)| estimate.margin.is_some()))
    };
    let bound_entry = plot.metrics.iter().any(|metric| metric.has_bound()).then_some(LegendEntry::Bound);
    let interval_entry = plot.series_samples.keys().any(has_intervals).then_some(LegendEntry::ConfidenceInterval);
    plot.series_samples.keys().map(LegendEntry::Series).chain(bound_entry).chain(interval_entry).collect()
}

fn format_legend_label(entry: &LegendEntry<'_>) -> String {
    match entry {
        LegendEntry::Series(Series { label, is_mpi_run: true }) => format!("{label}, under MPI"),
        LegendEntry::Series(series) => series.label.clone(),
        LegendEntry::Bound => Metric::Bound.format_title(),
        LegendEntry::ConfidenceInterval => "95% confidence".into(),
    }
}

fn draw_legend_entry(
    plot: &Plot<'_>,
    area: &SvgArea<'_>,
    entry: &LegendEntry<'_>,
    position: PixelCoordinates,
) -> DrawResult<()> {
    let label_element = EmptyElement::at(position) + Text::new(format_legend_label(entry), (24, -6), FONT);
    let create_segment =
        |start_point: PixelCoordinates, end_point: PixelCoordinates| PathElement::new([start_point, end_point], BLACK);
    match entry {
        LegendEntry::Series(series) if series.is_mpi_run => {
            area.draw(&(label_element + create_ring_marker(get_style_index(plot, series))))?
        }
        LegendEntry::Series(series) => {
            let style_index = get_style_index(plot, series);
            area.draw(
                &(label_element
                    + PathElement::new([(-16, 0), (16, 0)], create_stroke(style_index))
                    + create_polygon_marker(style_index)),
            )?;
        }
        LegendEntry::Bound => area.draw(
            &(label_element
                + create_segment((-16, 0), (-9, 0))
                + create_segment((-4, 0), (3, 0))
                + create_segment((8, 0), (15, 0))),
        )?,
        LegendEntry::ConfidenceInterval => area.draw(
            &(label_element
                + create_segment((0, -8), (0, 8))
                + create_segment((-5, -8), (5, -8))
                + create_segment((-5, 8), (5, 8))),
        )?,
    }
    Ok(())
}

/// An MPI series shares its style with the simulated series that has the same label.
fn get_style_index(plot: &Plot<'_>, series: &Series) -> usize {
    plot.series_samples.keys().map(|other| &other.label).unique().position(|label| *label == series.label).unwrap_or(0)
}

fn create_stroke(style_index: usize) -> ShapeStyle {
    COLORS[style_index % COLORS.len()].stroke_width(2)
}

fn create_ring_marker(style_index: usize) -> Circle<PixelCoordinates, i32> {
    Circle::new((0, 0), 9, create_stroke(style_index))
}

/// Creates a regular polygon, so that series are distinguishable without colour.
fn create_polygon_marker(style_index: usize) -> Polygon<PixelCoordinates> {
    let (vertex_count, rotation) = [(12, 0.0), (3, 0.5), (4, 0.0), (4, 0.125), (3, 0.0)][style_index % 5];
    let angles = (0..vertex_count)
        .map(|vertex_index| (f64::from(vertex_index) / f64::from(vertex_count) + rotation) * std::f64::consts::TAU);
    let points = angles.map(|angle| ((5.0 * angle.sin()).round() as i32, (5.0 * angle.cos()).round() as i32));
    Polygon::new(points.collect::<Vec<_>>(), create_stroke(style_index).filled())
}
