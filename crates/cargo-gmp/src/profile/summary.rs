//! What `cargo gmp profile` prints: the user's functions by share, and the same for each task.

use std::collections::{BTreeMap, BTreeSet};

use super::{Frame, Owner, Profile, Stack};

const MOST_FUNCTIONS: usize = 20;
/// Functions that have next to no time of their own.
const MOST_CALLERS: usize = 10;
const MOST_TASKS: usize = 10;
const MOST_FUNCTIONS_OF_A_TASK: usize = 5;

/// A row with a smaller share is left out.
const LEAST_PERCENT: f64 = 0.5;

/// Times in nanoseconds.
#[derive(Default)]
struct Row {
    /// When it was the user's innermost function.
    innermost: f64,
    /// When it was anywhere on the stack.
    total: f64,
    /// `innermost`, by line.
    lines: BTreeMap<u32, f64>,
}

/// Rows by their title and file.
#[derive(Default)]
struct Table<'a> {
    rows: BTreeMap<(String, &'a str), Row>,
    nanos: f64,
}

impl<'a> Table<'a> {
    fn add(&mut self, stack: &Stack<'a>, has_lines: bool) {
        let (frames, nanos) = (stack.frames.iter().copied(), stack.nanos);
        let of = |owner| frames.clone().filter(move |it| it.owner == owner);
        let key = |frame: &'a Frame| (frame.function.clone(), &*frame.file);
        let (innermost, line) = match (of(Owner::User).next(), of(Owner::Dependency).next()) {
            (Some(own), _) => (key(own), own.line),
            // Without line tables, it may be the user's after all.
            (None, Some(other)) if !has_lines => (key(other), 0),
            (None, Some(other)) => ((format!("({})", other.origin), ""), 0),
            (None, None) => (("(gmp, std and the C library)".to_owned(), ""), 0),
        };
        self.nanos += nanos;
        // A function that calls itself counts once.
        for key in BTreeSet::from_iter(of(Owner::User).map(key).chain([innermost.clone()])) {
            self.rows.entry(key).or_default().total += nanos;
        }
        let row = self.rows.entry(innermost).or_default();
        row.innermost += nanos;
        *row.lines.entry(line).or_default() += nanos;
    }

    /// Each row with its text, the largest first. The line is the one that has taken most time.
    fn ranked(&self) -> Vec<(&Row, String)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|((title, file), row)| {
            let line = row.lines.iter().max_by(|a, b| a.1.total_cmp(b.1));
            let text = match line {
                _ if file.is_empty() || title.contains(file) => title.clone(),
                Some((line @ 1.., _)) => format!("{title} at {file}:{line}"),
                _ => format!("{title} at {file}"),
            };
            (row, text)
        }));
        rows.sort_by(|(a, _), (b, _)| {
            let by_total = b.total.total_cmp(&a.total);
            b.innermost.total_cmp(&a.innermost).then(by_total)
        });
        rows
    }
}

impl Profile {
    pub fn summary(&self) -> String {
        let (mut all, mut tasks) = (Table::default(), BTreeMap::<&str, Table<'_>>::new());
        let mut frames = self.frames.values().flatten();
        let has_lines = frames.any(|it| it.owner != Owner::Runtime && !it.file.is_empty());
        for stack in self.stacks() {
            all.add(&stack, has_lines);
            tasks.entry(stack.task).or_default().add(&stack, has_lines);
        }
        let percent = |nanos: f64| 100.0 * nanos / all.nanos;
        let counts = |nanos: f64| percent(nanos) >= LEAST_PERCENT;
        let samples: u64 = self.samples.values().sum();
        let seconds = self.seconds();
        let mut text = format!("{seconds:.2} s of CPU time, in {samples} samples\n");

        text += "\n  self   total  function\n";
        let (hot, callers): (Vec<_>, Vec<_>) = all
            .ranked()
            .into_iter()
            .partition(|it| counts(it.0.innermost));
        let mut callers = Vec::from_iter(callers.into_iter().filter(|it| counts(it.0.total)));
        callers.sort_by(|a, b| b.0.total.total_cmp(&a.0.total));
        callers.truncate(MOST_CALLERS);
        for (row, title) in hot.into_iter().take(MOST_FUNCTIONS).chain(callers) {
            let (innermost, total) = (percent(row.innermost), percent(row.total));
            text += &format!("{innermost:5.1}%  {total:5.1}%  {title}\n");
        }

        text += "\n share  task name or spawn site\n";
        let mut tasks = Vec::from_iter(tasks.into_iter().filter(|it| counts(it.1.nanos)));
        tasks.sort_by(|a, b| b.1.nanos.total_cmp(&a.1.nanos));
        for (task, table) in tasks.iter().take(MOST_TASKS) {
            text += &format!("{:5.1}%  {task}\n", percent(table.nanos));
            let functions = table
                .ranked()
                .into_iter()
                .filter(|it| counts(it.0.innermost));
            for (row, title) in functions.take(MOST_FUNCTIONS_OF_A_TASK) {
                text += &format!("        {:5.1}%  {title}\n", percent(row.innermost));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::tests::{SHOP, profile};

    #[test]
    fn time_counts_for_the_users_innermost_function() {
        let expected = r#"10.00 s of CPU time, in 5 samples

  self   total  function
 60.0%   60.0%  shop::hash at main.rs:20
 20.0%   80.0%  shop::get at main.rs:12
 10.0%   10.0%  (gmp, std and the C library)
 10.0%   10.0%  (sha2-1.0.0)

 share  task name or spawn site
 70.0%  spawned at main.rs:9:5
         60.0%  shop::hash at main.rs:20
         10.0%  (sha2-1.0.0)
 20.0%  "</text>; a 1"
         20.0%  shop::get at main.rs:12
 10.0%  outside any task
         10.0%  (gmp, std and the C library)
"#;
        assert_eq!(profile(SHOP).unwrap().summary(), expected);
    }
}
