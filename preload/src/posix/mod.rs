//! The intercepted functions of libc, libstdc++ and libgomp.

mod clocks;
mod descriptors;
mod entropy;
pub mod files;
mod locks;
mod log_files;
mod overlay;
mod signals;
mod sleeps;
pub mod stdio;
pub mod threads;
