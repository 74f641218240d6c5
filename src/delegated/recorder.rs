//! Keeping a run's journal while it lasts: its edits and commands as they are reported, a heartbeat, and scans.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::pace::Pace;
use crate::supervisor::{ProcessTree, Tag};
use crate::workspace::journal::HEARTBEAT_EVERY;
use crate::workspace::tracker::Tracker;

const MIN_SCAN_PAUSE: Duration = Duration::from_millis(100);
/// The pause is this many times as long as the scan, so that a large project does not keep a core busy.
const PAUSE_PER_SCAN: u32 = 20;
/// This stands in until a scan has been timed.
const SCAN_TIME_PER_FILE: Duration = Duration::from_micros(2);

pub struct Recorder {
    shared: Arc<Shared>,
    /// This has the number of each edit under way, by its call's id and its path.
    edits: HashMap<(String, PathBuf), usize>,
    commands: HashMap<String, usize>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

struct Shared {
    tracker: Arc<Tracker>,
    pace: Mutex<Pace>,
    processes: Mutex<Option<ProcessTree>>,
    /// These commands have returned, but may have left processes behind.
    returned: Mutex<Vec<usize>>,
    scan_now: Notify,
}

impl Recorder {
    pub fn start(tracker: Tracker) -> Self {
        let shared = Arc::new(Shared {
            tracker: Arc::new(tracker),
            pace: Mutex::new(Pace::new(SystemTime::now())),
            processes: Mutex::default(),
            returned: Mutex::default(),
            scan_now: Notify::new(),
        });
        let tasks = [tokio::spawn(shared.clone().keep_beating()), tokio::spawn(shared.clone().keep_scanning())];
        Self { shared, edits: HashMap::new(), commands: HashMap::new(), _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    pub fn tracker(&self) -> &Arc<Tracker> {
        &self.shared.tracker
    }

    /// From now on, a new process with this tag belongs to one of the agent's commands.
    pub fn follow_processes(&self, tag: &Tag) {
        *self.shared.processes.lock() = ProcessTree::new(tag).ok();
    }

    pub fn has_processes(&self) -> bool {
        self.shared.has_processes()
    }

    pub fn lose_sight(&self) {
        self.shared.tracker.lose_sight(self.shared.pace.lock().tick(SystemTime::now()));
    }

    /// Returns whether the call is known to have changed the file.
    pub fn edit(&mut self, call_id: &str, path: PathBuf, is_deletion: bool, finished: bool) -> bool {
        let Shared { tracker, pace, .. } = &*self.shared;
        let key = (call_id.to_owned(), path);
        let begin = || tracker.begin_edit(&key.1, is_deletion, pace.lock().tick(SystemTime::now()));
        let number = self.edits.remove(&key).unwrap_or_else(begin);
        if !finished {
            self.edits.insert(key, number);
        }
        finished && tracker.end_edit(number)
    }

    pub fn command(&mut self, call_id: &str, text: String, failure: Option<(i64, String)>, finished: bool) {
        let Shared { tracker, pace, returned, scan_now, .. } = &*self.shared;
        let begin = || tracker.begin_command(pace.lock().tick(SystemTime::now()));
        let number = self.commands.remove(call_id).unwrap_or_else(begin);
        tracker.update_command(number, |command| (command.text, command.failure) = (text, failure));
        if finished {
            returned.lock().push(number);
            scan_now.notify_one();
        } else {
            self.commands.insert(call_id.to_owned(), number);
        }
    }
}

impl Shared {
    async fn keep_beating(self: Arc<Self>) {
        loop {
            self.tracker.journal().beat();
            self.pace.lock().tick(SystemTime::now());
            sleep(HEARTBEAT_EVERY).await;
        }
    }

    async fn keep_scanning(self: Arc<Self>) {
        let mut scan_time = SCAN_TIME_PER_FILE * self.tracker.snapshot.paths().len() as u32;
        loop {
            timeout((scan_time * PAUSE_PER_SCAN).max(MIN_SCAN_PAUSE), self.scan_now.notified()).await.ok();
            let (shared, began) = (self.clone(), Instant::now());
            spawn_blocking(move || shared.scan()).await.ok();
            // A scan that was interrupted by a laptop's sleep says nothing about the next one.
            scan_time = began.elapsed().min(scan_time * 2 + Duration::from_millis(5));
        }
    }

    /// A command is ended before the scan, so that what changes after the scan is clearly not its doing.
    fn scan(&self) {
        let returned = std::mem::take(&mut *self.returned.lock());
        if !returned.is_empty() && self.has_processes() {
            self.returned.lock().extend(returned);
        } else {
            for number in returned {
                self.tracker.update_command(number, |command| command.ended_at = Some(SystemTime::now()));
            }
        }
        // The last scan reports what is still wrong then.
        self.tracker.scan().ok();
    }

    /// When the processes cannot be listed, there may be some.
    fn has_processes(&self) -> bool {
        self.processes.lock().as_mut().is_none_or(ProcessTree::has_newcomers)
    }
}
