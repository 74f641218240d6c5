//! The source keeps to the layers of `docs/architecture.md`: no import runs upward, or in a circle.
#![expect(clippy::unwrap_used, reason = "that is how a test fails")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module may use only the modules of the rows below its own.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["gateway", "mcp"],
    &["setup"],
    &["relay"],
    &["conversation", "jobs", "sessions"],
    &["delegated", "subagents"],
    &["workspace"],
    &["runs"],
    &["cursor"],
    &["store", "supervisor"],
    &["config", "model"],
    &["types"],
    &["util"],
];

/// A module's path below the crate, such as `["cursor", "local"]`.
type Module = Vec<String>;

fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" { parent.clone() } else { [parent.as_slice(), &[name.to_owned()]].concat() };
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") && !["lib", "main"].contains(&name) {
            let source = std::fs::read_to_string(&path).unwrap();
            let code =
                source.split("#[cfg(test)]").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
            modules.insert(module, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Returns each path in the code that begins with `start`. A group in braces gives one path for each name.
fn paths_in<'a>(code: &'a str, start: &str) -> Vec<Vec<&'a str>> {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut paths = Vec::new();
    for (at, _) in code.match_indices(start).filter(|(at, _)| !code[..*at].ends_with(is_in_path)) {
        let rest = &code[at..];
        let (head, tail) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap());
        let segments: Vec<_> = head.split("::").filter(|segment| !segment.is_empty()).collect();
        match tail.strip_prefix('{') {
            Some(group) => {
                let names = group.split('}').next().unwrap().split(',');
                paths.extend(names.map(|name| [segments.as_slice(), &[name.trim()]].concat()));
            }
            None => paths.push(segments),
        }
    }
    paths
}

/// Finds the file that defines what a path names, also if its folder exports it under a shorter path.
fn resolve(modules: &BTreeMap<Module, String>, from: &Module, path: &[&str]) -> Module {
    let mut module = from.clone();
    for segment in path {
        let child = |name: &str| [module.as_slice(), &[name.to_owned()]].concat();
        match *segment {
            "crate" => module.clear(),
            "super" => module.truncate(module.len() - 1),
            name if modules.contains_key(&child(name)) => module = child(name),
            name => {
                let statements = modules.get(&module).into_iter().flat_map(|code| code.split_inclusive(';'));
                let mut exports = statements.filter_map(|statement| statement.trim().strip_prefix("pub use "));
                let export = exports
                    .find(|export| export.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name));
                return match export.and_then(|export| export.split("::").next()).filter(|first| *first != "crate") {
                    Some(first) => resolve(modules, &module, &[first, name]),
                    None => module,
                };
            }
        }
    }
    module
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut modules);
    let imports_of = |(module, code): (&Module, &String)| {
        let paths = [paths_in(code, "crate::"), paths_in(code, "super::")].concat();
        // A file may use the `mod.rs` of a folder that it lies in.
        let used = paths.iter().map(|path| resolve(&modules, module, path)).filter(|used| !module.starts_with(used));
        (module.clone(), used.collect())
    };
    modules.iter().map(imports_of).collect()
}

#[test]
fn no_import_runs_upward() {
    let layer = |module: &Module| LAYERS.iter().position(|row| row.contains(&module[0].as_str())).unwrap();
    let imports = imports();
    assert!(imports.values().flatten().count() > 500, "the imports were not found");
    for (module, used) in &imports {
        for used in used.iter().filter(|used| used[0] != module[0]) {
            assert!(layer(used) > layer(module), "{} uses {}", module.join("::"), used.join("::"));
        }
    }
}

#[test]
fn no_import_runs_in_a_circle() {
    let mut left = imports();
    // What remains after taking away, again and again, each file that uses none or is used by none lies on a circle.
    loop {
        let before = left.clone();
        left.retain(|module, used| {
            used.iter().any(|used| before.contains_key(used)) && before.values().any(|used| used.contains(module))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert_eq!(left.keys().map(|module| module.join("::")).collect::<Vec<_>>(), [""; 0]);
}
