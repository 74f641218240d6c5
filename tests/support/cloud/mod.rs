//! A mock of Cursor's Cloud Agents API, as strict as the real one and able to play its quirks.

mod play;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::stream;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub use play::{Play, Step};

use super::CURSOR_KEY;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Route {
    Me,
    Models,
    Create,
    GetAgent,
    GetRun,
    Stream,
    Cancel,
    Usage,
    Archive,
    Unarchive,
    FollowUp,
    Delete,
}

#[derive(Clone)]
pub enum Fault {
    /// This status and body instead, with `Retry-After` if the last is not empty.
    Reply(u16, String, &'static str),
    /// The request takes effect, and its reply is cut off.
    LoseReply,
    /// The request takes effect, and is answered this much later.
    SlowReply(Duration),
    /// The request takes effect this much later, even if its sender is gone by then.
    SlowEffect(Duration),
    /// The stream is cut after this many bytes.
    CutAt(usize),
}

impl Fault {
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::Reply(status, json!({"error": {"code": code, "message": message}}).to_string(), "")
    }
}

pub struct Agent {
    pub request: Value,
    pub play: Play,
    pub cancelled: bool,
    pub archived: bool,
    pub deleted: bool,
    pub follow_ups: Vec<Value>,
}

pub struct Account {
    pub agents: HashMap<String, Agent>,
    /// The ids of the agents, oldest first.
    pub created: Vec<String>,
    pub calls: Vec<(Route, HeaderMap)>,
    pub models: Value,
    pub usage_lags: bool,
    /// Chooses by the prompt, when no play is queued.
    pub improvise: fn(&str) -> Play,
    plays: VecDeque<Play>,
    faults: HashMap<Route, VecDeque<Fault>>,
}

type Shared = Arc<Mutex<Account>>;

pub struct MockCloud {
    pub url: String,
    account: Shared,
    server: AbortOnDropHandle<io::Result<()>>,
}

impl MockCloud {
    pub async fn start() -> Self {
        let (agents, created, calls, plays, faults) = Default::default();
        let improvise = |_: &str| Play::saying(&["Hi", " there"]);
        let account = Arc::new(Mutex::new(Account {
            agents,
            created,
            calls,
            models: models(),
            usage_lags: false,
            improvise,
            plays,
            faults,
        }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(account.clone());
        let server = axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router);
        Self { url, account, server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    /// New connections are refused from now on.
    pub async fn go_offline(&self) {
        self.server.abort();
        super::eventually("the mock's end", async || self.server.is_finished()).await;
    }

    /// For the next agent.
    pub fn play(&self, play: Play) {
        self.account().plays.push_back(play);
    }

    /// For the next requests to the route, one each.
    pub fn fail(&self, route: Route, faults: impl IntoIterator<Item = Fault>) {
        self.account().faults.entry(route).or_default().extend(faults);
    }

    pub fn has_faults(&self, route: Route) -> bool {
        self.account().faults.get(&route).is_some_and(|faults| !faults.is_empty())
    }

    pub fn forget_faults(&self) {
        self.account().faults.clear();
    }

    pub fn count(&self, route: Route) -> usize {
        self.account().calls.iter().filter(|(called, _)| *called == route).count()
    }

    pub fn agents_made(&self) -> usize {
        self.account().created.len()
    }

    pub fn last_request(&self) -> Value {
        let account = self.account();
        account.agents[account.created.last().expect("no agent was created")].request.clone()
    }

    pub fn with_last_agent<T>(&self, look: impl FnOnce(&mut Agent) -> T) -> T {
        let account = &mut *self.account();
        look(account.agents.get_mut(account.created.last().expect("no agent was created")).unwrap())
    }

    pub fn last_prompt(&self) -> String {
        self.last_request()["prompt"]["text"].as_str().unwrap().into()
    }

    pub async fn all_agents_are_deleted(&self) {
        let is_clean =
            |account: &Account| !account.agents.is_empty() && account.agents.values().all(|agent| agent.deleted);
        super::eventually("every agent is deleted", async || is_clean(&self.account())).await;
    }
}

async fn handle(State(shared): State<Shared>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let path: Vec<&str> = uri.path().split('/').skip(1).collect();
    let route = match (method.as_str(), path.as_slice()) {
        ("GET", ["v1", "me"]) => Route::Me,
        ("GET", ["v1", "models"]) => Route::Models,
        ("POST", ["v1", "agents"]) => Route::Create,
        ("GET", ["v1", "agents", _]) => Route::GetAgent,
        ("DELETE", ["v1", "agents", _]) => Route::Delete,
        ("GET", ["v1", "agents", _, "usage"]) => Route::Usage,
        ("POST", ["v1", "agents", _, "archive"]) => Route::Archive,
        ("POST", ["v1", "agents", _, "unarchive"]) => Route::Unarchive,
        ("POST", ["v1", "agents", _, "runs"]) => Route::FollowUp,
        ("GET", ["v1", "agents", _, "runs", _]) => Route::GetRun,
        ("GET", ["v1", "agents", _, "runs", _, "stream"]) => Route::Stream,
        ("POST", ["v1", "agents", _, "runs", _, "cancel"]) => Route::Cancel,
        // Not Cursor's: the same play as Chat Completions, for the peer in the benchmark.
        ("POST", ["v1", "chat", "completions"]) => return (shared.lock().unwrap().improvise)("").as_chat_completion(),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {CURSOR_KEY}")) {
        return (StatusCode::UNAUTHORIZED, Json(json!({"code": "error", "message": "Invalid User API Key"})))
            .into_response();
    }
    let fault = {
        let mut account = shared.lock().unwrap();
        account.calls.push((route, headers.clone()));
        account.faults.get_mut(&route).and_then(VecDeque::pop_front)
    };
    let id = path.get(2).copied().unwrap_or_default().to_owned();
    let cut_at = if let Some(Fault::CutAt(bytes)) = fault { bytes } else { usize::MAX };
    let act = move || answer(&shared, route, &id, &headers, &body, cut_at);
    match fault {
        None | Some(Fault::CutAt(_)) => act(),
        Some(Fault::Reply(status, body, "")) => (StatusCode::from_u16(status).unwrap(), body).into_response(),
        Some(Fault::Reply(status, body, wait)) => {
            (StatusCode::from_u16(status).unwrap(), [("retry-after", wait)], body).into_response()
        }
        Some(Fault::LoseReply) => {
            act();
            Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("lost"))])).into_response()
        }
        Some(Fault::SlowReply(delay)) => {
            let response = act();
            tokio::time::sleep(delay).await;
            response
        }
        Some(Fault::SlowEffect(delay)) => {
            let later = async move {
                tokio::time::sleep(delay).await;
                act()
            };
            tokio::spawn(later).await.unwrap()
        }
    }
}

fn answer(shared: &Shared, route: Route, id: &str, headers: &HeaderMap, body: &[u8], cut_at: usize) -> Response {
    let account = &mut *shared.lock().unwrap();
    let agent = account.agents.get_mut(id).filter(|agent| !agent.deleted);
    let json = match (route, agent) {
        (Route::Me, _) => {
            json!({
                "apiKeyName": "test key",
                "createdAt": "2026-01-01T00:00:00Z",
                "userId": 1,
                "userEmail": "user@example.com",
            })
        }
        (Route::Models, _) => account.models.clone(),
        (Route::Create, _) => return account.create(serde_json::from_slice(body).unwrap()),
        (_, None) => return refuse(404, "agent_not_found", "No such agent"),
        (Route::GetAgent, Some(agent)) => agent.json(id),
        (Route::GetRun, Some(agent)) => agent.run_json(id),
        (Route::Stream, Some(agent)) => {
            let cut_at = agent.play.cuts.pop().unwrap_or(cut_at);
            let resume_after = headers.get("last-event-id").map(|id| id.to_str().unwrap());
            return ([("content-type", "text/event-stream")], agent.stream(id, resume_after, cut_at)).into_response();
        }
        (Route::Cancel, Some(agent)) if agent.has_ended() => return refuse(409, "run_not_cancellable", "It has ended"),
        (Route::Cancel, Some(agent)) => {
            agent.cancelled = true;
            json!({"id": id})
        }
        (Route::Usage, Some(agent)) => agent.play.usage_json(account.usage_lags),
        (Route::Archive | Route::Unarchive, Some(agent)) => {
            agent.archived = route == Route::Archive;
            json!({"id": id})
        }
        (Route::FollowUp, Some(agent)) if agent.archived => return refuse(409, "agent_archived", "It is archived"),
        (Route::FollowUp, Some(agent)) if !agent.has_ended() => return refuse(409, "agent_busy", "It is busy"),
        (Route::FollowUp, Some(agent)) => {
            agent.follow_ups.push(serde_json::from_slice(body).unwrap());
            agent.play = account.plays.pop_front().unwrap_or_else(|| (account.improvise)(""));
            agent.cancelled = false;
            json!({"run": agent.run_json(id)})
        }
        (Route::Delete, Some(agent)) => {
            agent.deleted = true;
            json!({"id": id})
        }
    };
    Json(json).into_response()
}

impl Account {
    fn create(&mut self, request: Value) -> Response {
        let id = request["agentId"].as_str().unwrap().to_owned();
        let prompt = request["prompt"]["text"].as_str().unwrap_or_default();
        let has_only =
            |object: &Value, keys: &[&str]| object.as_object().unwrap().keys().all(|key| keys.contains(&key.as_str()));
        let model = self.models["items"].as_array().unwrap().iter().find(|model| model["id"] == request["model"]["id"]);
        let params = request["model"].get("params");
        let is_variant = |variants: &Vec<Value>| {
            params.is_none_or(|params| variants.iter().any(|variant| variant["params"] == *params))
        };
        if self.agents.contains_key(&id) {
            return refuse(409, "agent_id_conflict", "That id is taken");
        } else if prompt.is_empty()
            || !has_only(&request, &["agentId", "name", "prompt", "model", "repos", "env", "autoCreatePR"])
            || !has_only(&request["prompt"], &["text", "images"])
        {
            return refuse(400, "validation_error", "Empty prompt, or unknown key");
        } else if !model.is_some_and(|model| model["variants"].as_array().is_none_or(is_variant)) {
            return refuse(400, "invalid_model", "It does not match a known variant");
        }
        let play = self.plays.pop_front().unwrap_or_else(|| (self.improvise)(prompt));
        let agent = Agent { request, play, cancelled: false, archived: false, deleted: false, follow_ups: Vec::new() };
        let described = agent.json(&id);
        let mut run = agent.run_json(&id);
        run["status"] = "CREATING".into();
        self.agents.insert(id.clone(), agent);
        self.created.push(id.clone());
        (StatusCode::CREATED, Json(json!({"agent": described, "run": run}))).into_response()
    }
}

impl Agent {
    fn run_id(&self, agent_id: &str) -> String {
        agent_id.replace("bc-", "run-") + &"+".repeat(self.follow_ups.len())
    }

    fn json(&self, id: &str) -> Value {
        json!({
            "id": id,
            "name": "agent",
            "status": if self.archived { "ARCHIVED" } else { "ACTIVE" },
            "env": {"type": "cloud"},
            "latestRunId": self.run_id(id),
            "createdAt": play::MOMENT,
            "updatedAt": play::MOMENT,
        })
    }
}

fn refuse(status: u16, code: &str, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"code": code, "message": message}}))).into_response()
}

fn models() -> Value {
    let variant = |params: &[(&str, &str)], is_default: bool| {
        let params: Vec<_> = params.iter().map(|(id, value)| json!({"id": id, "value": value})).collect();
        json!({"params": params, "displayName": "variant", "isDefault": is_default})
    };
    let speeds = ["false", "true"];
    let grok = ["low", "medium", "high", "xhigh"].map(|effort| {
        speeds.map(|fast| variant(&[("effort", effort), ("fast", fast)], (effort, fast) == ("high", "true")))
    });
    let gpt = ["none", "medium", "extra-high", "max"]
        .map(|level| variant(&[("context", "272k"), ("reasoning", level)], level == "medium"));
    json!({"items": [
        {"id": "default", "displayName": "Auto"},
        {"id": "composer-2.5", "displayName": "Composer 2.5", "aliases": ["composer"], "variants": speeds.map(|fast| variant(&[("fast", fast)], fast == "true"))},
        {"id": "grok-4.6", "displayName": "Grok 4.6", "variants": grok.as_flattened()},
        {"id": "gpt-5.6-sol", "displayName": "GPT-5.6 Sol", "variants": gpt, "somethingNew": true},
    ]})
}
