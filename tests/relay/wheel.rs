//! The wheel, as a new user meets it: two commands, on a machine that has only uv and the client.

use crate::prelude::*;
use crate::support::sandbox::{BINARY, files_in, free_port};

/// Has maturin pack the program that the other tests run, and returns the wheel's path.
async fn build_wheel(sandbox: &Sandbox) -> String {
    let program = sandbox.path("build/debug/cursor-relay");
    std::fs::create_dir_all(program.parent().unwrap()).unwrap();
    std::fs::copy(BINARY, &program).unwrap();
    let cargo = |arguments: &[&str]| {
        let mut cargo = tokio::process::Command::new(env!("CARGO"));
        cargo.args(arguments).current_dir(tool("."));
        cargo
    };
    let described = run(&mut cargo(&["metadata", "--no-deps", "--offline", "--format-version=1"])).await.success();
    let package = &described.parse::<Value>().unwrap()["packages"][0];
    let target = package["targets"].as_array().unwrap().iter().find(|target| target["kind"][0] == "bin").unwrap();
    let built = json!({
        "reason": "compiler-artifact",
        "package_id": package["id"],
        "manifest_path": package["manifest_path"],
        "target": target,
        "profile": {"opt_level": "0", "debuginfo": 0, "debug_assertions": true, "overflow_checks": true, "test": false},
        "features": [],
        "filenames": [program],
        "executable": program,
        "fresh": true,
    });
    sandbox.write("build/report", format!("{built}\n"));

    // A real build would take minutes, and replace the program while the other tests run it.
    let (report, real_cargo) = (sandbox.path("build/report"), env!("CARGO"));
    let without_building = format!("[ \"$1\" = rustc ] && exec cat '{}'\nexec '{real_cargo}' \"$@\"", report.display());
    let mut maturin = tokio::process::Command::new(tool("target/tools/venv/bin/maturin"));
    maturin.env("CARGO", sandbox.script("build/cargo", &without_building)).current_dir(tool("."));
    maturin.args(["build", "--offline", "--profile=dev", "--compression-method=stored"]);
    maturin.arg("--target-dir").arg(sandbox.path("build")).arg("--out").arg(sandbox.path("dist"));
    run(&mut maturin).await.success();
    files_in(&sandbox.path("dist"))[0].display().to_string()
}

/// Leaves only uv, Codex and uv's folder on `PATH`, and the two programs that the bridge's start script needs.
fn on_bare_machine(sandbox: Sandbox) -> Sandbox {
    let is_codex = |file: &std::path::PathBuf| file.ends_with("bin/codex");
    let codex = files_in(&tool("tests/node_modules/@openai")).into_iter().find(is_codex).unwrap();
    let programs = [tool("target/tools/venv/bin/uv"), codex, "/bin/sh".into(), "/usr/bin/dirname".into()];
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    for program in programs {
        std::os::unix::fs::symlink(&program, sandbox.path("bin").join(program.file_name().unwrap())).unwrap();
    }
    let path = format!("{}:{}", sandbox.path("bin").display(), sandbox.path("home/.local/bin").display());
    sandbox.with("PATH", path).without("CURSOR_SDK_BRIDGE_BIN").without("CURSOR_RELAY_API_KEY")
}

#[tokio::test]
async fn after_the_wheel_one_command_gets_codex_an_answer_on_the_bridge_that_came_with_it() {
    let sandbox = Sandbox::new().await;
    let wheel = build_wheel(&sandbox).await;
    let (hook, scripts) = (tool("tests/programs/use_scripted_sdk.js"), sandbox.path("sdk"));
    let sandbox = on_bare_machine(sandbox)
        .with("CURSOR_RELAY_PORT", free_port())
        .with("NODE_OPTIONS", format!("--import={}", hook.display()))
        .with("SCRIPTED_SDK", scripts.display());
    sandbox.agent_told_does("Say hello", json!([{"say": "Hello from the wheel"}]));

    // With a network, uv would fetch Python and the dependencies itself.
    let mut install = sandbox.command("uv");
    install.env("UV_PYTHON", tool("target/tools/venv/bin/python")).env("UV_FIND_LINKS", tool("target/tools/wheels"));
    run(install.env("UV_OFFLINE", "1").args(["tool", "install", &wheel])).await.success();
    let mut ask = sandbox.command("cursor-relay");
    let answered = run(ask.args(["codex", "exec", "--skip-git-repo-check", "Say hello"])).await;
    let processes = sandbox.processes().join("\n");

    assert_eq!(answered.success().trim(), "Hello from the wheel");
    assert_contains(processes, &sandbox.path("home/.local/share/uv/tools/cursor-relay/lib").display().to_string());
}
