//! Reads flags' values as people type them.

use std::time::Duration;

use url::Url;

const MAX_COUNT: usize = 10_000_000;
const MAX_SECONDS: f64 = 86_400.0;

/// A whole number, which may be written `10_000`.
pub(super) fn number(text: &str) -> Result<usize, String> {
    let number = text.trim().replace('_', "").parse().ok().filter(|number| *number <= MAX_COUNT);
    number.ok_or_else(|| format!("expected a whole number up to {MAX_COUNT}"))
}

pub(super) fn positive(text: &str) -> Result<usize, String> {
    number(text).ok().filter(|number| *number > 0).ok_or_else(|| format!("expected a number from 1 to {MAX_COUNT}"))
}

pub(super) fn rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().trim_end_matches("/s").parse().ok().filter(|rate| (0.01..=MAX_COUNT as f64).contains(rate));
    rate.ok_or_else(|| format!("expected posts a second, from 0.01 to {MAX_COUNT}"))
}

/// Seconds, or a number with `ms`, `s`, `m` or `h`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, size)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size));
    let seconds = seconds.filter(|seconds| (0.001..=MAX_SECONDS).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected a time from 1ms to 24h, such as 10, 500ms or 2m".into())
}

/// An HTTP origin as a login signs it: lower case, without a default port or a trailing slash.
pub(super) fn origin(text: &str) -> Result<String, String> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    url.map(|url| url.origin().ascii_serialization())
        .ok_or_else(|| "expected an address such as http://127.0.0.1:8470".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_typed() {
        assert_eq!(positive(" 10_000 "), Ok(10_000));
        assert_eq!(rate("700/s"), Ok(700.0));
        let durations = ["90", "90 S", "1.5m", "90000ms"].map(duration);
        assert!(durations.iter().all(|read| *read == Ok(Duration::from_secs(90))), "{durations:?}");
        assert_eq!(origin(" HTTPS://Hub.Example:443/\r\n").unwrap(), "https://hub.example");
        assert_eq!(origin("localhost:8470").unwrap(), "http://localhost:8470");
    }

    #[test]
    fn nonsense_is_refused() {
        assert!(["0", "-1", "1.5", "99999999999"].iter().all(|text| positive(text).is_err()));
        assert!(["0", "nan", "inf", "-3", "25h", "soon"].iter().all(|text| duration(text).is_err()));
        assert!(["0", "nan", "inf"].iter().all(|text| rate(text).is_err()));
        assert!(["ftp://hub.example", "http://hub.example/rooms/a", ""].iter().all(|text| origin(text).is_err()));
    }
}
