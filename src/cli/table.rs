//! Rows in aligned columns.

use super::say;
use crate::util::text;

const MAX_CELL_BYTES: usize = 200;

/// The columns from `first_figure` on are aligned to the right. No cell reaches the terminal as a control sequence.
pub fn print(rows: &[Vec<String>], first_figure: usize) {
    let clean = |row: &Vec<String>| row.iter().map(|cell| text::excerpt(cell, MAX_CELL_BYTES)).collect();
    let rows: Vec<Vec<String>> = rows.iter().map(clean).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let width = width(column);
            if column < first_figure { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        say(text::join(cells, "  ").trim_end());
    }
}
