//! Two outputs as a unified diff that fits in a report.

use similar::TextDiff;

use crate::text::clipped;

/// Comparing takes time by the square of this.
const MOST_LINES_COMPARED: usize = 1000;
const MOST_LINES_KEPT: usize = 60;
const CONTEXT: usize = 2;

/// Nothing, if they are the same.
pub fn output_difference(before: &str, after: &str) -> Option<String> {
    let shared = before.lines().zip(after.lines()).take_while(|(a, b)| a == b).count().saturating_sub(CONTEXT);
    let [before, after] =
        [before, after].map(|text| text.lines().skip(shared).take(MOST_LINES_COMPARED).collect::<Vec<_>>());
    let difference = TextDiff::from_slices(&before, &after);
    let mut lines = Vec::new();
    for hunk in difference.grouped_ops(CONTEXT) {
        lines.push(format!("@@ line {} @@", shared + hunk[0].new_range().start + 1));
        let changes = hunk.iter().flat_map(|operation| difference.iter_changes(operation));
        lines.extend(changes.map(|change| format!("{}{}", change.tag(), clipped(change.value(), 240))));
    }
    if lines.len() > MOST_LINES_KEPT {
        lines.splice(MOST_LINES_KEPT.., ["[more lines left out]".to_owned()]);
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
