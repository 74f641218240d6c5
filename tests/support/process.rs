//! What a running process uses, as Linux's /proc tells it.

use std::time::Duration;

use tokio::process::Child;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn of(child: &Child) -> Self {
        Self(child.id().unwrap())
    }

    /// Of all its threads, without its children.
    pub fn cpu(self) -> Duration {
        let on_cpu = |task: std::fs::DirEntry| {
            std::fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(self.entries("task").filter_map(on_cpu).sum())
    }

    /// `field` is `VmRSS` for now, `VmHWM` for the peak, or `RssAnon` for the heap alone.
    pub fn megabytes(self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn signal(self, name: &str) {
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.0)])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn sockets(self) -> usize {
        self.entries("fd")
            .filter(|fd| {
                std::fs::read_link(fd.path()).is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
            })
            .count()
    }

    pub fn descendants(self) -> Vec<Self> {
        let children_of =
            |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("children")).unwrap_or_default();
        let listed: String = self.entries("task").map(children_of).collect();
        listed
            .split_whitespace()
            .map(|pid| Self(pid.parse().unwrap()))
            .flat_map(|child| [vec![child], child.descendants()].concat())
            .collect()
    }

    fn entries(self, folder: &str) -> impl Iterator<Item = std::fs::DirEntry> {
        std::fs::read_dir(format!("/proc/{}/{folder}", self.0)).into_iter().flatten().flatten()
    }
}
