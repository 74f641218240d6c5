//! Editing a TOML file by dotted paths, keeping its comments, layout and line ends.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::FileChange;

pub struct TomlFile {
    change: FileChange,
    document: DocumentMut,
    /// The text as toml_edit writes it back, which is not always byte for byte.
    untouched: String,
}

impl TomlFile {
    pub fn read(path: PathBuf) -> Result<Self> {
        let change = FileChange::read(path)?;
        let text = change.before.as_deref().unwrap_or_default();
        // The parser's own report quotes the line, which may hold a token.
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            let line =
                text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1;
            anyhow!(
                "{}, line {line}, is not valid TOML: {}. Mend it first; nothing was changed.",
                change.path.display(),
                error.message()
            )
        })?;
        Ok(Self { change, untouched: document.to_string(), document })
    }

    /// This is for showing what we would write to a file that does not exist.
    pub fn blank(path: PathBuf) -> Self {
        Self { change: FileChange::blank(path), document: DocumentMut::new(), untouched: String::new() }
    }

    pub fn path(&self) -> std::path::Display<'_> {
        self.change.path.display()
    }

    pub fn get(&self, path: &str) -> Option<&Item> {
        path.split('.').try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    pub fn texts(&self, path: &str) -> Vec<String> {
        let items = self.get(path).and_then(Item::as_array).into_iter().flatten();
        items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
    }

    /// The comment at the end of the value's line.
    pub fn comment(&self, path: &str) -> &str {
        let suffix = self.get(path).and_then(|item| item.as_value()?.decor().suffix()?.as_str());
        suffix.unwrap_or_default().trim()
    }

    /// Keeps the comments around an existing value, unless the new one brings its own.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> Result<()> {
        let mut value = value.into();
        let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for parent in parents.split('.').filter(|parent| !parent.is_empty()) {
            let mut new_table = Table::new();
            new_table.set_implicit(true);
            let clash = || format!("`{parent}` in {} is not a table; remove it", self.change.path.display());
            if table.get(parent).is_none() {
                table.insert(parent, Item::Table(new_table));
            }
            // A comment would swallow the rest of an inline table.
            if let Some(item) = table.get_mut(parent).filter(|_| value.decor().suffix().is_some())
                && let Some(inline) = item.as_inline_table()
            {
                *item = Item::Table(inline.clone().into_table());
            }
            table = table.get_mut(parent).and_then(Item::as_table_like_mut).with_context(clash)?;
        }
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                if value.decor().suffix().is_none() {
                    *value.decor_mut() = old.decor().clone();
                }
                *old = value;
            }
            None => {
                table.insert(key, Item::Value(value));
            }
        }
        Ok(())
    }

    /// Leaves a value that is there, as it is the user's choice.
    pub fn set_default(&mut self, path: &str, value: impl Into<Value>) -> Result<()> {
        if self.get(path).is_none() { self.set(path, value) } else { Ok(()) }
    }

    /// This also removes the tables that this leaves empty. Comments above it move to the end of the file.
    pub fn remove(&mut self, path: &str) {
        let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
        let mut keys = parents.split('.').filter(|parent| !parent.is_empty());
        let parent = keys.try_fold(self.document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key));
        let Some(table) = parent.and_then(Item::as_table_like_mut) else { return };
        let Some((name, item)) = table.get_key_value(key) else { return };
        let decor = item.as_table().map_or(name.leaf_decor(), Table::decor);
        let comments =
            decor.prefix().and_then(|prefix| prefix.as_str()).filter(|prefix| prefix.contains('#')).map(str::to_owned);
        table.remove(key);
        let is_emptied = table.is_empty();
        if let Some(comments) = comments {
            let trailing = self.document.trailing().as_str().unwrap_or_default();
            self.document.set_trailing(format!("{trailing}{comments}"));
        }
        if is_emptied && !parents.is_empty() {
            self.remove(parents);
        }
    }

    /// A file with nothing left in it is removed.
    pub fn into_change(self) -> FileChange {
        let text = self.document.to_string();
        if text == self.untouched {
            return self.change;
        }
        let had_crlf = self.change.before.as_ref().is_some_and(|before| before.contains("\r\n"));
        let text = if had_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        FileChange { after: Some(text).filter(|text| !text.trim().is_empty()), ..self.change }
    }
}
