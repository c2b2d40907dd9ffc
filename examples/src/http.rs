//! What a client needs of HTTP to be a good guest, and not to be flooded by its host.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response};

/// The most that [`body`] reads.
pub const MAX_BODY_MIB: usize = 16;

/// Begins a client that calls itself `name`.
pub fn client(name: &str) -> ClientBuilder {
    // This fails only if a provider is installed already, which serves as well.
    #[cfg(feature = "https")]
    #[allow(deprecated, reason = "the other provider, aws-lc, takes minutes to compile")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(name)
}

/// The whole body, or `None` if it is larger than [`MAX_BODY_MIB`].
pub async fn body(mut response: Response) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(bytes) = response.chunk().await? {
        body.extend_from_slice(&bytes);
        if body.len() > MAX_BODY_MIB << 20 {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// How long `Retry-After` says to wait, in seconds or by a date. `None` if that is no time at all,
/// so that the caller backs off anyway.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // Counted from the server's own time, since its clock and ours may differ.
        Err(_) => {
            date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()
        }
    };
    wait.filter(|wait| !wait.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        for (value, millis) in [
            ("30", Some(30_000)),
            ("1.5", Some(1500)),
            ("Sat, 01 Jan 2000 00:02:00 GMT", Some(120_000)),
            ("Fri, 31 Dec 1999 23:59:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            let headers = [(DATE, "Sat, 01 Jan 2000 00:00:00 GMT"), (RETRY_AFTER, value)];
            let headers = HeaderMap::from_iter(headers.map(|(k, v)| (k, v.parse().unwrap())));
            assert_eq!(retry_after(&headers), millis.map(Duration::from_millis), "{value}");
        }
    }
}
