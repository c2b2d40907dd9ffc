//! Headless Chromium, driven over the DevTools protocol on a pair of pipes.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1280,1000";

pub(super) struct Tab {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// What the browser said without being asked.
    events: Vec<Value>,
    _folder: TempDir,
}

impl Tab {
    pub(super) async fn open(page: &str) -> Tab {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("report.html");
        std::fs::write(&file, page).unwrap();
        let is_root = file.metadata().unwrap().uid() == 0;
        // Chromium wants its pipes as descriptors 3 and 4.
        let mut browser = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let replies = BufReader::new(browser.stdout.take().unwrap());
        let mut tab =
            Tab { browser, replies, session: None, calls: 0, events: Vec::new(), _folder: folder };

        let target = tab.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        tab.session = Some(tab.call("Target.attachToTarget", attach).await["sessionId"].take());
        for domain in ["Network", "Page", "Runtime"] {
            tab.call(&format!("{domain}.enable"), json!({})).await;
        }
        tab.call("Page.navigate", json!({ "url": format!("file://{}", file.display()) })).await;
        while tab.eval("location.protocol + document.readyState").await != "file:complete" {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        tab
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        const GONE: &str = "chromium is missing or has quit; put it on PATH or into CHROMIUM";
        let requests = self.browser.stdin.as_mut().unwrap();
        requests.write_all(format!("{request}\0").as_bytes()).await.expect(GONE);
        loop {
            let mut bytes = Vec::new();
            let read = self.replies.read_until(0, &mut bytes);
            tokio::time::timeout(Duration::from_secs(120), read).await.expect(method).unwrap();
            let mut message: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect(GONE)).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub(super) async fn eval(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", params).await;
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// The text that an element shows.
    pub(super) async fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({selector:?}).innerText")).await;
        text.as_str().unwrap().to_owned()
    }

    /// Moves the mouse to the middle of an element and clicks.
    pub(super) async fn click(&mut self, selector: &str) {
        let middle = format!(
            "{{ const target = document.querySelector({selector:?});
                target.scrollIntoView({{ block: 'nearest' }});
                const box = target.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        );
        let at = self.eval(&middle).await;
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event).await;
        }
    }

    /// Checks that no script threw, and that nothing but the page itself was loaded.
    pub(super) async fn close(mut self) {
        let of = |method: &'static str| self.events.iter().filter(move |e| e["method"] == method);
        assert_eq!(of("Runtime.exceptionThrown").next(), None);
        assert_eq!(of("Network.requestWillBeSent").count(), 1);
        // It quits when its pipe closes.
        drop(self.browser.stdin.take());
        self.browser.wait().await.unwrap();
    }
}
