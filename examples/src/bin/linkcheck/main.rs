//! Checks the links of a site over HTTP: those on its start page, and those on the site's own
//! pages that the start page links to.
//!
//! ```text
//! home ── pages ── visit (per page) ── links ── probe (per link) ── summary
//! ```
//!
//! The ops say what one request is. Limits, timeouts and retries are all in their attributes.
//! Without `--set home.url=..` it checks a flaky site of its own, on loopback.

mod site;
mod web;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use opweave::{Context, Items, Pool, Workflow, op};
use opweave_examples::write_file;
use reqwest::{StatusCode, Url};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use site::Site;
use web::{Page, Web, WebError};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct HomeParams {
    /// The start page. Default: the built-in site.
    url: Option<String>,
}

/// Fetches the start page.
#[op(
    pool = "http", key = web::host(params.url.as_deref().unwrap_or_default()),
    timeout = "5s", retries = 3, min_backoff = "100ms", retry_if = may_pass,
)]
async fn home(
    #[params] params: &HomeParams,
    #[resource] web: &Web,
    #[resource] site: &Site,
    #[context] cx: &Context,
) -> Result<Page, WebError> {
    let url = match &params.url {
        Some(url) => url.clone(),
        None => site.url().await.map_err(WebError::NoSite)?,
    };
    let page = web.page(&web::parse(&url)?, cx).await?;
    if page.status.is_success() { Ok(page) } else { Err(WebError::NoStartPage(page.status)) }
}

/// Lists the site's own pages that the start page links to.
#[op(deps = [home])]
fn pages(home: &Page) -> Vec<Url> {
    let own = |link: &Url| link.origin() == home.url.origin() && *link != home.url;
    home.links.iter().filter_map(|link| link.parse().ok()).filter(own).collect()
}

/// Fetches each of those pages, for the links on it.
#[op(
    deps = [pages], each = pages, max_failed_items = "100%",
    pool = "http", key = web::host(pages.as_str()),
    timeout = "5s", retries = 3, min_backoff = "100ms", retry_if = may_pass,
)]
async fn visit(
    pages: &Url,
    #[resource] web: &Web,
    #[context] cx: &Context,
) -> Result<Page, WebError> {
    web.page(pages, cx).await
}

#[derive(Debug)]
struct Link {
    target: String,
    found_on: BTreeSet<Url>,
}

/// Lists each distinct link once, with the pages that have it.
#[op(deps = [home, visit])]
fn links(home: &Page, visit: &Items<Page>) -> Vec<Link> {
    let mut found: BTreeMap<&String, BTreeSet<Url>> = BTreeMap::new();
    // A page that could not be fetched is not lost: it is a link of the start page, too.
    for page in visit.ok().chain([home]) {
        for target in &page.links {
            found.entry(target).or_default().insert(page.url.clone());
        }
    }
    found.into_iter().map(|(target, found_on)| Link { target: target.clone(), found_on }).collect()
}

/// Asks for each link. A 404 is an answer; a 503 or silence is tried again.
#[op(
    deps = [links], each = links, max_failed_items = "100%",
    pool = "http", key = web::host(&links.target),
    timeout = "2s", retries = 3, min_backoff = "100ms", jitter, retry_if = may_pass,
)]
async fn probe(
    links: &Link,
    #[resource] web: &Web,
    #[context] cx: &Context,
) -> Result<StatusCode, WebError> {
    web.status(&web::parse(&links.target)?, cx).await
}

/// Whether another try may end differently.
fn may_pass(error: &WebError) -> bool {
    match error {
        WebError::Busy(_) => true,
        WebError::Transport(error) => !error.is_redirect(),
        _ => false,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct SummaryParams {
    #[serde(deserialize_with = "opweave_examples::home::path")]
    output: PathBuf,
    /// Fails the run if a link is broken or unreachable, for use in CI.
    strict: bool,
}

impl Default for SummaryParams {
    fn default() -> Self {
        Self { output: "links.csv".into(), strict: false }
    }
}

/// Writes a row for each link, and gives the number of bad ones.
#[op(deps = [links, probe])]
fn summary(
    links: &[Link],
    probe: &Items<StatusCode>,
    #[params] params: &SummaryParams,
) -> Result<usize> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["link", "verdict", "detail", "found_on"])?;
    let mut bad = 0;
    for (link, outcome) in links.iter().zip(probe.iter()) {
        let (verdict, detail) = match outcome {
            Ok(status) if status.is_success() => ("ok", status.to_string()),
            Ok(status) => ("broken", status.to_string()),
            Err(failure) => ("unreachable", failure.to_string()),
        };
        let found_on = link.found_on.iter().map(Url::as_str).collect::<Vec<_>>().join(" ");
        if verdict != "ok" {
            bad += 1;
            warn!("{verdict}: {:?} ({detail}), on {found_on}", link.target);
        }
        table.write_record([&link.target, verdict, &detail, &found_on])?;
    }
    write_file(&params.output, table.into_inner().context("cannot finish the table")?, [])?;
    let outcome =
        format!("{bad} of {} links are bad; see {}", links.len(), params.output.display());
    ensure!(bad == 0 || !params.strict, outcome);
    info!("{outcome}");
    Ok(bad)
}

fn main() -> Result<ExitCode> {
    let second = Duration::from_secs(1);
    let each_host = Pool::new().size(4).rate(20, second).paced();
    let http = Pool::new().size(8).rate(50, second).per_key(each_host);
    let workflow = Workflow::all()
        .pool("http", http.give_up_after(2 * web::MAX_RETRY_AFTER))
        .resource(Web::new()?)
        .resource(Site::default());
    Ok(opweave::cli::main(workflow))
}
