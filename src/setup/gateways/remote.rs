//! A running gateway, seen from another process.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::record::{self, Record};
use crate::config::{Compat, Home, Origin, Setting, Settings};
use crate::setup::Offer;
use crate::types::failure::Failure;

/// The status waits for a bridge that is starting, which has 30 s.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

pub struct RunningGateway {
    pub record: Record,
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub backend: Option<String>,
    /// Why a request would fail now.
    pub problem: Option<Failure>,
    /// Whether a run is going on, or is held for a client's tool outputs.
    pub is_busy: bool,
    pub offer: Offer,
}

impl RunningGateway {
    pub fn all(home: &Home) -> Vec<Self> {
        let paths = std::fs::read_dir(home.gateways()).into_iter().flatten().flatten().map(|entry| entry.path());
        let records = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        let mut found: Vec<_> =
            records.filter_map(|path| Some(Self { record: record::read_if_alive(&path)?, path })).collect();
        found.sort_by_key(|gateway| gateway.record.port);
        found
    }

    /// Port 0 stands for any.
    pub fn on_port(home: &Home, port: u16) -> Option<Self> {
        Self::all(home).into_iter().find(|gateway| port == 0 || gateway.record.port == port)
    }

    /// Returns the one that the user means: if they name no port and the usual one has none, any will do.
    pub fn meant_by(settings: &Settings) -> Option<Self> {
        let names_port = *settings.layers.origin(Setting::Port) != Origin::Default;
        let on_any_port = || if names_port { None } else { Self::on_port(&settings.home, 0) };
        Self::on_port(&settings.home, settings.port).or_else(on_any_port)
    }

    pub async fn status(&self) -> Result<Status> {
        self.control(Method::GET, "status").await
    }

    /// Returns a link that signs one browser in.
    pub async fn sign_in_link(&self) -> Result<String> {
        let token: String = self.control(Method::POST, "sign-in").await?;
        Ok(format!("{}/sign-in?token={token}", self.record.address()))
    }

    /// Returns the models in the form that Codex reads.
    pub async fn codex_catalogue(&self, settings: &Settings, compat: Compat) -> Result<String> {
        let request = self.request(Method::GET, "/v1/models")?.bearer_auth(settings.relay_key.expose_secret());
        let reply = request.header(Compat::HEADER, compat.to_string()).send().await?;
        Ok(reply.error_for_status()?.text().await?)
    }

    /// Returns once the process has ended.
    pub async fn stop(&self) -> Result<()> {
        self.control::<bool>(Method::POST, "stop").await?;
        self.wait_for_exit().await
    }

    /// Returns whether it has stopped. The gateway decides, so that no run can begin in between.
    pub async fn stop_if_idle(&self) -> Result<bool> {
        let is_stopping = self.control(Method::POST, "stop-if-idle").await?;
        if is_stopping {
            self.wait_for_exit().await?;
        }
        Ok(is_stopping)
    }

    async fn wait_for_exit(&self) -> Result<()> {
        let began = tokio::time::Instant::now();
        while record::is_alive(&self.path) {
            if began.elapsed() > EXIT_TIMEOUT {
                bail!("the gateway is still stopping after 20 s. End process {} by hand.", self.record.pid);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    async fn control<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<T> {
        let request = self.request(method, &format!("/control/{route}"))?.bearer_auth(&self.record.token);
        let answer = async { request.send().await?.error_for_status()?.json().await };
        let Record { port, pid, .. } = self.record;
        answer.await.with_context(|| format!("the gateway on port {port} does not answer; end process {pid} by hand"))
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        // Reading the system's certificates would take longer than all the rest of a launch.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(ANSWER_TIMEOUT).build()?;
        Ok(client.request(method, self.record.address() + path))
    }
}
