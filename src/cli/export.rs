//! `gildia export`.

use crate::view::Format;
use anyhow::Result;

use super::{exit::ExitStatus, view};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    view: view::Options,

    /// The output format
    #[arg(long)]
    format: Format,
}

pub fn run_command(options: &Options) -> Result<ExitStatus> {
    view::write_view(&options.view, options.format)
}
