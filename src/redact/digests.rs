//! Masks secrets by their digests, for the supervisor, which must not know the secrets themselves.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::mask::{mask_json, mask_message, mask_text};
use super::secrets::{SHORTEST_SECRET, Secrets, Spellings};
use crate::rpc::{Json, JsonBuf, Message};

/// How many of a spelling's last bytes make its anchor: the second, if it has that many.
const ANCHOR_WIDTHS: [usize; 2] = [SHORTEST_SECRET, 8];

/// Enough to recognise one spelling of a secret in a text, and too little to rebuild it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    length: usize,
    /// A quick hash of its end, so that few places in a text need the slow one. The end is taken
    /// because many tokens begin alike.
    anchor: u16,
    /// The start of its SHA-256.
    hash: u64,
    /// Whether it is masked in every message, and not only in errors and logs.
    pub is_credential: bool,
}

impl Digest {
    /// The digests of all spellings of `secrets`, with those of credentials first.
    pub fn of_all(secrets: &Secrets) -> Vec<Self> {
        let Spellings { any, credentials } = secrets.spellings();
        let others = any
            .iter()
            .filter(|spelling| !credentials.contains(spelling));
        let credentials = credentials.iter().map(|spelling| Self::of(spelling, true));
        let others = others.map(|spelling| Self::of(spelling, false));
        credentials.chain(others).collect()
    }

    fn of(spelling: &str, is_credential: bool) -> Self {
        let window = spelling.bytes().fold(0, push_byte);
        Self {
            length: spelling.len(),
            anchor: anchor(window & window_mask(anchor_width(spelling.len()))),
            hash: hash(spelling.as_bytes()),
            is_credential,
        }
    }
}

/// A set of digests, with the same ways to mask as [`Secrets`].
pub struct Digests {
    any: Finder,
    credentials: Finder,
}

impl Digests {
    pub fn new(digests: Vec<Digest>) -> Self {
        let mut credentials = digests.clone();
        credentials.retain(|digest| digest.is_credential);
        Self {
            any: Finder::new(digests),
            credentials: Finder::new(credentials),
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        mask_text(text, &|text| self.any.find(text))
    }

    pub fn json(&self, value: Json<'_>) -> Option<JsonBuf> {
        mask_json(value, &|text| self.any.find(text), &[])
    }

    pub fn message(&self, message: Message) -> Message {
        let find_any = |text: &str| self.any.find(text);
        if self.credentials.digests.is_empty() {
            return mask_message(message, &find_any, None);
        }
        mask_message(
            message,
            &find_any,
            Some(&|text| self.credentials.find(text)),
        )
    }
}

struct Finder {
    /// In the order of their anchors.
    digests: Vec<Digest>,
    /// One bit for each possible anchor, set if a digest has it.
    anchors: Vec<u64>,
    /// The anchor widths that the digests have.
    widths: Vec<usize>,
}

impl Finder {
    fn new(mut digests: Vec<Digest>) -> Self {
        digests.sort_by_key(|digest| digest.anchor);
        let mut anchors = vec![0; (usize::from(u16::MAX) + 1) / 64];
        for digest in &digests {
            anchors[usize::from(digest.anchor / 64)] |= 1 << (digest.anchor % 64);
        }
        let mut widths = ANCHOR_WIDTHS.to_vec();
        widths.retain(|width| digests.iter().any(|one| anchor_width(one.length) == *width));
        Self {
            digests,
            anchors,
            widths,
        }
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for width in &self.widths {
            let mask = window_mask(*width);
            let (mut window, mut end) = (0, 0);
            for byte in text.as_bytes() {
                window = push_byte(window, *byte);
                end += 1;
                let anchor = anchor(window & mask);
                if self.anchors[usize::from(anchor / 64)] & (1 << (anchor % 64)) != 0 {
                    found.extend(self.ending_at(text, end, anchor));
                }
            }
        }
        found
    }

    /// The secrets with this anchor that end at `end`.
    fn ending_at(&self, text: &str, end: usize, anchor: u16) -> impl Iterator<Item = Range<usize>> {
        let first = self
            .digests
            .partition_point(|digest| digest.anchor < anchor);
        let candidates = self.digests.iter().skip(first);
        candidates
            .take_while(move |digest| digest.anchor == anchor)
            .filter_map(move |digest| {
                let range = end.checked_sub(digest.length)?..end;
                let is_secret = hash(text.get(range.clone())?.as_bytes()) == digest.hash;
                is_secret.then_some(range)
            })
    }
}

fn anchor_width(length: usize) -> usize {
    let [short, long] = ANCHOR_WIDTHS;
    if length < long { short } else { long }
}

/// A window holds the last eight bytes that have been pushed.
fn push_byte(window: u64, byte: u8) -> u64 {
    (window << 8) | u64::from(byte)
}

/// Picks the last `width` bytes of a window.
fn window_mask(width: usize) -> u64 {
    u64::MAX >> (64 - 8 * width)
}

/// The factor is 2^64 divided by the golden ratio, which spreads every byte into the top bits.
fn anchor(window: u64) -> u16 {
    let [high, low, ..] = window.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes();
    u16::from_be_bytes([high, low])
}

fn hash(bytes: &[u8]) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    u64::from_be_bytes(digest.as_ref().first_chunk().copied().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_mask_what_their_secrets_mask() {
        let mut secrets = Secrets::default();
        secrets.add("code");
        secrets.add_credential("Bearer a/long+token-é-12345");
        let digests = Digests::new(Digest::of_all(&secrets));
        for text in [
            "a/long+token-é-12345",
            "é a%2Flong token-%C3%A9-12345 é",
            "code, but not decode",
            "YS9sb25nK3Rva2VuLcOpLTEyMzQ1 and b/long+token-é-12345",
        ] {
            assert_ne!(digests.text(text), text);
            assert_eq!(digests.text(text), secrets.text(text));
        }
    }
}
