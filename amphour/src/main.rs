//! The `amphour` command.

mod cli;

fn main() -> std::process::ExitCode {
    // This cannot move into a library: scripts/package gives the feature to the last crate alone.
    if cfg!(target_feature = "crt-static") {
        // SAFETY: no thread has been started yet.
        unsafe { platform::use_built_in_resolver() };
    }
    cli::main()
}
