//! Figures as people like to read them.

use crate::model::Param;
use crate::store::Run;
use crate::util::text;

pub trait Count {
    /// `12,345`
    fn exact(&self) -> String;
    /// `12.3k`
    fn rounded(&self) -> String;
    /// Milliseconds as `850 ms`, `4.2 s` or `3 min 5 s`.
    fn duration(&self) -> String;
}

impl Count for i64 {
    fn exact(&self) -> String {
        let digits = self.to_string();
        text::join(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy), ",")
    }

    fn rounded(&self) -> String {
        let units = [(1e9, "B"), (1e6, "M"), (1e3, "k")];
        let Some((size, unit)) = units.into_iter().find(|(size, _)| *self as f64 >= size * 0.9995) else {
            return self.to_string();
        };
        let figure = *self as f64 / size;
        format!("{figure:.*}{unit}", usize::from(figure < 99.95)).replace(".0", "")
    }

    fn duration(&self) -> String {
        match *self {
            ..1000 => format!("{self} ms"),
            1000..60_000 => format!("{:.1} s", *self as f64 / 1000.0),
            60_000..3_600_000 => format!("{} min {} s", self / 60_000, self / 1000 % 60),
            _ => format!("{} h {} min", self / 3_600_000, self / 60_000 % 60),
        }
    }
}

pub trait Cents {
    fn dollars(&self) -> String;
}

impl Cents for f64 {
    fn dollars(&self) -> String {
        // Most single runs cost less than a cent.
        format!("${:.*}", if *self > 0.0 && *self < 10.0 { 4 } else { 2 }, self / 100.0)
    }
}

pub trait Params {
    fn listed(&self) -> String;
}

impl Params for [Param] {
    fn listed(&self) -> String {
        if self.is_empty() { "no parameters".to_owned() } else { text::join(self, ", ") }
    }
}

impl Run {
    /// The random end of an id tells runs apart; its start is the time.
    pub(super) fn short_id(&self) -> String {
        short_id(&self.id)
    }
}

pub fn short_id(id: &str) -> String {
    format!("…{}", text::tail(id, 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!([0, 999, 1_234_567].map(|n: i64| n.exact()), ["0", "999", "1,234,567"]);
        assert_eq!(
            [999, 1000, 12_340, 123_400, 999_999].map(|n: i64| n.rounded()),
            ["999", "1k", "12.3k", "123k", "1M"]
        );
        assert_eq!([850, 4200, 185_000].map(|n: i64| n.duration()), ["850 ms", "4.2 s", "3 min 5 s"]);
        assert_eq!([0.0, 1.2, 1234.0].map(|cents: f64| cents.dollars()), ["$0.00", "$0.0120", "$12.34"]);
    }
}
