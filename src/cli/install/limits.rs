//! Raises a host's own limit on a call, so that the bridge's limit comes first.

use std::time::Duration;

use serde_json::Value;

use crate::hosts::HostFile;

/// Sets the limit in the entry at `place` to fit `max_time`, unless the user has set one. Returns a
/// warning if the user's limit is the shorter.
///
/// A value that fits `old_max_time` exactly was written by an earlier `install`, and is raised too.
pub fn fit(
    file: &mut HostFile,
    place: &[String],
    max_time: Duration,
    old_max_time: Option<Duration>,
) -> Option<String> {
    let entry = file.entry_at(place);
    let limit = entry.call_limit()?;
    let written_earlier = old_max_time.and_then(|time| limit.fitting(time));
    let own = limit.value_in(&entry.value);
    let is_ours = own.is_some() && own.and_then(Value::as_u64) == written_earlier;
    let mut pointers = limit.for_all_servers.iter();
    let for_all = pointers.find_map(|pointer| file.setting(pointer));
    if let Some(value) = own.or(for_all)
        && !is_ours
    {
        return limit.too_short(value, max_time).map(|time| {
            format!(
                "{} ends a call of {} after {}, while the server goes on; if calls take longer, \
                 raise the entry's \"{}\" in {}",
                entry.host,
                entry.name(),
                humantime::format_duration(time),
                limit.key,
                file.path.display()
            )
        });
    }
    if let Some(value) = limit.fitting(max_time)
        && own.and_then(Value::as_u64) < Some(value)
    {
        let member = limit.member_for(&entry.value, place.len() > 2, value);
        file.set(place, &[limit.key], member);
    }
    None
}
