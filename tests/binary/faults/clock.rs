//! A clock that is set to a time before 1970. Linux cannot be set so, so a library stands in for it.

use std::process::Command;

use crate::fixture::Fixture;
use crate::host::{Home, Launch};

const LIBRARY: &str = r"
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec = -86400;
    return result;
}
";

#[test]
fn clock_before_1970_is_refused_before_anything_is_sent() {
    let (server, home) = (Fixture::https(), Home::new());
    let (source, library) = (home.write("clock.c", LIBRARY), home.join("clock.so"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", &library, &source]);
    assert!(compiler.status().unwrap().success());
    for command in ["run", "check"] {
        let launch = Launch::bare().args(&[command, &server.url()]);
        let output = launch.env("LD_PRELOAD", &library).output();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(
            said.contains("before 1970") && said.contains("set the date"),
            "{said}"
        );
    }
    assert_eq!(server.connections(), 0);
}
