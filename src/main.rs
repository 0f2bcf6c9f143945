//! The `gildia` command.

fn main() -> std::process::ExitCode {
    gildia::cli::main()
}
