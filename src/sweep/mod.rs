//! Simulations over a grid of scenarios: scheduling, statistics and plots.

mod axis;
mod chart;
mod dimension;
mod grid;
mod metrics;
mod overlay;
mod plot;
mod row;
mod scheduler;
mod statistics;

pub use chart::render_svg;
pub use dimension::{Dimension, Parameter, Setting, SizeExpression};
pub use grid::{Grid, MAX_RUN_COUNT};
pub use metrics::Metric;
pub use overlay::OverlayError;
pub use plot::{MAX_SERIES_COUNT, Plot};
pub use row::{Row, format_csv_line};
pub use scheduler::{FinishedRun, start_workers};
