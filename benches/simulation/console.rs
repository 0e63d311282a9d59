//! The command line, and Markdown tables.

use std::borrow::Borrow;

/// The words after `cargo bench --bench NAME --`.
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn from_command_line() -> Self {
        // cargo adds `--bench`.
        let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
        Self(words.map(|word| word.to_lowercase()).collect())
    }

    /// Whether the keyword was given. It is then no longer a filter.
    pub fn take(&mut self, keyword: &str) -> bool {
        let before = self.0.len();
        self.0.retain(|word| word != keyword);
        self.0.len() < before
    }

    /// Whether the name contains every word that is left.
    pub fn select(&self, name: &str) -> bool {
        self.0.iter().all(|word| name.to_lowercase().contains(word))
    }
}

pub fn print_header(titles: &[&str]) {
    println!();
    print_row(titles);
    println!("|{}", "---|".repeat(titles.len()));
}

pub fn print_row(cells: &[impl Borrow<str>]) {
    println!("| {} |", cells.join(" | "));
}

/// Rounds to about as many digits as the targets have.
pub fn figure(value: f64) -> String {
    match value {
        _ if value.is_nan() => "–".to_owned(),
        f64::INFINITY => "never".to_owned(),
        0.0 => "0".to_owned(),
        0.0..0.1 | 1.0..1.1 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..=100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
