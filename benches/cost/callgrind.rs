//! Counts instructions with valgrind's callgrind, whose counts do not depend on a busy machine.

use std::hint::black_box;
use std::ops::Sub;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Context;

#[derive(Clone, Copy)]
pub struct Cost {
    pub instructions: f64,
    pub allocations: f64,
}

pub fn is_installed() -> bool {
    Command::new("valgrind").arg("--version").output().is_ok()
}

/// Runs this program with the arguments, and gives the cost of each of its calls to [`counted`].
pub fn run(arguments: &[&str]) -> anyhow::Result<Vec<Cost>> {
    let directory = tempfile::tempdir()?;
    let output = directory.path().join("counts");
    let status = Command::new("valgrind")
        .args(["--tool=callgrind", "--quiet", "--compress-strings=no"])
        .arg(concat!("--zero-before=", module_path!(), "::counted"))
        .arg(concat!("--dump-after=", module_path!(), "::counted"))
        .arg(format!("--callgrind-out-file={}", output.display()))
        .arg(env::current_exe()?)
        .args(arguments)
        .status()?;
    anyhow::ensure!(status.success(), "valgrind failed");
    let dumps = (1..).map(|number| output.with_extension(number.to_string()));
    dumps
        .take_while(|dump| dump.exists())
        .map(|dump| Cost::read(&dump).context("callgrind's output has an unknown format"))
        .collect()
}

/// callgrind writes one file for each call to this.
#[inline(never)]
pub fn counted(work: &mut dyn FnMut()) {
    black_box(work)();
    // Keeps the call above from becoming a jump, which would leave this function early.
    black_box(());
}

impl Cost {
    fn read(dump: &Path) -> Option<Self> {
        let text = fs::read_to_string(dump).ok()?;
        let number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
        let calls = |function| {
            text.split(&format!("\ncfn={function}\ncalls=")).skip(1).filter_map(number).sum::<f64>()
        };
        Some(Self {
            instructions: number(text.split_once("\ntotals:")?.1)?,
            allocations: ["malloc", "calloc", "realloc"].map(calls).iter().sum(),
        })
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            instructions: self.instructions - other.instructions,
            allocations: self.allocations - other.allocations,
        }
    }
}
