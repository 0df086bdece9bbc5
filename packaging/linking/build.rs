//! On Linux, has the linker put the functions that a session runs side by side.
//!
//! They are less than half of the code. Scattered, they would pull nearly all of it into memory, and
//! every new worker would fault it in again. `list-hot-functions.py` writes their list.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

const LIST: &str = "packaging/linking/hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("hot-functions.ld");
    fs::write(&script, linker_script(&fs::read_to_string(LIST)?))?;

    let argument = format!("-T{}", script.display());
    if linker_accepts(&argument, &folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    } else {
        println!(
            "cargo::warning=this toolchain cannot order functions, so sessions use more memory"
        );
    }
    Ok(())
}

/// Each function has a section of its own. A name that matches none is ignored.
fn linker_script(list: &str) -> String {
    let mut script = String::from("SECTIONS { .text.hot_functions : {\n");
    // The C library's start-up code has no such sections. Which parts of ring's C and assembly
    // run depends on the processor, so they are all taken.
    script += "*(.text) *libring*:*(.text.*)\n";
    for name in list.lines().filter(|line| !line.starts_with('#')) {
        script += &format!("*(.text.{name} .text.unlikely.{name})\n");
    }
    script += "} } INSERT AFTER .text;\n";
    // Few sessions read these crates' large tables, so they are moved away from the other constants.
    script += "SECTIONS { .rodata.rare : {\n";
    script += "*(.rodata.*brotli* .rodata.*crc32fast* .rodata.*encoding_rs*)\n";
    script + "} } INSERT AFTER .eh_frame;\n"
}

/// Links an empty program as Cargo will link ours. Not every linker knows `INSERT`.
fn linker_accepts(argument: &str, folder: &Path) -> io::Result<bool> {
    let source = folder.join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("--out-dir").arg(folder);
    rustc.args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg(format!("-Clink-arg={argument}"));
    Ok(rustc.stdout(Stdio::null()).status()?.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
