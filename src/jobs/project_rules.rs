//! A project's instructions for agents. Cursor would load them only along with the project's hooks, so we pass them on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::util::front_matter::Document;
use crate::util::{files, text};
use crate::workspace::scope::Scope;

const RULE_FILES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ".cursorrules"];
const RULE_FOLDER: &str = ".cursor/rules";
const MAX_QUOTED_BYTES: usize = 32 * 1024;
const MAX_FILE_BYTES: u64 = 1024 * 1024;
const MAX_FILES: usize = 500;
const MAX_MENTIONED: usize = 40;

enum Rule {
    Applies(String),
    /// The agent decides by this description whether to read it.
    OnRequest(String),
}

/// Returns a section for the brief. `listed` has the project's files, relative to `root`.
pub fn gather<'a>(root: &Path, scope: Option<&Scope>, listed: impl Iterator<Item = &'a Path>) -> Option<String> {
    let mut folders = files::folders_up_to_repository(root);
    folders.reverse();
    let top = folders.first()?.clone();
    let touches =
        |folder: &PathBuf| scope.is_none_or(|scope| scope.could_overlap(&Scope::restore(folder, &[".".into()])));
    let mut below: Vec<_> = listed.filter_map(folder_ruled_by).map(|folder| root.join(folder)).collect();
    below.sort_by_cached_key(|folder| (folder.components().count(), folder.clone()));
    below.dedup();
    folders.extend(below.into_iter().filter(|folder| folder != root).filter(touches));

    let (mut quoted, mut mentioned, mut seen) = (String::new(), Vec::new(), HashSet::new());
    let files = folders.iter().flat_map(|folder| files_in(folder).into_iter().map(move |file| (folder, file)));
    for (folder, file) in files.take(MAX_FILES) {
        let Some(text) = read(&file, &top).filter(|text| seen.insert(text.trim().to_owned())) else { continue };
        match rule(&text, &file, folder, scope) {
            Some(Rule::Applies(body)) => {
                let section = format!("\n\n## {}\n{body}", file.display());
                if quoted.len() + section.len() <= MAX_QUOTED_BYTES {
                    quoted += &section;
                } else {
                    mentioned.push(format!("\n- {}: applies, but is too long to quote", file.display()));
                }
            }
            Some(Rule::OnRequest(description)) => mentioned.push(format!("\n- {}: {description}", file.display())),
            None => {}
        }
    }
    if !mentioned.is_empty() {
        quoted += "\n\n## Further rules, to read where they bear on the task";
        quoted.extend(mentioned.into_iter().take(MAX_MENTIONED));
    }
    (!quoted.is_empty()).then(|| {
        format!("# Project rules\nEach holds in its own folder and below. The task and its terms come first.{quoted}")
    })
}

/// Returns the folder that a file holds rules for, if it does.
fn folder_ruled_by(file: &Path) -> Option<&Path> {
    let name = file.file_name()?.to_str()?;
    if RULE_FILES.contains(&name) {
        return file.parent().filter(|folder| !folder.ends_with(".claude"));
    }
    name.ends_with(".mdc").then(|| file.ancestors().find(|above| above.ends_with(RULE_FOLDER))?.parent()?.parent())?
}

/// These are looked for on disk, since git often ignores them.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder.join(RULE_FOLDER));
    walk.standard_filters(false).max_depth(Some(4)).sort_by_file_path(Ord::cmp);
    let is_rule = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "mdc" || extension == "md");
    let in_rule_folder = walk.build().flatten().take(MAX_FILES).map(ignore::DirEntry::into_path).filter(is_rule);
    RULE_FILES.iter().map(|name| folder.join(name)).filter(|file| file.exists()).chain(in_rule_folder).collect()
}

/// A link that leads out of the repository could send any of the user's files to Cursor.
fn read(file: &Path, top: &Path) -> Option<String> {
    let target = files::resolve(file);
    let is_text_for_agents = target.file_name() == file.file_name()
        || target.extension().is_some_and(|extension| extension == "md" || extension == "mdc");
    let is_fit = target.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES);
    (target.starts_with(top) && is_text_for_agents && is_fit).then(|| files::read_text(&target).ok())??
}

fn rule(text: &str, file: &Path, folder: &Path, scope: Option<&Scope>) -> Option<Rule> {
    let document = Document::parse(text).filter(|_| file.starts_with(folder.join(RULE_FOLDER)));
    let Some(document) = document else {
        return Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Rule::Applies(text.replace("\r\n", "\n")));
    };
    // A glob without a folder matches at any depth.
    let anchored = |glob: String| if glob.contains('/') { glob } else { format!("**/{glob}") };
    let globs: Vec<_> = document.list("globs").unwrap_or_default().into_iter().map(anchored).collect();
    let is_always = document.value("alwaysapply").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_always || scope.is_some_and(|scope| scope.could_overlap(&Scope::restore(folder, &globs))) {
        return Some(Rule::Applies(document.body));
    }
    let for_files = (scope.is_none() && !globs.is_empty()).then(|| format!("for {}", globs.join(", ")));
    document.value("description").or(for_files).map(|description| Rule::OnRequest(text::excerpt(&description, 200)))
}
