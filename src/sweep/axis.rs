//! Chart axes, with a logarithmic scale if the values span a wide range.

use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;
use plotters::coord::{
    ranged1d::{DefaultFormatting, KeyPointHint, Ranged},
    types::RangedCoordf64,
};

use crate::guild::DurationDistribution;

pub struct Axis {
    range: Range<f64>,
    pub is_logarithmic: bool,
    ticks: Vec<f64>,
}

impl Axis {
    pub fn get_range_start(&self) -> f64 {
        self.range.start
    }

    /// Creates a y axis for `values`: linear from zero, or logarithmic between powers of ten.
    pub fn from_values(values: impl Iterator<Item = f64>) -> Self {
        let (min, max) = compute_extent(values);
        if min > 0.0 && max > 100.0 * min {
            let (min_exponent, max_exponent) = (min.log10().floor() as i32, max.log10().ceil() as i32);
            let ticks = (min_exponent..=max_exponent).map(|exponent| 10f64.powi(exponent)).collect();
            return Self { range: 10f64.powi(min_exponent)..10f64.powi(max_exponent), is_logarithmic: true, ticks };
        }
        let range = 0.0..if max > 0.0 { max * 1.1 } else { 1.0 };
        Self { ticks: RangedCoordf64::from(range.clone()).key_points(8), range, is_logarithmic: false }
    }
}

/// The positions of a parameter's values on the x axis.
pub struct XAxisLayout<'a> {
    positions: IndexMap<&'a str, f64>,
    is_logarithmic: bool,
}

impl<'a> XAxisLayout<'a> {
    /// Positions each size at its value, and each distribution at its mean. Falls back to even spacing if two positions
    /// are equal, or if a logarithmic scale would have to include zero.
    pub fn from_values(values: &'a [String]) -> Self {
        let parse_magnitude = |text: &str| {
            text.parse()
                .or_else(|_| text.parse().map(|distribution: DurationDistribution| distribution.get_mean() as f64))
        };
        let magnitudes: Vec<f64> = values.iter().map(|text| parse_magnitude(text).unwrap_or(0.0)).collect();
        let (min, max) = compute_extent(magnitudes.iter().copied().filter(|&magnitude| magnitude > 0.0));
        let is_wide_range = max >= 16.0 * min && magnitudes.len() as f64 <= (max - min) / min;
        let is_evenly_spaced = !magnitudes.iter().map(|number| number.to_bits()).all_unique()
            || (is_wide_range && magnitudes.contains(&0.0));
        let positions =
            if is_evenly_spaced { (0..values.len()).map(|index| index as f64).collect() } else { magnitudes };
        let mut positions: IndexMap<_, _> = values.iter().map(String::as_str).zip(positions).collect();
        positions.sort_by(|_, left, _, right| left.total_cmp(right));
        Self { positions, is_logarithmic: is_wide_range && !is_evenly_spaced }
    }

    pub fn get_position(&self, value: &str) -> f64 {
        self.positions[value]
    }

    pub fn get_label(&self, position: f64) -> String {
        self.positions
            .iter()
            .find(|&(_, &tick_position)| tick_position == position)
            .map_or("", |(value, _)| value)
            .into()
    }

    /// Builds the axis with a tick at each value whose label does not overlap the previous label.
    pub fn build_axis(&self) -> Axis {
        const AXIS_WIDTH_CHARACTERS: f64 = 50.0;
        let apply_scale = |position: f64| if self.is_logarithmic { position.ln() } else { position };
        let (min, max) = compute_extent(self.positions.values().copied());
        let (mut ticks, mut previous_label_end) = (Vec::new(), f64::NEG_INFINITY);
        for (value, &position) in &self.positions {
            let label_center = (apply_scale(position) - apply_scale(min)) / (apply_scale(max) - apply_scale(min))
                * AXIS_WIDTH_CHARACTERS;
            let half_width = (value.len() + 1) as f64 / 2.0;
            if label_center - half_width >= previous_label_end {
                ticks.push(position);
                previous_label_end = label_center + half_width;
            }
        }
        Axis { range: min..max, is_logarithmic: self.is_logarithmic, ticks }
    }
}

fn compute_extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, 0.0), |(min, max), value| (value.min(min), value.max(max)))
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixel_range: (i32, i32)) -> i32 {
        let apply_scale = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        RangedCoordf64::from(apply_scale(self.range.start)..apply_scale(self.range.end))
            .map(&apply_scale(*value), pixel_range)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
