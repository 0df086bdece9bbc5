//! Every `unsafe` block and every difference between platforms, behind safe types.
//!
//! The names below are the whole interface, and the folder of each platform defines all of them.
//! No code outside this module names a platform's crates or extension traits.

#![allow(unsafe_code)]

mod buffer;
mod child;
mod interest;
pub mod keychain;
#[cfg(not(target_os = "linux"))]
mod no_fork;
mod regular_file;

mod signal;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(target_os = "linux"))]
use no_fork as fork;
#[cfg(unix)]
use unix as platform;
#[cfg(target_os = "linux")]
use unix::fork;
#[cfg(windows)]
use windows as platform;

pub use buffer::{ReadBuffer, append, write_both};
pub use child::{ChildChange, ChildKind, Exit};
pub use fork::{FORK_IS_SAFE, Forker, adopt_child};
pub use interest::Interest;
pub use platform::arguments::hide_arguments;
pub use platform::channel::Channel;
pub use platform::children::{Process, next_child_change};
pub use platform::commands::{ProcessTree, shell, shield_from_ctrl_c};
pub use platform::descriptor::{
    Handle, hide_inherited_descriptors, raise_open_files_limit, sealed_file,
};
pub use platform::executable::Executable;
pub use platform::memory::{release_free_memory, return_large_buffers_at_once};
pub use platform::poll::{Poll, Pollable, Source};
pub use platform::process::{
    die_with_parent, exit_now, name_process, outlive_host, take_channel_from_stdin,
};
pub use platform::signals::Signals;
pub use platform::stdio::{Stream, clone_stderr, clone_stdin, take_stdout};
pub use platform::tcp::{
    limit_retransmissions, peer_is_gone, read_socket, start_connecting, unacknowledged_silence,
    write_socket,
};
pub use platform::terminal::UnlimitedLines;
pub use platform::{desktop, files, sandbox};
pub use regular_file::{open_regular, read_regular};
pub use signal::Signal;
