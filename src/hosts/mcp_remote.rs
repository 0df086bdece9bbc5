//! Recognizes an entry that runs mcp-remote, and finds mcp-remote's own arguments in it.

use std::collections::BTreeMap;

use super::launcher::{self, is_package, program_name};

const PACKAGE: &str = "mcp-remote";

/// The flags of mcp-remote 0.18.3. It takes none in the form `--name=value`.
const FLAGS: &str = "--allow-http --auth-success-url --auth-timeout --authorize-param \
    --body-timeout --callback-path --client-credentials --client-metadata-url --connect-timeout \
    --debug --device-code --disable-cookies --disable-resource-parameter --enable-proxy --header \
    --header-file --headers-timeout --host --ignore-tool --ipv4 --keep-alive --ping-interval \
    --protocol --resource --silent --static-oauth-client-info --static-oauth-client-metadata \
    --token-endpoint --transport --use-id-token --authorization-server --bind-host \
    --header-command --header-command-timeout --no-oauth --skip-issuer-metadata-validation";

/// Those of which it takes every value. Of any other it takes the first, and we take the last.
const REPEATABLE_FLAGS: [&str; 4] = [
    "--header",
    "--header-file",
    "--ignore-tool",
    "--authorize-param",
];

/// A command line that starts mcp-remote, in its two parts.
#[derive(Debug, PartialEq)]
pub struct Invocation {
    /// The program and the words that start mcp-remote, such as `npx -y mcp-remote`.
    pub launcher: Vec<String>,
    pub arguments: Vec<String>,
}

impl Invocation {
    /// A flag of the launcher's that may change what the bridge does.
    pub fn unknown_flag(&self) -> Option<&str> {
        launcher::unknown_flag(&self.launcher)
    }
}

/// `None` unless the command simply launches mcp-remote.
pub fn invocation(command: &str, args: &[String]) -> Option<Invocation> {
    invocation_of(PACKAGE, command, args)
}

/// The same for another bridge's package.
pub fn invocation_of(package: &str, command: &str, args: &[String]) -> Option<Invocation> {
    let split = |line: &str| {
        line.split_whitespace()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    // Cursor accepts a whole command line as the command.
    if !has_quoting(command)
        && let Some(found) = divide(package, [&split(command), args].concat())
    {
        return Some(found);
    }
    if command.contains("://") {
        return None;
    }
    // Otherwise the command is a single path, which may have spaces in it.
    let mut words = vec![command.to_owned()];
    match args {
        // `cmd` takes a whole command line as one argument.
        [switch, line] if program_name(command) == "cmd" && !has_quoting(line) => {
            words.push(switch.clone());
            words.extend(split(line));
        }
        _ => words.extend_from_slice(args),
    }
    divide(package, words)
}

pub fn has_flag(word: &str) -> bool {
    FLAGS.split(' ').any(|flag| flag == word)
}

/// A flag that takes one value, and is given two.
pub fn repeated_flag(arguments: &[String]) -> Option<&str> {
    let mut values = BTreeMap::new();
    for (flag, value) in arguments.iter().zip(arguments.iter().skip(1)) {
        let takes_one = has_flag(flag) && !REPEATABLE_FLAGS.contains(&flag.as_str());
        if takes_one && !has_flag(value) && *values.entry(flag).or_insert(value) != value {
            return Some(flag);
        }
    }
    None
}

/// Whether the command has quotes or backslashes. Hosts differ in how they split such a command.
pub fn has_quoting(command: &str) -> bool {
    command.contains(['"', '\'', '\\'])
}

/// Whether mcp-remote is named at all, as inside `sh -c` or behind `docker run`.
pub fn is_mentioned(command: &str, args: &[String]) -> bool {
    mentions(PACKAGE, command, args)
}

/// The same for another bridge's package.
pub fn mentions(package: &str, command: &str, args: &[String]) -> bool {
    let words = args
        .iter()
        .map(String::as_str)
        .chain([command])
        .flat_map(str::split_whitespace);
    words
        .filter(|word| !word.contains("://"))
        .flat_map(|word| word.split(['/', '\\']))
        .any(|part| is_package(&program_name(part), package))
}

fn divide(package: &str, mut words: Vec<String>) -> Option<Invocation> {
    let mut arguments = words.split_off(launcher::length(&words, package)?);
    // The `--` of `npm exec` may also follow the URL.
    arguments.retain(|word| word != "--");
    Some(Invocation {
        launcher: words,
        arguments,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments_in(line: &str) -> Option<String> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        let found = invocation(&words[0], &words[1..]);
        assert_eq!(found, invocation(line, &[]), "as one command line");
        found.map(|found| found.arguments.join(" "))
    }

    #[test]
    fn cmd_may_get_the_whole_line_as_one_argument() {
        let args = ["/c", "npx -y mcp-remote URL --debug"].map(String::from);
        let found = invocation("cmd.exe", &args).unwrap();
        assert_eq!(found.launcher.join(" "), "cmd.exe /c npx -y mcp-remote");
        assert_eq!(found.arguments, ["URL", "--debug"]);
    }

    #[test]
    fn every_launcher_is_seen_through() {
        for launcher in [
            "npx mcp-remote",
            "cmd /c npx -y mcp-remote",
            "/opt/homebrew/bin/npx -y mcp-remote@latest",
            "npx --yes --registry https://registry.example mcp-remote@0.1.29",
            "npx -p mcp-remote@next mcp-remote",
            "npm exec -y -- mcp-remote",
            "npm x mcp-remote --",
            "bunx --bun mcp-remote",
            "bun x mcp-remote",
            "pnpm --silent dlx mcp-remote@^0.15",
            "yarn dlx -q mcp-remote",
            "/usr/local/bin/mcp-remote",
            "node /usr/lib/node_modules/mcp-remote/dist/proxy.js",
        ] {
            assert_eq!(
                arguments_in(&format!("{launcher} URL --debug")).as_deref(),
                Some("URL --debug"),
                "{launcher}"
            );
        }
    }

    #[test]
    fn lookalikes_and_wrappers_are_not_taken() {
        for line in [
            "npx -p mcp-remote mcp-remote-client URL",
            "npx @someone/mcp-remote URL",
            "npx envmcp npx mcp-remote URL",
            "pnpm run mcp-remote",
            "docker run -i mcp-remote URL",
            "npx",
        ] {
            assert_eq!(arguments_in(line), None, "{line}");
        }
    }
}
