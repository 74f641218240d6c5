//! Telling from a failed check's output that the sandbox stood in its way.

const SOCKET_REFUSED: &str = "In place it refuses all sockets, loopback too. On Linux, a job with `placement: copy` \
    can open loopback ports. Otherwise run this check yourself.";
const NO_NETWORK: &str = "It has no network. Install the dependencies first, then use cursor_followup.";
const READ_ONLY: &str = "It can write only in `cwd` and /tmp, and not in a .venv. Install the dependencies first, \
    run this check yourself, or have the user add the path to `additionalReadwritePaths` in ~/.cursor/sandbox.json.";

pub fn explain(output: &str) -> Option<&'static str> {
    let output = output.to_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let is_refused = has(&["operation not permitted", "eperm"]);
    if has(&["could not resolve host", "name resolution", "failed to lookup address", "eai_again", "dns error"]) {
        Some(NO_NETWORK)
    } else if is_refused && has(&["socket", "listen", "bind", "connect", "os { code: 1,"]) {
        Some(SOCKET_REFUSED)
    } else if is_refused || has(&["permission denied", "eacces", "read-only file system", "erofs"]) {
        Some(READ_ONLY)
    } else {
        None
    }
}
