//! One chat request, and what the run has to learn from its answer: the cost, a pause, or the end.

use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use opweave::Context;
use opweave_examples::http;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::error::{Fatal, LlmError};
use super::params::ModelParams;
use super::prompt;
use crate::chunks::Chunk;
use crate::rules::Relation;

/// A provider that asks for a longer pause gets this one.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// How many characters of a provider's message are passed on.
const MAX_MESSAGE: usize = 300;

/// A resource is neither printed nor stored, which makes it the place for a key. It has no `Debug`.
pub(crate) struct Llm {
    model: Option<String>,
    base_url: Option<String>,
    key: Option<String>,
    /// Made on first use, so that a run without a model needs no certificates.
    client: OnceCell<Client>,
    fatal: OnceLock<Fatal>,
}

impl Llm {
    /// The variables are GraphGen's.
    pub(crate) fn from_env() -> Self {
        let [model, base_url, key] = ["MODEL", "BASE_URL", "API_KEY"].map(|name| {
            let value = env::var_os(format!("SYNTHESIZER_{name}"))?;
            Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
        });
        Self { model, base_url, key, client: OnceCell::new(), fatal: OnceLock::new() }
    }

    pub(crate) fn model<'a>(&'a self, params: &'a ModelParams) -> Option<&'a str> {
        params.model.as_deref().or(self.model.as_deref())
    }

    pub(crate) fn base_url<'a>(&'a self, params: &'a ModelParams) -> Option<&'a str> {
        params.base_url.as_deref().or(self.base_url.as_deref())
    }

    /// Half a name counts, so that a mistake is an error and not a silent run by rules.
    pub(crate) fn is_named(&self, params: &ModelParams) -> bool {
        self.model(params).or(self.base_url(params)).is_some()
    }

    /// What to reserve for [`Llm::extract`].
    pub(crate) fn tokens(&self, chunk: &Chunk, params: &ModelParams) -> u64 {
        self.model(params).map_or(0, |model| prompt::tokens(model, chunk, params))
    }

    /// Fails once the provider has said that no request can succeed.
    pub(crate) fn check(&self) -> Result<(), Fatal> {
        self.fatal.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) async fn extract(
        &self,
        chunk: &Chunk,
        params: &ModelParams,
        cx: &Context,
    ) -> Result<Vec<Relation>, LlmError> {
        let answer = self.ask(chunk, params, cx).await;
        match answer.and_then(|answer| prompt::relations(&answer, chunk)) {
            Err(LlmError::Fatal(fatal)) => Err(self.fatal.get_or_init(|| fatal).clone().into()),
            Err(LlmError::Malformed(why)) => Err(LlmError::Malformed(self.harmless(&why))),
            outcome => outcome,
        }
    }

    async fn ask(
        &self,
        chunk: &Chunk,
        params: &ModelParams,
        cx: &Context,
    ) -> Result<String, LlmError> {
        let response = self.send(chunk, params).await.inspect_err(|error| {
            // Where a request may have arrived, its estimate has to stand.
            if !matches!(error, LlmError::Transport(error) if !error.is_connect()) {
                cx.spent("requests", 0);
                cx.spent("tokens", 0);
            }
        })?;
        let (status, wait) = (response.status(), http::retry_after(response.headers()));
        let body = http::body(response).await?.ok_or(LlmError::TooLarge)?;
        if status.is_success() {
            return completion(&body, cx);
        }
        if !status.is_server_error() {
            cx.spent("tokens", 0);
        }
        let error = self.refusal(status, &body);
        if error.may_pass() && (status == StatusCode::TOO_MANY_REQUESTS || wait.is_some()) {
            cx.throttled(wait.map(|wait| wait.min(MAX_RETRY_AFTER)));
        }
        Err(error)
    }

    async fn send(&self, chunk: &Chunk, params: &ModelParams) -> Result<Response, LlmError> {
        self.check()?;
        let (model, base_url) =
            self.model(params).zip(self.base_url(params)).ok_or(Fatal::HalfNamed)?;
        // The key and the documents go where they were told to, and nowhere else.
        let build = async || http::client("opweave-kgqa").redirect(Policy::none()).build();
        let mut request = self.client.get_or_try_init(build).await?.post(endpoint(base_url)?);
        if let Some(key) = &self.key {
            let mut bearer =
                HeaderValue::try_from(format!("Bearer {key}")).or(Err(Fatal::UnusableKey))?;
            bearer.set_sensitive(true);
            request = request.header(AUTHORIZATION, bearer);
        }
        let body = prompt::request(model, chunk, params).to_string();
        Ok(request.header(CONTENT_TYPE, "application/json").body(body).send().await?)
    }

    /// A spent quota is a 429 too, and only its body tells it from a rate limit.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> LlmError {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let (error, text) = (&json["error"], String::from_utf8_lossy(body));
        let message = self.harmless(error["message"].as_str().unwrap_or(&text));
        let is = |name: &str| error["type"] == name || error["code"] == name;
        match status.as_u16() {
            code if code == 402 || is("insufficient_quota") => Fatal::QuotaSpent(message).into(),
            401 | 403 => Fatal::BadKey(status).into(),
            300..=399 | 404 | 405 => Fatal::NoModel(status, message).into(),
            408 | 409 | 429 | 500.. => LlmError::Busy(status, message),
            _ if is("unsupported_parameter") || error["param"] == "response_format" => {
                Fatal::BadField(message).into()
            }
            _ => LlmError::Refused(status, message),
        }
    }

    /// A provider's words as one short line, without the key.
    fn harmless(&self, message: &str) -> String {
        let message =
            self.key.as_ref().map_or(message.to_owned(), |key| message.replace(key, "***"));
        message.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE).collect()
    }
}

fn endpoint(base_url: &str) -> Result<Url, Fatal> {
    let url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or(Fatal::BadUrl)?;
    url.set_path(&format!("{}/chat/completions", url.path().trim_end_matches('/')));
    Ok(url)
}

/// The text of an answer. One that is of no use is paid for all the same, so the cost comes first.
fn completion(body: &[u8], cx: &Context) -> Result<String, LlmError> {
    let reply: Value =
        serde_json::from_slice(body).map_err(|error| LlmError::Malformed(error.to_string()))?;
    if let Some(tokens) = reply["usage"]["total_tokens"].as_u64() {
        cx.spent("tokens", tokens);
    }
    let choice = &reply["choices"][0];
    let message = &choice["message"];
    match (choice["finish_reason"].as_str(), message["content"].as_str()) {
        (Some("length"), _) => Err(LlmError::CutOff),
        (Some("content_filter"), _) => Err(LlmError::Declined),
        (_, Some(text)) => Ok(text.to_owned()),
        _ if message["refusal"].is_string() => Err(LlmError::Declined),
        _ => Err(LlmError::Malformed("it has no text".into())),
    }
}
