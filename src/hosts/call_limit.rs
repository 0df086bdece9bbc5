//! A host's own limit on how long a call may take.
//!
//! When it passes, the host gives up while the server goes on, and the model runs the call again.
//! So it should be longer than ours, whose error says whether the call may have run.

use std::time::Duration;

use serde_json::Value;

/// How much longer than the bridge a host should wait.
const MARGIN_SECONDS: u64 = 60;
/// JavaScript's timers fire at once when they are set to more than 2³¹ − 1 ms.
const LONGEST_TIMER_SECONDS: u64 = i32::MAX as u64 / 1000;

pub struct CallLimit {
    /// The member of an entry that sets it.
    pub key: &'static str,
    pub unit: Unit,
    pub default_seconds: u64,
    /// The most that the host accepts.
    pub max_seconds: u64,
    /// In opencode's newer form of entry the member is an object, with the limit in each of these.
    pub parts: &'static [&'static str],
    /// JSON pointers to the members of the file that set it for every entry.
    pub for_all_servers: &'static [&'static str],
}

/// The value of each is how many of it make a second.
#[derive(Clone, Copy)]
pub enum Unit {
    Seconds = 1,
    Milliseconds = 1000,
}

impl CallLimit {
    pub const fn new(key: &'static str, unit: Unit, default_seconds: u64) -> Self {
        Self {
            key,
            unit,
            default_seconds,
            max_seconds: LONGEST_TIMER_SECONDS,
            parts: &[],
            for_all_servers: &[],
        }
    }

    /// The limit that `entry` has.
    pub fn value_in<'a>(&self, entry: &'a Value) -> Option<&'a Value> {
        let member = entry.get(self.key)?;
        let part = self.parts.iter().find_map(|part| member.get(part));
        Some(part.unwrap_or(member))
    }

    /// `value`, in the form that `entry` takes. `is_nested` says that it is under `mcp.servers`.
    ///
    /// opencode tells the form of an entry by its members, and loses some of one that mixes both.
    pub fn member_for(&self, entry: &Value, is_nested: bool, value: u64) -> Value {
        let has = |key| entry.get(key).is_some();
        let is_newer_form = match entry.get(self.key) {
            Some(member) => member.is_object(),
            None => has("disabled") || (!has("enabled") && (is_nested || has("codemode"))),
        };
        if self.parts.is_empty() || !is_newer_form {
            return value.into();
        }
        self.parts.iter().map(|part| (*part, value)).collect()
    }

    /// The value that fits a bridge with this `--max-time`. `None` if the default fits already.
    pub fn fitting(&self, max_time: Duration) -> Option<u64> {
        let seconds = max_time.as_secs().saturating_add(MARGIN_SECONDS);
        let seconds = seconds.min(self.max_seconds);
        (seconds > self.default_seconds).then_some(seconds * self.unit as u64)
    }

    /// The time that `value` stands for, if it ends calls before `max_time` and could be higher.
    pub fn too_short(&self, value: &Value, max_time: Duration) -> Option<Duration> {
        let seconds = value.as_f64()? / f64::from(self.unit as u32);
        let time = Duration::try_from_secs_f64(seconds).ok()?;
        (time < max_time && time.as_secs() < self.max_seconds).then_some(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: CallLimit = CallLimit::new("timeout", Unit::Milliseconds, 600);

    #[test]
    fn fitting_value_is_above_the_default_and_within_a_timers_range() {
        assert_eq!(LIMIT.fitting(Duration::from_secs(540)), None);
        assert_eq!(LIMIT.fitting(Duration::from_secs(541)), Some(601_000));
        assert_eq!(LIMIT.fitting(Duration::MAX), Some(2_147_483_000));
    }

    #[test]
    fn value_at_the_hosts_maximum_is_not_too_short() {
        let capped = CallLimit {
            max_seconds: 600,
            ..LIMIT
        };
        let too_short = |value: u64| capped.too_short(&value.into(), Duration::from_secs(3600));
        assert_eq!(too_short(1500), Some(Duration::from_millis(1500)));
        assert_eq!(too_short(600_000), None);
    }
}
