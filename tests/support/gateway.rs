//! A running `cursor-relay serve`, and a client for it.

use std::process::Stdio;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::process::Process;
use super::sandbox::{BINARY, Sandbox};
use super::{RELAY_KEY, eventually};

pub struct Gateway {
    pub url: String,
    pub sign_in_link: String,
    pub http: reqwest::Client,
    pub process: Child,
}

pub struct Reply {
    pub path: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Sandbox {
    /// Its log goes to the file `log`.
    pub async fn serve(&self) -> Gateway {
        self.serve_on(0).await
    }

    pub async fn serve_on(&self, port: u16) -> Gateway {
        let log = std::fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = self.command(BINARY);
        let mut process =
            command.args(["--port", &port.to_string()]).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let sign_in_link = loop {
            let line =
                lines.next_line().await.unwrap().unwrap_or_else(|| panic!("it did not start: {}", self.read("log")));
            if let Some(link) = line.split(' ').find(|word| word.contains("/sign-in?token=")) {
                break link.to_owned();
            }
        };
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Gateway {
            url: sign_in_link.split("/sign-in").next().unwrap().into(),
            sign_in_link,
            http: http.build().unwrap(),
            process,
        }
    }
}

impl Gateway {
    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(RELAY_KEY)
    }

    pub fn post(&self, body: &Value) -> RequestBuilder {
        self.request(Method::POST, "/v1/responses").json(body)
    }

    pub async fn create(&self, body: Value) -> Reply {
        send(self.post(&body)).await
    }

    pub async fn ask(&self, input: &str) -> Reply {
        self.create(json!({"input": input})).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    pub async fn submit(&self, path: &str, form: &str) -> Reply {
        send(
            self.request(Method::POST, path)
                .header("content-type", "application/x-www-form-urlencoded")
                .body(form.to_owned()),
        )
        .await
    }

    pub async fn run(&self, id: &str) -> Value {
        self.get(&format!("/api/runs/{id}")).await.ok()
    }

    pub async fn runs(&self) -> Vec<Value> {
        self.get("/api/runs?limit=1000").await.ok()["data"].as_array().unwrap().clone()
    }

    /// Waits until the newest run has this status.
    pub async fn newest_run_is(&self, status: &str) -> Value {
        eventually(status, async || self.runs().await.first().is_some_and(|run| run["status"] == status)).await;
        self.runs().await.remove(0)
    }

    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }

    pub async fn terminate(mut self) {
        Process::of(&self.process).signal("TERM");
        assert!(self.process.wait().await.unwrap().success());
    }
}

pub async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    Reply {
        path: response.url().path().to_owned(),
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: response.text().await.unwrap(),
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn id(&self) -> &str {
        self.header("x-request-id")
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        self.body.parse().unwrap_or_default()
    }

    /// Returns the JSON in a stream's events.
    pub fn data(&self) -> Vec<Value> {
        let lines = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        lines.filter(|line| *line != "[DONE]").map(|json| json.parse().unwrap()).collect()
    }

    /// Returns the stream without its ids and time, and without the keep-alives that a busy machine adds.
    pub fn comparable_stream(&self, keep_alive: &str) -> String {
        let events = self.body.split_inclusive("\n\n").filter(|event| !event.contains(keep_alive));
        let mut stream = events.collect::<String>().replace(&self.id()["resp_".len()..], "ID");
        for call in self.turn().calls {
            stream = stream.replace(call["call_id"].as_str().unwrap(), "CALL");
        }
        stream.replace(&format!("\"created\":{}", self.data()[0]["created"]), "\"created\":0")
    }

    /// Checks the envelope, and returns the `error` in it.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> Value {
        let error = self.json()["error"].take();
        assert_eq!((self.status, error["code"].as_str()), (status, Some(code)), "{}", self.body);
        assert!(error["message"].is_string() && error["type"].is_string() && error.get("param").is_some());
        error
    }

    /// Checks that they are numbered, and that exactly one is terminal and comes last.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        assert_eq!((self.status, self.header("content-type")), (200, "text/event-stream"), "{}", self.body);
        let events = self.data();
        for (index, event) in events.iter().enumerate() {
            let is_terminal = ["response.completed", "response.incomplete", "response.failed"]
                .iter()
                .any(|end| event["type"] == *end);
            assert_eq!(
                (event["sequence_number"].as_u64(), is_terminal),
                (Some(index as u64), index + 1 == events.len())
            );
        }
        events
    }

    /// The final response object, streamed or not.
    #[track_caller]
    pub fn response(&self) -> Value {
        match self.header("content-type") {
            "text/event-stream" => self.events().pop().unwrap()["response"].take(),
            _ => self.ok(),
        }
    }

    pub fn output(&self) -> Vec<Value> {
        self.response()["output"].as_array().unwrap().clone()
    }

    /// The text of the messages, which a stream's deltas must add up to as well.
    #[track_caller]
    pub fn text(&self) -> String {
        let output = self.output();
        let text: String = output.iter().filter_map(|item| item["content"][0]["text"].as_str()).collect();
        if self.header("content-type") == "text/event-stream" {
            let deltas = self.events().into_iter().filter(|event| event["type"] == "response.output_text.delta");
            assert_eq!(deltas.map(|event| event["delta"].as_str().unwrap().to_owned()).collect::<String>(), text);
        }
        text
    }
}
