//! Who gets in.

use reqwest::RequestBuilder;

use crate::prelude::*;

/// This is what a browser holds once it has signed in.
struct Credentials {
    cookie: String,
    secret: String,
}

impl Credentials {
    fn of(reply: &Reply) -> Self {
        assert_contains(reply.header("set-cookie"), "HttpOnly; SameSite=Strict");
        Self {
            cookie: reply.header("set-cookie").split(';').next().unwrap().into(),
            secret: reply.body.split("data-secret=\"").nth(1).unwrap().split('"').next().unwrap().into(),
        }
    }

    fn cookie_only(&self, gateway: &Gateway, method: Method, path: &str) -> RequestBuilder {
        gateway.anonymous(method, path).header("cookie", format!("other=1; {}", self.cookie))
    }

    fn request(&self, gateway: &Gateway, method: Method, path: &str) -> RequestBuilder {
        self.cookie_only(gateway, method, path).header("x-relay-sign-in", &self.secret)
    }
}

#[tokio::test]
async fn everything_but_health_needs_the_relay_key() {
    let (_sandbox, gateway) = on_cloud().await;
    assert_eq!(send(gateway.anonymous(Method::GET, "/healthz")).await.ok(), json!({"status": "ok"}));
    for path in ["/v1/models", "/v1/responses/x", "/v1/other", "/api/status", "/api/runs"] {
        for key in ["", CURSOR_KEY] {
            let error = send(gateway.anonymous(Method::GET, path).bearer_auth(key)).await.error(401, "invalid_api_key");
            assert_contains(&error["message"], "cursor-relay key");
        }
    }
    assert_eq!(
        send(gateway.anonymous(Method::GET, "/runs?q=a")).await.header("location"),
        "/sign-in?next=%2Fruns%3Fq%3Da"
    );
    assert_contains(send(gateway.anonymous(Method::GET, "/sign-in")).await.body, "cursor-relay key");
}

#[tokio::test]
async fn the_frameworks_errors_have_our_shape() {
    let (_sandbox, gateway) = on_cloud().await;
    gateway.get("/v1/embeddings").await.error(404, "not_found");
    gateway.get("/api/nothing").await.error(404, "not_found");
    gateway.get("/v1/responses").await.error(405, "method_not_allowed");
    gateway.get("/api/runs/%FF").await.error(400, "invalid_request");
}

#[tokio::test]
async fn a_foreign_host_name_is_refused() {
    let (_sandbox, gateway) = on_cloud().await;
    let as_host = async |host| send(gateway.request(Method::GET, "/healthz").header("host", host)).await;
    as_host("LOCALHOST:1").await.ok();
    for host in ["rebound.example", "127.0.0.1.example:8787", "localhost:80@example"] {
        as_host(host).await.error(403, "forbidden");
    }
}

#[tokio::test]
async fn the_link_works_once_and_the_sign_in_survives_a_restart() {
    let (sandbox, gateway) = on_cloud().await;
    let browser = Credentials::of(&send(gateway.http.get(&gateway.sign_in_link)).await);
    assert_lacks(&browser.cookie, RELAY_KEY);
    assert_eq!(send(gateway.http.get(&gateway.sign_in_link)).await.header("set-cookie"), "");

    let port = gateway.port();
    gateway.kill().await;
    let gateway = sandbox.serve_on(port).await;
    let as_browser = |method, path| browser.request(&gateway, method, path);
    send(as_browser(Method::GET, "/api/status")).await.ok();
    send(as_browser(Method::GET, "/v1/models")).await.error(401, "invalid_api_key");
    send(as_browser(Method::POST, "/sign-out").header("origin", &gateway.url)).await;
    send(as_browser(Method::GET, "/api/status")).await.error(401, "invalid_api_key");
}

#[tokio::test]
async fn a_sign_in_counts_only_from_our_own_pages() {
    let (_sandbox, gateway) = on_cloud().await;
    assert_eq!(gateway.submit("/sign-in", "key=wrong").await.status, 401);
    let signed_in = gateway.submit("/sign-in", &format!("key={RELAY_KEY}&next=//example.com")).await;
    assert_contains(&signed_in.body, r#"data-next="/""#);

    let as_browser = |method, path| Credentials::of(&signed_in).request(&gateway, method, path);
    for request in [
        as_browser(Method::POST, "/settings"),
        as_browser(Method::POST, "/api/playground/responses").header("origin", "http://127.0.0.1:1"),
        as_browser(Method::POST, "/api/runs/x/cancel").header("origin", "null"),
        as_browser(Method::GET, "/api/runs").header("sec-fetch-site", "same-site"),
    ] {
        let reply = send(request).await;
        reply.error(403, "forbidden");
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
}

#[tokio::test]
async fn a_cookie_or_a_secret_alone_reads_and_changes_nothing() {
    let (_sandbox, gateway) = on_cloud().await;
    let id = gateway.ask("zebra").await.id().to_owned();
    let browser = Credentials::of(&send(gateway.http.get(&gateway.sign_in_link)).await);
    let other = Credentials::of(&gateway.submit("/sign-in", &format!("key={RELAY_KEY}")).await);
    let halves = |method: Method, path: &str| {
        let requests = [
            browser.cookie_only(&gateway, method.clone(), path),
            browser.cookie_only(&gateway, method.clone(), path).header("x-relay-sign-in", &other.secret),
            gateway.anonymous(method, path).header("x-relay-sign-in", &browser.secret),
        ];
        requests.map(|request| request.header("origin", &gateway.url))
    };

    for request in halves(Method::GET, "/api/runs") {
        send(request).await.error(401, "invalid_api_key");
    }
    for path in ["/runs", "/conversations", &format!("/runs/{id}"), "/sign-in"] {
        for request in halves(Method::GET, path) {
            let page = send(request).await.body;
            assert!(["zebra", &id, "data-secret"].iter().all(|private| !page.contains(private)), "{page}");
        }
    }
    for request in halves(Method::POST, &format!("/runs/{id}/delete")) {
        assert_eq!(send(request).await.header("location"), "/sign-in");
    }
    assert_contains(send(browser.request(&gateway, Method::GET, "/runs")).await.body, "zebra");
}
