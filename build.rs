//! Compiles the shared library that `gildia judge` embeds and preloads into the judged program.
//!
//! Stable Cargo cannot depend on a `cdylib`, and a packaged crate has no workspace, so this runs Cargo on a copy of
//! the library's manifest.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const MANIFEST: &str = r#"
[package]
name = "gildia-preload"
edition = "2024"

[lib]
path = SOURCE_PATH
crate-type = ["cdylib"]

[dependencies]
libc = "0.2.170"

[profile.release]
opt-level = 2
panic = "abort"
strip = "debuginfo"

[workspace]
"#;

fn read_variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=preload/src");
    let output_directory = PathBuf::from(read_variable("OUT_DIR"));
    let is_supported = read_variable("CARGO_CFG_TARGET_OS") == "linux"
        && read_variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && ["x86_64", "aarch64"].contains(&read_variable("CARGO_CFG_TARGET_ARCH").as_str());
    let is_needed = is_supported && env::var_os("CARGO_FEATURE_CLI").is_some();
    let library = if is_needed { build_library(&output_directory)? } else { Vec::new() };
    fs::write(output_directory.join("preload.so"), library)
}

fn build_library(directory: &Path) -> io::Result<Vec<u8>> {
    let (manifest_path, target) = (directory.join("Cargo.toml"), read_variable("TARGET"));
    let source_path = env::current_dir()?.join("preload/src/lib.rs");
    fs::write(&manifest_path, MANIFEST.replace("SOURCE_PATH", &format!("{source_path:?}")))?;

    let mut cargo = Command::new(read_variable("CARGO"));
    // The outer build has already downloaded `libc`.
    cargo.args(["build", "--release", "--offline", "--target", &target]);
    cargo.arg("--manifest-path").arg(manifest_path).arg("--target-dir").arg(directory);
    // The outer flags and linters are meant for gildia's own process. `pthread_cancel` needs the unwind tables.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-unwind-tables").env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env("CARGO_BUILD_BUILD_DIR", directory);
    let status = cargo.status()?;
    if !status.success() {
        return Err(io::Error::other(format!("cannot compile preload/src/lib.rs: cargo ended with {status}")));
    }
    fs::read(directory.join(target).join("release/libgildia_preload.so"))
}
