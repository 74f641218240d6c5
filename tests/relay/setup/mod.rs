//! From nothing to a working client: settings, `install`, `doctor` and the launchers.

mod background;
mod claude_profile;
mod codex_profile;
mod command_line;
mod doctor;
mod install;
mod launchers;
mod login;
mod snippets;
mod trace;
mod usage;
