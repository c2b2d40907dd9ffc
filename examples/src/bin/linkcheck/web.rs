//! One HTTP request at a time, and the links in a page.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use html5gum::{DefaultEmitter, Token, Tokenizer};
use opweave::Context;
use opweave_examples::http;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Response, StatusCode, Url};

/// A server that asks for a longer pause gets this one.
pub(crate) const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum WebError {
    #[error("the server answered {0}")]
    Busy(StatusCode),
    #[error(transparent)]
    Transport(#[from] reqwest::Error),
    #[error("{0:?} is not an address like http://host/page")]
    BadUrl(String),
    #[error("this build cannot follow https links; build it with `--features https`")]
    NoTls,
    #[error("the page is larger than {} MiB", http::MAX_BODY_MIB)]
    TooLarge,
    #[error("the start page answered {0}")]
    NoStartPage(StatusCode),
    #[error("cannot serve the built-in site")]
    NoSite(#[source] io::Error),
}

#[derive(Debug)]
pub(crate) struct Page {
    /// Where the redirects ended.
    pub(crate) url: Url,
    pub(crate) status: StatusCode,
    /// Absolute and without fragments. One that is no valid address is as it was written.
    pub(crate) links: BTreeSet<String>,
}

pub(crate) fn parse(text: &str) -> Result<Url, WebError> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" && !cfg!(feature = "https") => Err(WebError::NoTls),
        Ok(url) if is_http(&url) => Ok(url),
        _ => Err(WebError::BadUrl(text.to_owned())),
    }
}

/// What a limit per host counts as one. Addresses without a host share the empty name.
pub(crate) fn host(address: &str) -> String {
    Url::parse(address).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(crate) struct Web(Client);

impl Web {
    pub(crate) fn new() -> reqwest::Result<Self> {
        http::client("opweave-linkcheck").no_proxy().build().map(Self)
    }

    pub(crate) async fn status(&self, url: &Url, cx: &Context) -> Result<StatusCode, WebError> {
        Ok(self.get(url, cx).await?.status())
    }

    pub(crate) async fn page(&self, url: &Url, cx: &Context) -> Result<Page, WebError> {
        let response = self.get(url, cx).await?;
        let (url, status) = (response.url().clone(), response.status());
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_html = kind.is_none_or(|kind| kind.to_lowercase().contains("html"));
        let body = match status.is_success() && is_html {
            true => http::body(response).await?.ok_or(WebError::TooLarge)?,
            false => Vec::new(),
        };
        Ok(Page { links: links(&String::from_utf8_lossy(&body), &url), url, status })
    }

    /// An answer that means "try later" is an error, which the op's retries take up.
    async fn get(&self, url: &Url, cx: &Context) -> Result<Response, WebError> {
        let response = self.0.get(url.clone()).send().await?;
        let status = response.status();
        if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        let wait = http::retry_after(response.headers()).map(|wait| wait.min(MAX_RETRY_AFTER));
        if status == StatusCode::TOO_MANY_REQUESTS {
            // This is about the host, so all its links wait, and no retry is used up.
            cx.throttled(wait);
        } else if let Some(wait) = wait {
            cx.retry_after(wait);
        }
        Err(WebError::Busy(status))
    }
}

fn links(html: &str, page: &Url) -> BTreeSet<String> {
    let mut emitter = DefaultEmitter::default();
    // Without this, markup inside of a script's strings would count.
    emitter.naively_switch_states(true);
    let (mut base, mut found) = (page.clone(), BTreeSet::new());
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        let Token::StartTag(tag) = token else { continue };
        let name: &[u8] = match &tag.name[..] {
            b"a" | b"area" | b"base" | b"link" => b"href",
            b"iframe" | b"img" | b"script" | b"source" => b"src",
            _ => continue,
        };
        let Some(written) = tag.attributes.get(name) else { continue };
        let written = String::from_utf8_lossy(written);
        match base.join(&written) {
            Ok(url) if &tag.name[..] == b"base" => base = url,
            Ok(mut url) if is_http(&url) => {
                url.set_fragment(None);
                found.insert(url.into());
            }
            Ok(_) => {}
            Err(_) => _ = found.insert(written.into_owned()),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_as_a_browser_would() {
        let html = r#"<A HREF=b#top> <a href='../c?x=1&amp;y=2'> <a href="mailto:me"> <a name=x>
            <!-- <a href=old> --> <script>"<a href=code>"</script> <a href="http://[">
            <base href="/img/"> <img src="d e.png">"#;
        let found = links(html, &"http://localhost/docs/a".parse().unwrap());
        let paths: Vec<_> = found.iter().map(|link| link.replace("http://localhost", "")).collect();
        assert_eq!(paths, ["http://[", "/c?x=1&y=2", "/docs/b", "/img/d%20e.png"]);
    }
}
