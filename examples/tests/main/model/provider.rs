//! A chat endpoint on loopback that answers as a test tells it to.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// What each answer costs.
pub(crate) const TOKENS: f64 = 70.0;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) at: Instant,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn text(&self) -> &str {
        self.body["messages"][1]["content"].as_str().unwrap()
    }
}

pub(crate) struct Provider {
    pub(crate) base_url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: Runtime,
}

impl Provider {
    /// `script` gets each request with its number, from 0.
    pub(crate) fn new(
        script: impl Fn(usize, &Request) -> Response + Clone + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = requests.clone();
        let answer = move |headers, body: String| {
            let request = Request { at: Instant::now(), headers, body: body.parse().unwrap() };
            let mut log = log.lock().unwrap();
            let response = script(log.len(), &request);
            log.push(request);
            std::future::ready(response)
        };
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let base_url = format!("http://{}/v1/", listener.local_addr().unwrap());
        let routes = Router::new().route("/v1/chat/completions", post(answer));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { base_url, requests, _runtime: runtime }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

pub(crate) fn completion(content: &str, finish_reason: &str) -> Response {
    let choice = json!({ "message": { "content": content }, "finish_reason": finish_reason });
    let usage = json!({ "total_tokens": TOKENS as u64 });
    json!({ "choices": [choice], "usage": usage }).to_string().into_response()
}

/// One relation, whose question quotes the request's first sentence.
pub(crate) fn answer(request: &Request) -> Response {
    let question = format!("{}?", request.text().lines().next().unwrap());
    let relation = json!({ "sentence": 1, "head": "it", "tail": "", "question": question });
    completion(&json!({ "relations": [relation] }).to_string(), "stop")
}

pub(crate) fn error(status: u16, kind: &str, message: &str) -> Response {
    let body = json!({ "error": { "type": kind, "message": message } });
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}
