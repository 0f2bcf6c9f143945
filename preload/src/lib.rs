//! The library that `gildia judge` preloads into the judged program. It runs one thread of the whole job at a time,
//! under a virtual clock.
//!
//! Each module imports only those above it:
//!
//! | module | responsibility |
//! |---|---|
//! | `protocol` | The data that the judge and this library exchange |
//! | `simulation` | Scheduling, message matching and the adversary: safe code, with no process or thread |
//! | `runtime` | Intercepting a call, and switching between real threads |
//! | `posix`, `mpi` | The intercepted functions |
//! | `server` | Forking and terminating the ranks of each run |

#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
// Unit tests run without interposition, so they use only the pure modules.
#![cfg_attr(test, allow(dead_code, unused_imports))]

mod protocol;
mod simulation;

#[cfg(not(test))]
#[allow(unsafe_code)]
#[macro_use]
mod runtime;

#[cfg(not(test))]
#[allow(unsafe_code)]
mod mpi;
#[cfg(not(test))]
#[allow(unsafe_code)]
mod posix;
#[cfg(not(test))]
#[allow(unsafe_code)]
mod server;
