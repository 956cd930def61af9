//! The `tosa-u55` command.

mod cli;

/// It asks for huge pages and keeps what is freed, so a large model costs few page faults.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
