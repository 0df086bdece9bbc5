//! Finds which package a command line starts, behind launchers such as `npx -y` and `cmd /c`.

/// The flags of `npx` and similar launchers that take the next word as their value.
const FLAGS_WITH_VALUE: [&str; 14] = [
    "-p",
    "--package",
    "--registry",
    "--cache",
    "--node-options",
    "--from",
    "--python",
    "--with",
    "--index",
    "--index-url",
    "--default-index",
    "--extra-index-url",
    "--spec",
    "--prerelease",
];
/// Their other flags that change how a package is fetched or run, and nothing that it sends.
const HARMLESS_FLAGS: &str = "-- -y --yes -q --quiet -s --silent --loglevel --no-install --offline \
    --prefer-offline --prefer-online --ignore-existing --ignore-scripts --no-cache --refresh \
    --isolated --no-progress --native-tls --bun --no-warnings --no-deprecation \
    --max-old-space-size --use-system-ca";
pub const WINDOWS_EXTENSIONS: [&str; 3] = [".exe", ".cmd", ".bat"];

/// How many of `words` it takes to start `package`, the program included. The rest are the
/// package's own arguments. `None` unless the words simply start that package.
pub fn length(words: &[String], package: &str) -> Option<usize> {
    let mut rest = words.iter().map(String::as_str);
    let mut program = program_name(rest.next()?);
    if program == "cmd" {
        // Without `cmd`, the arguments would mean something else.
        if words.iter().skip(1).any(|word| has_cmd_syntax(word)) {
            return None;
        }
        rest.find(|switch| switch.eq_ignore_ascii_case("/c"))?;
        program = program_name(rest.next()?);
    }
    let is_package = |word: &str| is_package(word, package);
    let starts_package = match program.as_str() {
        "npx" | "bunx" | "pnpx" | "uvx" => is_package(next_operand(&mut rest)?),
        "npm" | "pnpm" | "yarn" | "bun" => {
            let subcommand = next_operand(&mut rest)?;
            ["dlx", "exec", "x"].contains(&subcommand) && is_package(next_operand(&mut rest)?)
        }
        "uv" | "pipx" => {
            let mut subcommand = next_operand(&mut rest)?;
            if subcommand == "tool" {
                subcommand = next_operand(&mut rest)?;
            }
            subcommand == "run" && is_package(next_operand(&mut rest)?)
        }
        "node" => {
            let script = next_operand(&mut rest)?.replace('\\', "/");
            let script = script.strip_suffix("/dist/proxy.js").unwrap_or(&script);
            program_name(script) == package
        }
        other => other == package,
    };
    if !starts_package {
        return None;
    }
    let mut rest = rest.peekable();
    // `npm exec` wants a `--` before the program's own flags.
    rest.next_if_eq(&"--");
    Some(words.len() - rest.count())
}

/// The first flag in a launcher's words that may change what the package does, as `--env-file` would.
pub fn unknown_flag(launcher: &[String]) -> Option<&str> {
    let is_known = |name: &str| {
        FLAGS_WITH_VALUE.contains(&name) || HARMLESS_FLAGS.split(' ').any(|flag| flag == name)
    };
    let mut names = launcher.iter().filter_map(|word| word.split('=').next());
    names.find(|name| name.starts_with('-') && !is_known(name))
}

/// The last part of a Unix or Windows path, in lower case and without a Windows extension.
pub fn program_name(path: &str) -> String {
    let file = path.trim_matches('"').rsplit(['/', '\\']).next();
    let file = file.unwrap_or_default().to_lowercase();
    let mut extensions = WINDOWS_EXTENSIONS.iter();
    let stem = extensions.find_map(|extension| file.strip_suffix(extension));
    stem.unwrap_or(&file).to_owned()
}

/// Whether `word` names the package, alone or with a version as npm or pip writes one.
pub fn is_package(word: &str, package: &str) -> bool {
    word.split(['@', '=', '<', '>', '~', '!', '[']).next() == Some(package)
}

/// Whether `cmd` would act on a part of `word`: an operator, an escape or a `%VARIABLE%`.
fn has_cmd_syntax(word: &str) -> bool {
    let is_name = |text: &str| {
        let is_escaped_byte = text.bytes().take(2).all(|byte| byte.is_ascii_hexdigit());
        let has_name_characters = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        has_name_characters && !(is_escaped_byte && text.starts_with(char::is_numeric))
    };
    let pieces: Vec<_> = word.split('%').collect();
    let has_variable = match pieces.as_slice() {
        [_, between @ .., _] => between.iter().any(|piece| is_name(piece)),
        _ => false,
    };
    has_variable || word.contains(['^', '&', '|', '<', '>'])
}

/// The next word that is neither one of the launcher's flags nor such a flag's value.
fn next_operand<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<&'a str> {
    loop {
        let word = words.next()?;
        if FLAGS_WITH_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some(word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn length_with(launcher: &[&str], url: &str) -> Option<usize> {
        let words = launcher.iter().chain([&url]).map(|word| word.to_string());
        length(&words.collect::<Vec<_>>(), "mcp-remote")
    }

    #[test]
    fn windows_launchers_and_paths_with_spaces_are_seen_through() {
        let npx = r"C:\Program Files\nodejs\npx.cmd";
        let script = r"C:\Users\A B\node_modules\mcp-remote\dist\proxy.js";
        for launcher in [
            &["cmd", "/c", "npx", "-y", "mcp-remote"][..],
            &[
                r"C:\Windows\System32\CMD.EXE",
                "/d",
                "/s",
                "/C",
                npx,
                "mcp-remote@latest",
            ],
            &["npx.cmd", "mcp-remote"],
            &[npx, "-y", "mcp-remote"],
            &[&format!("\"{npx}\""), "mcp-remote"],
            &[r"C:\Users\A B\AppData\Roaming\npm\mcp-remote.cmd"],
            &[r"C:\Program Files\nodejs\node.exe", script],
        ] {
            let length = length_with(launcher, "https://a.test/a%20b%2Fc");
            assert_eq!(length, Some(launcher.len()), "{launcher:?}");
        }
    }

    #[test]
    fn line_that_cmd_itself_acts_on_is_not_taken() {
        for url in ["https://%SERVER%/mcp", "https://a.test/?a=1^&b=2"] {
            assert_eq!(length_with(&["cmd", "/c", "npx", "mcp-remote"], url), None);
            assert_eq!(length_with(&["npx.cmd", "mcp-remote"], url), Some(2));
        }
        assert_eq!(
            length_with(&["cmd", "/k", "npx", "mcp-remote"], "URL"),
            None
        );
    }
}
