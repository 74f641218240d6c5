//! Where a run's time went.

use crate::store::Run;

/// A stretch of the timeline. `left` and `width` are percent.
pub struct Phase {
    pub name: &'static str,
    pub class: &'static str,
    pub millis: i64,
    pub left: f64,
    pub width: f64,
}

pub fn phases(run: &Run) -> Vec<Phase> {
    let total = run.elapsed().max(1);
    let ends = [
        ("In our queue", "queue", run.admitted_at),
        ("Cursor starting", "starting", run.started_at),
        ("To first token", "thinking", run.first_token_at),
        ("Answering", "answering", None),
    ];
    let mut phases = Vec::new();
    let mut start = 0;
    for (name, class, end) in ends {
        let millis = end.map_or(total, |end| end - run.created_at).clamp(start, total) - start;
        let percent = |millis| 100.0 * millis as f64 / total as f64;
        phases.push(Phase { name, class, millis, left: percent(start), width: percent(millis) });
        start += millis;
        // The run never got past this phase.
        if end.is_none() {
            break;
        }
    }
    phases
}
