//! The command lines of the judged job.

use std::ffi::OsString;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

use crate::guild::InputError;

const MAX_RANKS: u32 = 256;
const LAUNCHERS: [&str; 3] = ["mpirun", "mpiexec", "srun"];

/// One or more commands, each for consecutive ranks.
pub struct Program {
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    pub ranks: Range<u32>,
    pub command: Vec<OsString>,
}

impl Program {
    /// Parses `COMMAND`, which has `first_rank_count` ranks, and then any `: -n RANKS COMMAND`, as `mpirun` does.
    pub fn new(first_rank_count: u32, arguments: &[OsString]) -> Result<Self, InputError> {
        let mut program = Self { parts: Vec::new() };
        for arguments in arguments.split(|argument| argument == ":") {
            let (rank_count, command) = match arguments {
                _ if program.parts.is_empty() => (Some(first_rank_count), arguments),
                [option, count, command @ ..] if option == "-n" || option == "-np" => {
                    (count.to_string_lossy().parse().ok(), command)
                }
                _ => (None, arguments),
            };
            let (Some(rank_count @ 1..=MAX_RANKS), [_, ..]) = (rank_count, command) else {
                let example = "-n 1 -- ./master : -n 4 ./worker";
                return Err(InputError(format!("give each program from 1 to {MAX_RANKS} ranks, as in {example}")));
            };
            let first_rank = program.get_rank_count();
            program.parts.push(Part { ranks: first_rank..first_rank + rank_count, command: command.to_vec() });
        }
        if program.get_rank_count() > MAX_RANKS {
            return Err(InputError(format!("judge takes at most {MAX_RANKS} ranks")));
        }
        Ok(program)
    }

    pub fn get_rank_count(&self) -> u32 {
        self.parts.last().map_or(0, |part| part.ranks.end)
    }

    /// Fails unless each command names a script or a dynamically linked executable.
    pub fn check_executables(&self) -> Result<(), InputError> {
        for name in self.parts.iter().map(|part| Path::new(&part.command[0])) {
            let problem = match which::which(name) {
                Ok(path) if is_statically_linked(path.clone()) => {
                    "is static, so it cannot be judged: link it dynamically".into()
                }
                Ok(_) if LAUNCHERS.iter().any(|launcher| name.file_stem() == Some(launcher.as_ref())) => {
                    "is a launcher, which the judge replaces: name the program itself".into()
                }
                Ok(_) => continue,
                Err(_) if which::which(Path::new(".").join(name)).is_ok() => {
                    format!("is not on the PATH: write ./{}", name.display())
                }
                Err(_) if name.exists() => "is not executable: compile it, or name its interpreter first".into(),
                Err(_) => "is missing: there is no such file".into(),
            };
            return Err(InputError(format!("the program {} {problem}", name.display())));
        }
        Ok(())
    }
}

fn is_statically_linked(path: PathBuf) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    object::File::parse(&file).is_ok_and(|executable| executable.section_by_name(".interp").is_none())
}
