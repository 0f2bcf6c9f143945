//! Converts stack traces to the program's own source lines.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use addr2line::Loader;
use foldhash::HashMap;
use itertools::Itertools;

use super::lines::quote_line;
use super::protocol::{CallSite, StackTrace};
use super::recording::Recording;
use crate::guild::escape_control_characters;

/// Programs wrap their MPI calls, so a location also names the callers.
const MAX_SHOWN_FRAMES: usize = 3;
const MAX_SOURCE_BYTES: u64 = 4 << 20;
/// A path that contains one of these belongs to the system, a compiler or an interpreter.
const SYSTEM_PATH_PARTS: [&str; 7] =
    ["/usr/include/", "/usr/lib", "/include/c++/", "/rustc/", "/lib/python", "<frozen", "mpi/cxx/"];

pub struct SourceLocator<'a> {
    recording: &'a Recording,
    loaders: RefCell<HashMap<&'a str, Option<Loader>>>,
}

impl<'a> SourceLocator<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, loaders: RefCell::default() }
    }

    /// Returns a location such as "boat.c:25, from boat.c:70", or `None` without debug information.
    pub fn format_location(&self, rank: u32, stack: Option<&StackTrace>) -> Option<String> {
        let format_line = |(path, number): &(String, u32)| {
            format!("{}:{number}", Path::new(path).file_name().unwrap_or_default().display())
        };
        let location = self.list_own_lines(rank, stack?).iter().map(format_line).join(", from ");
        (!location.is_empty()).then(|| escape_control_characters(&location))
    }

    /// Returns the source text of each line that [`SourceLocator::format_location`] names, if its file can be read.
    pub fn read_source(&self, rank: u32, stack: Option<&StackTrace>) -> Vec<String> {
        let read_line = |(path, number): &(String, u32)| {
            // The program chooses the path, which may name a device or a pipe.
            let file = Path::new(path).is_file().then(|| File::open(path).ok())??;
            let mut lines = BufReader::new(file.take(MAX_SOURCE_BYTES)).split(b'\n');
            let line = lines.nth(number.checked_sub(1)? as usize)?.ok()?;
            Some(format!("{number}: {}", quote_line(String::from_utf8_lossy(&line).trim())))
        };
        stack.map_or(Vec::new(), |stack| self.list_own_lines(rank, stack).iter().filter_map(read_line).collect())
    }

    /// Lists the path and the line number of the innermost frames of `stack` that belong to the program.
    fn list_own_lines(&self, rank: u32, stack: &StackTrace) -> Vec<(String, u32)> {
        let lines: Vec<(String, u32)> = match stack.python_traceback.is_empty() {
            true => {
                stack.addresses.iter().flat_map(|&address| self.find_lines(rank, address).unwrap_or_default()).collect()
            }
            false => stack.python_traceback.lines().filter_map(parse_python_frame).collect(),
        };
        let own_lines = lines.into_iter().filter(|(path, _)| !SYSTEM_PATH_PARTS.iter().any(|part| path.contains(part)));
        own_lines.dedup().take(MAX_SHOWN_FRAMES).collect()
    }

    /// Returns " at " and the location of `call`, or nothing.
    pub fn format_call_location(&self, call: &CallSite) -> String {
        self.format_location(call.thread.rank, call.stack.as_deref())
            .map(|location| format!(" at {location}"))
            .unwrap_or_default()
    }

    /// Returns the lines of a return address, which are several if the call was inlined.
    fn find_lines(&self, rank: u32, address: u64) -> Option<Vec<(String, u32)>> {
        let modules = &self.recording.servers.get(rank as usize)?.modules;
        let module = modules.iter().find(|module| (module.start..module.end).contains(&address))?;
        let name = Path::new(&module.path).file_name()?.to_str()?;
        if module.path.starts_with("/lib")
            || module.path.starts_with("/usr/lib")
            || ["libmpi", "libstdc++", "libgomp", "libpython", "python3"].iter().any(|prefix| name.starts_with(prefix))
        {
            return None;
        }
        let mut loaders = self.loaders.borrow_mut();
        let loader = loaders.entry(&module.path).or_insert_with(|| Loader::new(&module.path).ok()).as_ref()?;
        let mut frames = loader.find_frames(address.checked_sub(module.bias + 1)?).ok()?;
        let locations = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| frame.location);
        Some(locations.filter_map(|location| Some((location.file?.into(), location.line?))).collect())
    }
}

/// Parses `  File "main.py", line 12 in run`.
fn parse_python_frame(line: &str) -> Option<(String, u32)> {
    let (path, rest) = line.trim().strip_prefix("File \"")?.rsplit_once("\", line ")?;
    Some((path.into(), rest.split(' ').next()?.parse().ok()?))
}
