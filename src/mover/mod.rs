//! The program that copies a volume. It knows nothing of Kubernetes. `docs/mover.md` describes it.

#[cfg(target_os = "linux")]
mod linux;
pub(crate) mod report;

#[cfg(target_os = "linux")]
pub(crate) use linux::main;

#[cfg(not(target_os = "linux"))]
pub(crate) fn main() -> std::process::ExitCode {
    eprintln!("The mover runs only on Linux.");
    std::process::ExitCode::FAILURE
}
