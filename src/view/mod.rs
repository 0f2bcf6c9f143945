//! Trace visualization: the replay page, and exports to Perfetto and ShiViz.

mod context_events;
mod discarded_prefix;
mod event_columns;
mod event_order;
mod findings;
mod page;
mod page_data;
mod perfetto;
mod shiviz;
mod state_deltas;
mod timeline;
mod visit_layout;

use std::io::{self, Write};

pub use discarded_prefix::DiscardedPrefix;
pub use findings::Findings;
pub use page::{is_page, render_served_page};
pub use page_data::PageData;
pub use timeline::{Timeline, TimelineError};

/// An output format for a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// The replay page, in one HTML file
    #[cfg_attr(feature = "cli", value(skip))]
    Page,
    /// Chrome trace JSON, for ui.perfetto.dev
    Perfetto,
    /// A log with vector clocks, for ShiViz
    Shiviz,
}

impl Format {
    /// Writes `timeline` to `output` in this format.
    pub fn write_timeline(self, timeline: &Timeline<'_>, output: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Page => page::write_timeline(timeline, output),
            Self::Perfetto => perfetto::write_timeline(timeline, output),
            Self::Shiviz => shiviz::write_timeline(timeline, output),
        }
    }

    /// Returns the maximum event count that the format's viewer loads in reasonable time.
    fn get_event_limit(self, thief_count: u32) -> usize {
        match self {
            Self::Page => 2_000_000,
            Self::Perfetto => 20_000_000,
            // ShiViz's parser takes quadratic time, and each vector clock has `thief_count` components.
            Self::Shiviz => 100_000.min(20_000_000 / thief_count as usize),
        }
    }
}
