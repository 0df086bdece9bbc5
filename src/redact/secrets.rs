//! The secrets of one request, and the spellings in which a server may echo them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use aho_corasick::packed::Searcher;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::escapes::unescape;
use super::mask::{SHORTEST_INSIDE_WORDS, mask_json, mask_message, mask_text};
use super::names::is_secret_name;
use super::secret::{MASK, Secret};
use super::url::Url;
use super::url_secrets::{UrlPart, replace_url_secrets};
use crate::rpc::{Json, JsonBuf, Message};

/// A shorter value, as in `?v=2`, is no secret, and masking it would shred the message.
pub const SHORTEST_SECRET: usize = 4;
/// A shorter credential, such as `test`, may well be an ordinary part of a result.
const SHORTEST_IN_RESULTS: usize = 16;
/// How much of a spelling is enough to tell that a message does not hold it.
const CLUE_BYTES: usize = 16;
const CLUES_PER_SPELLING: usize = 3;
/// In a smaller message, a search for each clue is quicker than setting up one for all.
const SMALLEST_FOR_ONE_PASS: usize = 64 * 1024;

/// The values to mask.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// Whatever may be secret. It is masked in errors and logs.
    any: Vec<Secret>,
    /// Those of them that are surely credentials. They are masked in every message.
    credentials: Vec<Secret>,
    /// Worked out when they are first needed, which is before the request leaves.
    #[serde(skip)]
    spellings: OnceCell<Spellings>,
}

#[derive(Clone)]
pub(super) struct Spellings {
    pub any: Vec<String>,
    pub credentials: Vec<String>,
}

impl fmt::Debug for Spellings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

impl Secrets {
    /// Adds a value that may be a secret.
    pub fn add(&mut self, secret: &str) {
        self.add_as(secret, false);
    }

    /// Adds a token, a key or a password. It may be a header's whole value, scheme and all.
    pub fn add_credential(&mut self, value: &str) {
        self.add_with_parts(value, true);
    }

    pub fn add_header(&mut self, name: &str, value: &str) {
        self.add_with_parts(value, is_secret_name(name));
    }

    /// Adds a URL's user part, its query values and the tokens in its path, as written and decoded.
    pub fn add_url(&mut self, url: &Url) {
        replace_url_secrets(url.expose(), |part, text| {
            match part {
                UrlPart::User => {
                    let (user, password) = text.split_once(':').unwrap_or((text, ""));
                    self.add_encoded(user, password.is_empty());
                    self.add_encoded(password, true);
                }
                // It is no sure credential, since it may be a workspace's id.
                UrlPart::PathToken => {
                    self.add_encoded(text, false);
                    // Of `key=<token>`, a server may echo the value alone.
                    if let Some((name, value)) = text.split_once('=') {
                        self.add_encoded(value, is_secret_name(name));
                    }
                }
                UrlPart::QueryValue(name) => self.add_encoded(text, is_secret_name(name)),
                UrlPart::BareQuery => {
                    self.add_encoded(text, false);
                    self.add_encoded(text.trim_end_matches('='), false);
                }
            }
            String::new()
        });
    }

    /// Masks each secret in `text`.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spellings = &self.spellings().any;
        mask_text(text, &|text| find(spellings, text))
    }

    /// Masks the strings of a JSON value, whatever escapes they use. `None` if none held a secret.
    pub fn json(&self, value: Json<'_>) -> Option<JsonBuf> {
        let spellings = &self.spellings().any;
        mask_json(value, &|text| find(spellings, text), &[])
    }

    /// Masks a server's message: any secret in its errors and logs, and credentials everywhere.
    pub fn message(&self, message: Message) -> Message {
        if self.any.is_empty() {
            return message;
        }
        let Spellings { any, credentials } = self.spellings();
        let find_any = |text: &str| find(any, text);
        if !may_hold(message.json().as_bytes(), credentials) {
            return mask_message(message, &find_any, None);
        }
        mask_message(message, &find_any, Some(&|text| find(credentials, text)))
    }

    pub(super) fn spellings(&self) -> &Spellings {
        self.spellings.get_or_init(|| {
            let credentials = spellings(&self.credentials);
            let mut others = self.any.clone();
            others.retain(|secret| !self.credentials.contains(secret));
            let mut any = spellings(&others);
            any.extend_from_slice(&credentials);
            Spellings { any, credentials }
        })
    }

    /// Adds a header's value, and the parts that a server may echo by themselves: what follows the
    /// scheme, the password of a `Basic` credential, and the value of each `name=value`.
    fn add_with_parts(&mut self, value: &str, is_credential: bool) {
        let (scheme, token) = match value.split_once(' ') {
            Some((scheme, token)) if scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                (scheme.to_ascii_lowercase(), token.trim())
            }
            _ => (String::new(), value),
        };
        self.add_as(token, is_credential);
        // What looks like a scheme may be the first word of a passphrase.
        if is_credential && !["bearer", "basic", "token"].contains(&scheme.as_str()) {
            self.add_as(value, true);
        }
        if scheme == "basic"
            && let Ok(pair) = BASE64_STANDARD_NO_PAD.decode(token.trim_end_matches('='))
            && let Some((user, password)) = String::from_utf8_lossy(&pair).split_once(':')
        {
            self.add_as(if password.is_empty() { user } else { password }, true);
        }
        for (name, value) in token
            .split([';', ','])
            .filter_map(|pair| pair.split_once('='))
        {
            self.add_as(value.trim().trim_matches('"'), is_secret_name(name));
        }
    }

    fn add_encoded(&mut self, secret: &str, is_credential: bool) {
        self.add_as(secret, is_credential);
        self.add_as(
            &percent_decode_str(secret).decode_utf8_lossy(),
            is_credential,
        );
    }

    fn add_as(&mut self, value: &str, is_credential: bool) {
        self.spellings.take();
        let secret = Secret::from(value);
        let is_for_results = is_credential && value.chars().count() >= SHORTEST_IN_RESULTS;
        if is_for_results && !self.credentials.contains(&secret) {
            self.credentials.push(secret.clone());
        }
        if value.len() >= SHORTEST_SECRET && !self.any.contains(&secret) {
            self.any.push(secret);
        }
    }
}

/// Each secret, plain and in Base64. Escapes need no spellings, because the text is unescaped.
fn spellings(secrets: &[Secret]) -> Vec<String> {
    let mut spellings = Vec::new();
    for secret in secrets.iter().map(Secret::expose) {
        spellings.push(secret.to_owned());
        // Unescaping the text also changes what only looks like an escape in the secret.
        spellings.extend(unescape(secret).filter(|plain| plain.len() >= SHORTEST_SECRET));
        // In a query, each of these stands for the other.
        spellings.push(secret.replace('+', " "));
        spellings.push(secret.replace(' ', "+"));
        spellings.extend(in_base64(secret.as_bytes()));
        // Base64 encodes groups of three bytes. Inside a longer text, such as a whole header,
        // the first full group may begin at any of the secret's first three bytes.
        for offset in 0..3 {
            let bytes = secret.as_bytes().get(offset..).unwrap_or_default();
            let (groups, _) = bytes.as_chunks::<3>();
            for spelling in in_base64(groups.as_flattened()) {
                if spelling.len() >= SHORTEST_INSIDE_WORDS {
                    spellings.push(spelling);
                }
            }
        }
    }
    spellings.sort();
    spellings.dedup();
    spellings
}

/// In the usual alphabet, and in that of URLs and JWTs. For most secrets the two are the same.
fn in_base64(bytes: &[u8]) -> [String; 2] {
    [
        BASE64_STANDARD_NO_PAD.encode(bytes),
        BASE64_URL_SAFE_NO_PAD.encode(bytes),
    ]
}

fn find(spellings: &[String], text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for spelling in spellings.iter().filter(|one| one.len() <= text.len()) {
        let starts = memmem::find_iter(text.as_bytes(), spelling);
        found.extend(starts.map(|start| start..start + spelling.len()));
    }
    found
}

/// Whether `json` may hold one of `spellings`. This only searches its bytes, so that a large result
/// with no secret in it is not parsed.
///
/// Encoders escape punctuation, so a spelling's runs of letters and digits must all be there. JSON
/// allows even those to be escaped, which is rare enough to take as a yes.
fn may_hold(json: &[u8], spellings: &[String]) -> bool {
    if spellings.is_empty() {
        return false;
    }
    let clues: Vec<_> = spellings.iter().map(|spelling| clues(spelling)).collect();
    let is_there = |clue: &&str| memmem::find(json, clue.as_bytes()).is_some();
    let may_be_plain =
        !one_pass_rules_out(json, &clues) && clues.iter().any(|own| own.iter().all(is_there));
    may_be_plain || escapes_a_letter_or_digit(json)
}

/// Looks for every spelling's longest clue at once, so that more credentials take no longer.
fn one_pass_rules_out(json: &[u8], clues: &[Vec<&str>]) -> bool {
    if json.len() < SMALLEST_FOR_ONE_PASS {
        return false;
    }
    let longest = clues.iter().filter_map(|own| own.first());
    // There is no searcher on a processor without vector instructions.
    Searcher::new(longest).is_some_and(|searcher| searcher.find(json).is_none())
}

/// The starts of the longest runs of letters and digits in `spelling`.
fn clues(spelling: &str) -> Vec<&str> {
    let runs = spelling.split(|character: char| !character.is_ascii_alphanumeric());
    let mut clues: Vec<_> = runs
        .map(|run| run.get(..CLUE_BYTES).unwrap_or(run))
        .collect();
    clues.sort_by_key(|clue| std::cmp::Reverse(clue.len()));
    clues.truncate(CLUES_PER_SPELLING);
    clues
}

fn escapes_a_letter_or_digit(json: &[u8]) -> bool {
    if memmem::find(json, br"\u00").is_none() {
        return false;
    }
    // The searcher stops wherever a pattern's first four bytes are. These pass over the common
    // escapes, such as `\u003c` and `\u00e9`.
    let digits = (0..10).map(|digit| format!("003{digit}"));
    let letters = (4..8).map(|row| format!("u00{row}"));
    let Some(searcher) = Searcher::new(digits.chain(letters)) else {
        return true;
    };
    searcher.find_iter(json).any(|found| {
        let (before, rest) = json.split_at(found.start());
        match rest {
            [b'u', code @ ..] => before.ends_with(br"\") && is_letters_code(code),
            _ => before.ends_with(br"\u"),
        }
    })
}

/// Whether `text` begins with the four hexadecimal digits of an ASCII letter.
fn is_letters_code(text: &[u8]) -> bool {
    let digits = text.get(..4).and_then(|digits| str::from_utf8(digits).ok());
    let code = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
    code.is_some_and(|code| code.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::MASK;

    fn secrets(secret: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_header("X-Any", secret);
        secrets
    }

    #[test]
    fn an_echo_is_masked_however_it_is_spelt() {
        let secrets = secrets("Bearer to/ken+123");
        assert_eq!(
            secrets.text(r"to/ken+123 to%2Fken%2B123 to\/ken+123"),
            [MASK; 3].join(" ")
        );
        let echo = Json::parse(r#"{"n":1.0,"m":"bad \u0074o/ken+123"}"#).unwrap();
        assert_eq!(
            secrets.json(echo).unwrap().to_string(),
            r#"{"n":1.0,"m":"bad [redacted]"}"#
        );
    }

    #[test]
    fn each_character_may_be_escaped_in_its_own_way() {
        let secrets = secrets("/to+ken&é'1");
        for echo in [
            "/to%2bken%26%C3%A9'1",
            "&#x2F;to&#43;ken&amp;é&#039;1",
            r"\/to ken\u0026\u00e9\'1",
        ] {
            assert_eq!(secrets.text(&format!("é%{echo}&")), "é%[redacted]&");
        }
        assert_eq!(
            secrets.text("/to-ken&é'1 /to+ken&é'"),
            "/to-ken&é'1 /to+ken&é'"
        );
    }

    #[test]
    fn an_echo_that_is_escaped_again_is_masked() {
        let secrets = secrets("to/ken+123");
        for echo in [
            "to%252Fken%252B123",
            r"to\\\/ken+123",
            "to&amp;#47;ken%25252B123",
        ] {
            assert_eq!(
                secrets.text(&format!("%2520 {echo} é")),
                "%2520 [redacted] é"
            );
        }
    }

    #[test]
    fn a_secret_in_the_base64_of_urls_is_masked() {
        let secret = "token~~~???>>>123";
        assert_eq!(
            secrets(secret).text(&BASE64_URL_SAFE_NO_PAD.encode(secret)),
            MASK
        );
    }

    #[test]
    fn a_secret_inside_longer_base64_is_masked() {
        for before in ["", "a", "Bearer: "] {
            let echo =
                BASE64_STANDARD_NO_PAD.encode(format!("{before}a-long-token-12345 and more"));
            assert!(
                secrets("a-long-token-12345").text(&echo).contains(MASK),
                "{before}"
            );
        }
    }

    #[test]
    fn the_parts_of_a_header_are_secrets_too() {
        for value in [
            "a=b; sid=hunter22",
            r#"Token realm="x", key="hunter22""#,
            "Basic YWRhOmh1bnRlcjIy",
        ] {
            assert_eq!(
                secrets(value).text("bad: hunter22"),
                "bad: [redacted]",
                "{value}"
            );
        }
    }

    #[test]
    fn secrets_that_overlap_leave_nothing_of_either() {
        let mut secrets = secrets("first-secret");
        secrets.add("secret-second");
        assert_eq!(secrets.text("a first-secret-second b"), "a [redacted] b");
    }

    #[test]
    fn a_message_without_a_credentials_letters_is_not_parsed() {
        let spellings = spellings(&["a-long-token-for-the-tests".into()]);
        let may_hold = |json: &str| may_hold(json.as_bytes(), &spellings);
        assert!(!may_hold(r#""a long token \u003c \u00e9 \u005c""#));
        assert!(may_hold(r#""a%2Dlong%2Dtoken-for-the-tests""#));
        assert!(may_hold(r#""a-long-\u0074oken-for-the-tests""#));
    }

    #[test]
    fn a_large_message_is_searched_for_each_credential_and_each_escape() {
        let tokens = ["first0123456789token", "Second9876543210Key"];
        let spellings = spellings(&tokens.map(Secret::from));
        let filler = r"\u003c 0031 u0041 \u0060".repeat(SMALLEST_FOR_ONE_PASS / 8);
        let may_hold = |end: &str| may_hold(format!("{filler}{end}").as_bytes(), &spellings);
        assert!(!may_hold(""));
        for token in tokens {
            assert!(may_hold(token));
            assert!(may_hold(&BASE64_STANDARD_NO_PAD.encode(token)));
            for character in token.chars() {
                let escape = format!(r"\u{:04X}", u32::from(character));
                assert!(may_hold(&token.replace(character, &escape)), "{escape}");
            }
        }
    }

    #[test]
    fn the_protocols_own_words_stay() {
        let content = Json::parse(r#"{"type":"text","text":"no text"}"#).unwrap();
        assert_eq!(
            secrets("text").json(content).unwrap().to_string(),
            r#"{"type":"text","text":"no [redacted]"}"#
        );
    }

    #[test]
    fn a_short_secret_spares_words_and_keys() {
        assert_eq!(secrets("code").text("decode code"), "decode [redacted]");
        assert_eq!(
            secrets("code").json(Json::parse(r#"{"code":1}"#).unwrap()),
            None
        );
    }
}
