//! `gildia play`: serves an interactive game in which the user schedules the transitions.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{
    check::{self, ScenarioSource},
    exit::ExitStatus,
    files::FileRegistry,
    options::{TIME_SYNTAX_HELP, allow_negative_values},
    program,
    script_file::{format_script, open_trace_directory, save_script},
    serve::ServeOptions,
};
use crate::driver::{Observers, Signals, stepper::Script};
use crate::guild::Scenario;
use crate::server::{
    Game, lock_ignoring_poison,
    play_api::{GameStore, PlayApi},
};
use crate::trace::{MOVES_FILE, TraceFolder};
use crate::view::render_served_page;

const DEFAULT_SEARCH_TIME_LIMIT: Duration = Duration::from_secs(4);
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_SCRIPT_BYTES: u64 = 16 << 20;
const SCRIPT_TITLE: &str = "a game";

#[derive(clap::Args)]
#[command(after_help = format!("Durations affect only the timestamps in the game's trace. {TIME_SYNTAX_HELP}"))]
#[command(mut_args = allow_negative_values)]
pub struct Options {
    /// Load a saved game or a counterexample's moves.txt; its first line sets the guild's parameters
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["thieves", "desks", "houses", "protocol", "assign", "fault", "robberies"])]
    #[arg(conflicts_with_all = ["house_lock", "channels", "max_drops", "max_crashes", "failure_scope"])]
    script: Option<PathBuf>,
    #[command(flatten)]
    check: check::Options,
    #[command(flatten)]
    serve: ServeOptions,
}

/// Rewrites the trace and the script in the `--trace` directory after each command.
struct TraceStore {
    /// `None` without `--trace`, and after shutdown.
    directory: Mutex<Option<TraceFolder>>,
}

impl GameStore for TraceStore {
    fn format_script(&self, game: &Game) -> String {
        format_script(&game.create_header(), SCRIPT_TITLE, &game.format_transitions())
    }

    fn save_game(&self, game: &Game) -> Result<()> {
        let Some(directory) = &*lock_ignoring_poison(&self.directory) else { return Ok(()) };
        let writer = directory.recreate_writer(&game.create_header())?;
        game.notify_observers(&mut Observers::default().with(Some(writer)))?;
        save_script(directory, &self.format_script(game))
    }
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    let game = match &options.script {
        Some(path) => load_game(path, &options.check).with_context(|| path.display().to_string())?,
        None => create_game(options.check.build_scenario()?, ScenarioSource::Options, &options.check)?,
    };
    if let (Some(script), Some(directory)) = (&options.script, &options.check.trace.trace) {
        FileRegistry::new(&[script], Some(directory))?
            .resolve_output_path("--trace: its", &directory.join(MOVES_FILE))?;
    }
    let server = options.serve.bind_server()?;
    let store = TraceStore { directory: Mutex::new(open_trace_directory(&options.check.trace)?) };
    store.save_game(&game)?;
    let limits = options.check.compute_limits(DEFAULT_SEARCH_TIME_LIMIT);
    let api = Arc::new(PlayApi::new(game, store, options.check.get_goal(), limits));

    let exit_status = server.run(render_served_page("play"), api.clone(), signals, || SIGNAL_POLL_INTERVAL);
    // Locking waits for a save in progress. Dropping `trace_directory` then releases the directory lock.
    let trace_directory = lock_ignoring_poison(&api.store().directory).take();
    // Keep the old run if the game has no applied transition.
    if !api.lock_game().game.format_transitions().is_empty() {
        trace_directory.iter().try_for_each(TraceFolder::discard_old_run)?;
    }
    exit_status
}

fn create_game(scenario: Scenario, source: ScenarioSource, options: &check::Options) -> Result<Game> {
    let protocol = program::get_protocol(&scenario)?;
    Ok(Game::new(protocol, options.build_config(scenario, source)?))
}

fn load_game(path: &Path, options: &check::Options) -> Result<Game> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_SCRIPT_BYTES, "the script exceeds the size limit of {MAX_SCRIPT_BYTES} bytes");
    let script: Script = String::from_utf8_lossy(&bytes).parse()?;

    let mut scenario = script.scenario.clone();
    // A time option overrides the script's times.
    let times = options.build_scenario()?.times;
    if times != Scenario::default().times {
        scenario.times = times;
    }
    if let Ok(protocol) = program::get_protocol(&scenario) {
        protocol.get_description().apply_to_scenario(&mut scenario);
        scenario.charter.assign = script.assign.unwrap_or(protocol.get_description().policies[0]);
    }
    let mut game = create_game(scenario, ScenarioSource::Script, options)
        .with_context(|| format!("line {}", script.guild_line_number))?;
    game.apply_script(&script)?;
    Ok(game)
}
