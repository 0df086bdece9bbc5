//! Faults put in the binary's way from outside: cut replies, failing system calls, low limits and a full disk.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod clock;
mod cuts;
#[cfg(target_os = "linux")]
mod full_disk;
#[cfg(target_os = "linux")]
mod rlimits;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
mod system_calls;
