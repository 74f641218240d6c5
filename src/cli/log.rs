//! Where our log goes: to standard error, or for a gateway in the background to a file of bounded size.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::util::private;

/// A full file is kept as `.old` until the next one is full.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

pub fn to_standard_error(level: LevelFilter) {
    start(io::stderr, io::stderr().is_terminal(), level);
}

pub fn to_file(path: PathBuf) {
    start(move || LogFile(path.clone()), false, LevelFilter::INFO);
    // Nobody reads this process's standard error.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Only our own events are logged: a library's could quote a header or a prompt.
fn start(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, has_colour: bool, level: LevelFilter) {
    let output = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    tracing_subscriber::registry()
        .with(output.with_ansi(has_colour).log_internal_errors(false))
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
}

/// The file is opened for each line, so that several gateways can share it and the user can delete it.
struct LogFile(PathBuf);

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if private::open(&self.0)?.metadata()?.len() >= MAX_FILE_BYTES {
            std::fs::rename(&self.0, old_path(&self.0))?;
            private::open(&self.0)?;
        }
        File::options().append(true).open(&self.0)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn old_path(path: &Path) -> PathBuf {
    path.with_added_extension("old")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_never_takes_much_more_than_two_files() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogFile(folder.path().join("gateway.log"));
        let line = [b'x'; 64 * 1024];
        (0..100).for_each(|_| log.write_all(&line).unwrap());
        let sizes = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert_eq!(sizes.map(|size| size <= MAX_FILE_BYTES).collect::<Vec<_>>(), [true, true]);
    }
}
