//! Editing the top-level entries of a JSON file. The others are written back as they were, to the byte.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::FileChange;
use crate::util::json;

pub struct JsonFile {
    change: FileChange,
    entries: IndexMap<String, Box<RawValue>>,
    is_edited: bool,
}

impl JsonFile {
    pub fn read(path: PathBuf) -> Result<Self> {
        let change = FileChange::read(path)?;
        let text = change.before.as_deref().filter(|text| !text.trim().is_empty()).unwrap_or("{}");
        let entries = serde_json::from_str(text).map_err(|error| {
            let (path, line) = (change.path.display(), error.line());
            anyhow!("{path}, line {line}, is not a valid JSON object. Mend it first; nothing was changed.")
        })?;
        Ok(Self { change, entries, is_edited: false })
    }

    /// This is for showing what we would write to a file that does not exist.
    pub fn blank(path: PathBuf) -> Self {
        Self { change: FileChange::blank(path), entries: IndexMap::new(), is_edited: false }
    }

    /// A missing entry is null.
    pub fn get(&self, key: &str) -> Value {
        self.entries.get(key).and_then(|entry| json::parse(entry.get()).ok()).unwrap_or_default()
    }

    /// Null removes the entry.
    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        if value == self.get(key) {
            return Ok(());
        }
        self.is_edited = true;
        if value.is_null() {
            self.entries.shift_remove(key);
        } else {
            self.entries.insert(key.to_owned(), RawValue::from_string(format!("{value:#}").replace('\n', "\n  "))?);
        }
        Ok(())
    }

    /// Changes an object, which is made if it is missing and removed if that empties it. `change` gives `None` if
    /// the object is not laid out as it should be.
    pub fn edit(&mut self, key: &str, change: impl FnOnce(&mut Map<String, Value>) -> Option<()>) -> Result<()> {
        let unexpected = format!("`{key}` in {} has an unexpected layout; nothing was changed", self.path());
        let before = match self.get(key) {
            Value::Null => Map::new(),
            other => other.as_object().cloned().context(unexpected.clone())?,
        };
        let mut object = before.clone();
        change(&mut object).context(unexpected)?;
        if object == before {
            return Ok(());
        }
        self.set(key, if object.is_empty() { Value::Null } else { Value::Object(object) })
    }

    pub fn path(&self) -> std::path::Display<'_> {
        self.change.path.display()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn into_change(self) -> Result<FileChange> {
        if !self.is_edited {
            return Ok(self.change);
        }
        Ok(FileChange { after: Some(serde_json::to_string_pretty(&self.entries)? + "\n"), ..self.change })
    }
}

/// Takes the items that `is_ours` picks out of a list, and puts `ours` in. A list that this empties is removed.
pub fn replace_in_list(
    object: &mut Map<String, Value>,
    key: &str,
    is_ours: impl Fn(&Value) -> bool,
    ours: Option<Value>,
) -> Option<()> {
    let before = object.get(key).map_or(Some(Vec::new()), |list| list.as_array().cloned())?;
    let is_as_wanted = before.iter().filter(|item| is_ours(item)).eq(&ours);
    if is_as_wanted {
        return Some(());
    }
    let list: Vec<_> = before.into_iter().filter(|item| !is_ours(item)).chain(ours).collect();
    if list.is_empty() {
        object.shift_remove(key);
    } else {
        object.insert(key.to_owned(), list.into());
    }
    Some(())
}
