//! Who gets in.

use crate::prelude::*;

fn cookie_of(reply: &Reply) -> String {
    assert_contains(reply.header("set-cookie"), "HttpOnly; SameSite=Strict");
    reply.header("set-cookie").split(';').next().unwrap().into()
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
    gateway.get("/v1/chat/completions").await.error(404, "not_found");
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
    let cookie = cookie_of(&send(gateway.http.get(&gateway.sign_in_link)).await);
    assert_lacks(&cookie, RELAY_KEY);
    assert_eq!(send(gateway.http.get(&gateway.sign_in_link)).await.header("set-cookie"), "");

    let port = gateway.port();
    gateway.kill().await;
    let gateway = sandbox.serve_on(port).await;
    let with_cookie = |method, path| gateway.anonymous(method, path).header("cookie", format!("other=1; {cookie}"));
    send(with_cookie(Method::GET, "/api/status")).await.ok();
    send(with_cookie(Method::GET, "/v1/models")).await.error(401, "invalid_api_key");
    send(with_cookie(Method::POST, "/sign-out").header("origin", &gateway.url)).await;
    send(with_cookie(Method::GET, "/api/status")).await.error(401, "invalid_api_key");
}

#[tokio::test]
async fn a_cookie_counts_only_from_our_own_pages() {
    let (_sandbox, gateway) = on_cloud().await;
    assert_eq!(gateway.submit("/sign-in", "key=wrong").await.status, 401);
    let signed_in = gateway.submit("/sign-in", &format!("key={RELAY_KEY}&next=//example.com")).await;
    assert_eq!(signed_in.header("location"), "/");

    let with_cookie = |method, path| gateway.anonymous(method, path).header("cookie", cookie_of(&signed_in));
    for request in [
        with_cookie(Method::POST, "/settings"),
        with_cookie(Method::POST, "/api/playground/responses").header("origin", "http://127.0.0.1:1"),
        with_cookie(Method::POST, "/api/runs/x/cancel").header("origin", "null"),
        with_cookie(Method::GET, "/api/runs").header("sec-fetch-site", "same-site"),
    ] {
        let reply = send(request).await;
        reply.error(403, "forbidden");
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
}
