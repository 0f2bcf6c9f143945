//! The `moves.txt` file in a trace directory, which `play --script` reads.

use anyhow::{Result, ensure};

use super::{files::FileRegistry, options::TraceOptions};
use crate::driver::stepper::Script;
use crate::trace::{Header, MOVES_FILE, TraceFolder, has_unrelated_file, parse_run_id};

/// Opens the directory of `--trace` for a command that always writes a script, and backs up its old run.
pub fn open_trace_directory(options: &TraceOptions) -> Result<Option<TraceFolder>> {
    let Some(directory) = options.open_directory()? else { return Ok(None) };
    ensure!(
        !has_unrelated_file(directory.get_path(), MOVES_FILE),
        "--trace {} contains a {MOVES_FILE} that does not belong to its run: move it, or name another directory",
        directory.get_path().display()
    );
    directory.back_up_old_run()?;
    Ok(Some(directory))
}

/// Formats a script. The embedded run id marks the file for deletion when its run is replaced.
pub fn format_script(header: &Header, title: &str, script_lines: &str) -> String {
    let trace_run_id = header.run_id.as_ref().and_then(parse_run_id).unwrap_or_default();
    let guild_line = header.scenario.as_ref().map(Script::format_guild_line).unwrap_or_default();
    format!("{guild_line}\n# The moves of run {trace_run_id}: {title}.\n{script_lines}")
}

pub fn save_script(directory: &TraceFolder, script: &str) -> Result<()> {
    let file = FileRegistry::new(&[], None)?.register_output("--trace", &directory.get_path().join(MOVES_FILE))?;
    file.write_all(|writer| writer.write_all(script.as_bytes()))
}
