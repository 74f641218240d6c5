//! Who made each change. Nothing here touches a file: it only weighs what the journals say.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::SystemTime;

use super::bounds::Bounds;
use super::journal::{History, Observation};
use super::version::State;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Author {
    Agent,
    /// One of the agent's commands may have made the change, or someone else at the same time.
    Unattributed,
    SomeoneElse,
}

/// Whose edit call made a change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Editor {
    Ours,
    /// It was another run's, or an undo.
    Theirs,
}

/// What is known about one change of one file.
#[derive(Debug, Clone, Copy, Default)]
struct Facts {
    is_in_copy: bool,
    editor: Option<Editor>,
    /// One of our agent's edit calls named the file, at any time.
    is_named: bool,
    during_our_command: bool,
    /// Another run had a command going too, and the file is in its scope and not in ours.
    is_likelier_theirs: bool,
}

fn author(facts: Facts) -> Author {
    match facts.editor {
        _ if facts.is_in_copy => Author::Agent,
        Some(Editor::Ours) => Author::Agent,
        Some(Editor::Theirs) => Author::SomeoneElse,
        None if !facts.during_our_command => Author::SomeoneElse,
        None if facts.is_named => Author::Agent,
        None if facts.is_likelier_theirs => Author::SomeoneElse,
        None => Author::Unattributed,
    }
}

/// One change of one file.
pub struct Step<'a> {
    pub observation: &'a Observation,
    /// The content is in this journal.
    pub source: &'a History,
    pub editor: Option<Editor>,
    pub author: Author,
}

/// What happened to one file, in order.
pub struct FileHistory<'a> {
    pub initial: State,
    pub steps: Vec<Step<'a>>,
}

/// An edit call, with the span in which it wrote.
struct Call {
    editor: Editor,
    began_at: SystemTime,
    ended_at: SystemTime,
}

impl FileHistory<'_> {
    pub fn state_before(&self, moment: SystemTime) -> State {
        let earlier = self.steps.iter().rfind(|step| step.observation.changed_at < moment);
        earlier.map_or(self.initial, |step| step.observation.state)
    }

    pub fn last_state(&self) -> State {
        self.steps.last().map_or(self.initial, |step| step.observation.state)
    }

    pub fn has_step_by(&self, author: Author) -> bool {
        self.steps.iter().any(|step| step.author == author)
    }
}

/// Returns the history of each file that changed while `ours` lasted.
pub fn attribute<'a>(
    ours: &'a History,
    neighbours: &'a [History],
    initial_state: impl Fn(&Path) -> State,
) -> BTreeMap<&'a Path, FileHistory<'a>> {
    let calls = calls_by_path(ours, neighbours);
    let mut files = BTreeMap::new();
    for path in ours.observations.keys() {
        let calls = calls.get(path.as_path()).map_or(&[][..], Vec::as_slice);
        let initial = initial_state(path);
        let mut steps = distinct_steps(path, initial, ours, neighbours);
        assign_editors(&mut steps, calls);
        for step in &mut steps {
            let span = step.observation.unchanged_at..=step.observation.changed_at;
            let claims_it = |other: &History| other.bounds.scope_contains(path) && other.ran_command(&span);
            step.author = author(Facts {
                is_in_copy: matches!(ours.bounds, Bounds::WithinCopy(_)),
                editor: step.editor,
                is_named: calls.iter().any(|call| call.editor == Editor::Ours),
                during_our_command: ours.ran_command(&span),
                is_likelier_theirs: !ours.bounds.scope_contains(path) && neighbours.iter().any(claims_it),
            });
        }
        files.insert(path.as_path(), FileHistory { initial, steps });
    }
    files
}

fn calls_by_path<'a>(ours: &'a History, neighbours: &'a [History]) -> HashMap<&'a Path, Vec<Call>> {
    let mut calls = HashMap::<_, Vec<_>>::new();
    for (history, editor) in neighbours.iter().map(|other| (other, Editor::Theirs)).chain([(ours, Editor::Ours)]) {
        for edit in history.edits.values() {
            let call = Call { editor, began_at: edit.began_at, ended_at: edit.ended_at.unwrap_or(history.ended_at) };
            calls.entry(Path::new(&edit.path)).or_default().push(call);
        }
    }
    calls.values_mut().for_each(|calls| calls.sort_by_key(|call| call.ended_at));
    calls
}

/// A neighbour may have seen a state that came and went between two of our own looks.
fn distinct_steps<'a>(path: &Path, initial: State, ours: &'a History, neighbours: &'a [History]) -> Vec<Step<'a>> {
    let steps_of = |source: &'a History| {
        let observations = source.observations.get(path).into_iter().flatten();
        observations.map(move |observation| Step { observation, source, editor: None, author: Author::SomeoneElse })
    };
    let mut steps: Vec<_> = steps_of(ours).collect();
    let last_look = steps.last().map_or(ours.began_at, |step| step.observation.seen_at);
    let is_ours_to_know = |step: &Step| {
        step.observation.changed_at >= ours.began_at && step.observation.seen_at <= last_look.min(ours.ended_at)
    };
    steps.extend(neighbours.iter().flat_map(steps_of).filter(is_ours_to_know));
    steps.sort_by_key(|step| step.observation.seen_at);
    let mut state = initial;
    steps.retain(|step| std::mem::replace(&mut state, step.observation.state) != state);
    steps
}

/// A call writes once, so it accounts for the last change in its span. An earlier one there may be the user's.
fn assign_editors(steps: &mut [Step], calls: &[Call]) {
    for call in calls.iter().rev() {
        let is_in_span = |step: &Step| (call.began_at..=call.ended_at).contains(&step.observation.changed_at);
        let Some(last) = steps.iter().rposition(|step| step.editor.is_none() && is_in_span(step)) else { continue };
        steps[last].editor = Some(call.editor);
        // A write begins by emptying the file.
        let is_emptied = |step: &&mut Step| step.observation.state.version().is_some_and(|version| version.is_empty());
        if let Some(emptied) = steps[..last].last_mut().filter(is_emptied).filter(|step| is_in_span(step)) {
            emptied.editor.get_or_insert(call.editor);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Author::{Agent, SomeoneElse, Unattributed};
    use super::*;
    use crate::workspace::journal::{Command, Edit, Entry};
    use crate::workspace::pack::Pack;
    use crate::workspace::scope::Scope;
    use crate::workspace::version::Version;

    /// Reads a history of the file `docs/a`, such as `edit 3 5; command 6 -; saw x 2 4`. A `-` is an open end.
    /// `saw` gives the content, when the file was last unchanged, and when it had changed.
    fn history(scope: &str, story: &str) -> History {
        let at = |word: &str| word.parse().ok().map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        let contents = Pack::open(tempfile::NamedTempFile::new().unwrap().path()).unwrap();
        let bounds = Bounds::Within(Scope::new(Path::new("/no"), Some(&[scope.to_owned()])).unwrap());
        let mut history = History::new("/no".into(), bounds, SystemTime::UNIX_EPOCH, contents);
        history.apply(Entry::Ended { at: at("100").unwrap() });
        for (number, sentence) in story.split(';').filter(|sentence| !sentence.is_empty()).enumerate() {
            let path = "/no/docs/a".into();
            history.apply(match sentence.split_whitespace().collect::<Vec<_>>()[..] {
                ["edit", from, to] => {
                    Entry::Edit { number, edit: Edit { path, began_at: at(from).unwrap(), ended_at: at(to) } }
                }
                ["command", from, to] => {
                    let (began_at, text) = (at(from).unwrap(), String::new());
                    let command = Command { text, began_at, announced_at: began_at, ended_at: at(to), failure: None };
                    Entry::Command { number, command }
                }
                [_, text, from, to] => {
                    let (unchanged_at, changed_at) = (at(from).unwrap(), at(to).unwrap());
                    let (state, seen_at) = (holding(text), changed_at);
                    let observation = Observation { state, content: None, unchanged_at, changed_at, seen_at };
                    Entry::Observed { path, observation }
                }
                _ => unreachable!("{sentence}"),
            });
        }
        history
    }

    fn holding(text: &str) -> State {
        let digest = blake3::hash(text.replace("nothing", "").as_bytes()).into();
        State::File(Version { digest, mode: 0o644, is_link: false, changed_at: None })
    }

    #[test]
    fn each_change_gets_its_author() {
        for (case, ours, neighbours, expected) in [
            ("an edit", "edit 3 5; saw x 2 4", "", &[Agent][..]),
            ("an edit that was cut off", "edit 3 -; saw x 2 9", "", &[Agent]),
            ("while the agent thinks", "command 1 2; saw x 3 4; command 5 6", "", &[SomeoneElse]),
            ("during a command", "command 3 5; saw x 2 4", "", &[Unattributed]),
            ("during a command in the background", "command 3 -; saw x 50 51", "", &[Unattributed]),
            ("after a command, with no look in between", "command 3 5; saw x 2 9", "", &[Unattributed]),
            ("the user, just before an edit", "edit 3 6; saw x 2 4; saw y 4 5", "", &[SomeoneElse, Agent]),
            ("the user, after an edit", "edit 3 5; saw x 2 4; saw y 6 7", "", &[Agent, SomeoneElse]),
            ("an edit seen halfway", "edit 3 6; saw nothing 2 4; saw y 4 5", "", &[Agent, Agent]),
            ("two edits seen late", "edit 1 6; edit 2 7; saw x 0 4; saw y 4 5", "", &[Agent, Agent]),
            ("a formatter after an edit", "edit 1 3; saw x 0 2; command 4 6; saw y 3 5", "", &[Agent, Agent]),
            ("a command after a call that failed", "edit 1 2; command 4 6; saw x 3 5", "", &[Agent]),
            ("only rewritten", "command 3 5; saw first 2 4", "", &[]),
            ("another's edit during our command", "command 1 9; saw x 2 4", "edit 3 5", &[SomeoneElse]),
            ("both run a command", "command 1 9; saw x 2 4", "command 3 5", &[SomeoneElse]),
            ("another's file while it thinks", "command 1 9; saw x 2 4", "command 7 8", &[Unattributed]),
            (
                "another's edit, which our command wipes before we look",
                "command 2 9; saw first 1 6",
                "edit 3 5; saw x 2 4",
                &[SomeoneElse, Unattributed],
            ),
        ] {
            let (ours, neighbours) = (history("src", ours), [history("docs", neighbours)]);
            let files = attribute(&ours, &neighbours, |_| holding("first"));
            let authors: Vec<_> = files.values().flat_map(|file| &file.steps).map(|step| step.author).collect();
            assert_eq!(authors, expected, "{case}");
        }
    }
}
