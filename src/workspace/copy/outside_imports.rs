//! Python environments outside the project that import its original files. A copy cannot redirect those.

use std::fs;
use std::path::{Path, PathBuf};

use super::Relocation;
use crate::config::Home;
use crate::util::files;

/// Below the user's home folder, each of these holds one environment in each subfolder.
const ENVIRONMENT_STORES: [&str; 9] = [
    ".cache/pypoetry/virtualenvs",
    "Library/Caches/pypoetry/virtualenvs",
    ".local/share/virtualenvs",
    ".local/share/uv/tools",
    ".virtualenvs",
    ".pyenv/versions",
    ".conda/envs",
    "miniconda3/envs",
    "miniforge3/envs",
];
/// A check that starts with one of these uses the project's own environment, or no Python at all.
const SAFE_PROGRAMS: [&str; 9] = ["uv", "cargo", "go", "npm", "npx", "pnpm", "yarn", "node", "bun"];

pub struct OutsideImports {
    /// This file makes some environment import the original.
    hook: Option<PathBuf>,
}

impl OutsideImports {
    /// `checks` are searched for further environments that they name.
    pub fn find(relocation: &Relocation, checks: &[String]) -> Self {
        let home = Home::of_user().unwrap_or_default();
        let on_path =
            std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect::<Vec<_>>()).unwrap_or_default();
        let named = checks.iter().flat_map(|check| shlex::split(check).unwrap_or_default());
        let named = named.filter(|word| word.contains("/bin/")).map(|word| match word.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => relocation.original.join(word),
        });
        let environments = (on_path.into_iter().chain(named.filter_map(|program| Some(program.parent()?.to_owned()))))
            .filter_map(|programs| Some(programs.parent()?.to_owned()))
            .chain(["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"].into_iter().filter_map(files::named_by))
            .chain(ENVIRONMENT_STORES.iter().flat_map(|store| entries(&home.join(store))))
            .chain([home.join(".local")])
            .filter(|environment| {
                environment.is_absolute() && !files::resolve(environment).starts_with(&relocation.original)
            });
        let imports_original = |file: &PathBuf| {
            file.file_name().and_then(|name| name.to_str()).is_some_and(is_import_hook)
                && fs::read_to_string(file).is_ok_and(|text| relocation.is_original_named_in(&text))
        };
        Self { hook: environments.flat_map(|environment| installed_in(&environment)).find(imports_original) }
    }

    /// Says why this check may test the original, if it may.
    pub fn doubt_about(&self, check: &str) -> Option<String> {
        let has_own_environment = |step: &str| {
            let program = step.split_whitespace().next().unwrap_or("cd");
            let is_redirected_uv =
                program == "uv" && files::named_by("UV_PROJECT_ENVIRONMENT").is_some_and(|path| path.is_absolute());
            program == "cd"
                || SAFE_PROGRAMS.contains(&program) && !is_redirected_uv
                || program.trim_start_matches("./").starts_with(".venv/")
        };
        let hook = self.hook.as_ref().filter(|_| !check.split(['&', ';', '|', '\n']).all(has_own_environment))?;
        Some(format!(
            "{} makes Python import the original. Keep the environment in the project as .venv, and run the check \
             with `uv run` or from `.venv/bin`",
            hook.display()
        ))
    }
}

pub fn is_import_hook(name: &str) -> bool {
    name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__") && name.ends_with(".py")
}

fn installed_in(environment: &Path) -> Vec<PathBuf> {
    let is_python =
        |folder: &PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    let libraries = entries(&environment.join("lib")).filter(is_python).chain([environment.join("Lib")]);
    libraries
        .flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name)))
        .flat_map(|packages| entries(&packages))
        .collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
