//! Drives a headless Chromium through its DevTools pipe, with real mouse and key events.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1200,800";

pub struct Chromium {
    child: Child,
    messages: Receiver<Value>,
    /// The events that have come while an answer was awaited.
    events: Vec<Value>,
    session: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

fn program() -> PathBuf {
    let on_path = env::split_paths(&env::var_os("PATH").unwrap())
        .flat_map(|folder| {
            ["chromium", "chromium-browser", "google-chrome"].map(|it| folder.join(it))
        })
        .find(|path| path.is_file());
    env::var_os("CHROMIUM").map(PathBuf::from).or(on_path).expect(
        "this test needs Chromium: install it (`apt install chromium`), or set CHROMIUM to its path",
    )
}

impl Chromium {
    pub fn open(page: &Path) -> Chromium {
        let profile = TempDir::new().unwrap();
        // SAFETY: the call takes no arguments and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        // The pipe is descriptors 3 and 4.
        let mut child = Command::new("sh")
            .args([
                "-c",
                "exec \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1",
                "sh",
            ])
            .arg(program())
            .args(FLAGS.split_whitespace())
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // As root it does not start otherwise.
            .args(is_root.then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (forward, messages) = mpsc::channel();
        let texts = BufReader::new(child.stdout.take().unwrap()).split(0);
        thread::spawn(move || {
            (texts.map_while(Result::ok))
                .try_for_each(|text| forward.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut browser = Chromium {
            child,
            messages,
            events: Vec::new(),
            session: None,
            last_id: 0,
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.setLifecycleEventsEnabled", json!({ "enabled": true }));
        let url = format!("file://{}", page.display());
        let loader = browser.call("Page.navigate", json!({ "url": url }))["loaderId"].take();
        let is_load =
            |it: &Value| it["params"]["name"] == "load" && it["params"]["loaderId"] == loader;
        while !browser.events.iter().any(is_load) {
            browser.events.push(browser.receive());
        }
        browser
    }

    fn receive(&self) -> Value {
        (self.messages.recv_timeout(PATIENCE)).expect("Chromium has ended, or does not answer")
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        (self.child.stdin.as_mut().unwrap()).write_all(format!("{request}\0").as_bytes())
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of `script`, once the page has drawn what is due. Fails if it has had an error.
    pub fn ask(&mut self, script: &str) -> Value {
        let expression = format!("new Promise(requestAnimationFrame).then(() => ({script}))");
        let question =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", question);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        for event in &self.events {
            let is_error = event["params"]["entry"]["level"] == "error";
            assert!(
                !is_error && event["method"] != "Runtime.exceptionThrown",
                "{event}"
            );
        }
        answer["result"]["value"].take()
    }

    pub fn number(&mut self, script: &str) -> f64 {
        self.ask(script).as_f64().unwrap()
    }

    pub fn text(&mut self, selector: &str) -> String {
        let text = self.ask(&format!("document.querySelector('{selector}').textContent"));
        text.as_str().unwrap().to_owned()
    }

    /// `what` is one of the protocol's: `Moved`, `Pressed` or `Released`.
    pub fn mouse(&mut self, what: &str, (x, y): (f64, f64), button: &str) {
        let kind = format!("mouse{what}");
        let event = json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": 1 });
        self.call("Input.dispatchMouseEvent", event);
    }

    pub fn wheel(&mut self, (x, y): (f64, f64), down: f64) {
        let event = json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": down });
        self.call("Input.dispatchMouseEvent", event);
    }

    pub fn click(&mut self, selector: &str) {
        let place = self.ask(&format!(
            "document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        ));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() + 5.0);
        self.mouse("Pressed", (x, y), "left");
        self.mouse("Released", (x, y), "left");
    }

    pub fn key(&mut self, key: &str) {
        self.call(
            "Input.dispatchKeyEvent",
            json!({ "type": "keyDown", "key": key }),
        );
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // Asked first, so that it takes its helper processes with it.
        self.session = None;
        if self.send("Browser.close", json!({})).is_ok() {
            while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        }
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
