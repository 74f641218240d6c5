//! From nothing to a working client: settings, `install`, `doctor` and the launchers.

mod command_line;
mod doctor;
mod install;
