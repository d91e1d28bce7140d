//! The commands: a file for each, which parses and prints.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
