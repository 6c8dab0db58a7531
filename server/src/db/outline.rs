//! A history without the words that only a report needs, in a form that is quick to read.
//!
//! A busy server reads one for most of its decisions. It leads to the same tasks as the whole history.

use bisectrix_engine::history::{History, Revision};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Outline {
    /// With a space after each.
    ids: String,
    /// For each revision: how many parents, how far back each is, how many paths, and the paths.
    links: Vec<u32>,
    /// The few that have more to them than that.
    unusual: Vec<(u32, Revision)>,
    /// All but the revisions.
    rest: History,
}

impl Outline {
    /// How its JSON begins, which tells it from the facts that earlier releases stored in its place.
    pub const START: &str = r#"{"ids":"#;

    /// Nothing, for a history that a worker should not have sent.
    pub fn of(history: &History) -> Option<Self> {
        if !history.is_well_formed() || history.revisions.iter().any(|revision| revision.id.contains(' ')) {
            return None;
        }
        let (paths, release) = (history.paths.clone(), history.release.clone());
        let rest = History { revisions: Vec::new(), paths, release, ..*history };
        let mut outline = Outline { ids: String::new(), links: Vec::new(), unusual: Vec::new(), rest };
        for (revision, at) in history.revisions.iter().zip(0..) {
            let Revision {
                id, parents, paths, boundary, skipped, prebuilt, foreign, same_tree, package, reverts, ..
            } = revision;
            outline.ids.extend([id, " "]);
            outline.links.push(parents.len() as u32);
            outline.links.extend(parents.iter().map(|parent| at - parent));
            outline.links.push(paths.len() as u32);
            outline.links.extend(paths);
            let marks = Revision {
                boundary: *boundary,
                skipped: *skipped,
                prebuilt: *prebuilt,
                foreign: *foreign,
                same_tree: *same_tree,
                package: package.clone(),
                reverts: *reverts,
                ..Revision::default()
            };
            if marks != Revision::default() {
                outline.unusual.push((at, marks));
            }
        }
        Some(outline)
    }

    pub fn into_history(self) -> History {
        let (mut links, mut unusual) = (self.links.into_iter(), self.unusual.into_iter().peekable());
        let mut list = || {
            let count = links.next().unwrap_or(0) as usize;
            links.by_ref().take(count).collect::<Vec<u32>>()
        };
        let ids: Vec<&str> = self.ids.split_terminator(' ').collect();
        let revisions = ids.into_iter().enumerate().map(|(at, id)| Revision {
            id: id.to_owned(),
            parents: list().into_iter().map(|back| at as u32 - back).collect(),
            paths: list(),
            ..unusual.next_if(|(marked, _)| *marked as usize == at).unwrap_or_default().1
        });
        History { revisions: revisions.collect(), ..self.rest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_all_but_the_words() {
        let revision =
            |id: &str, parents: &[u32]| Revision { id: id.into(), parents: parents.into(), ..Revision::default() };
        let revisions = vec![
            Revision { boundary: true, ..revision("a", &[]) },
            Revision { paths: vec![1, 0], prebuilt: true, ..revision("b", &[0]) },
            Revision { same_tree: true, ..revision("c", &[0]) },
            Revision { skipped: true, foreign: true, reverts: Some(1), ..revision("d", &[2, 1]) },
        ];
        let bare =
            History { revisions, paths: vec!["x".into(), "y".into()], bad: 3, has_pins: true, ..History::default() };
        let mut full = bare.clone();
        full.revisions[2].subject = Some("Fold barriers".into());
        let json = serde_json::to_string(&Outline::of(&full).unwrap()).unwrap();
        assert!(json.starts_with(Outline::START));
        assert_eq!(serde_json::from_str::<Outline>(&json).unwrap().into_history(), bare);
    }
}
