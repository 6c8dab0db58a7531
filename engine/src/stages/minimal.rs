//! Finds a set of things that shows the symptom, and from which none can be left out.

use std::collections::VecDeque;

pub struct Minimal {
    pub kept: Vec<usize>,
    /// Those of `kept` without which nothing can be tested, so that they are neither needed nor not.
    pub undecided: Vec<usize>,
}

/// All the `groups` together show it. Each is first left out whole, then by halves.
/// `shows` gives nothing for a set that cannot be tested.
pub fn minimal<E>(
    groups: Vec<Vec<usize>>,
    mut shows: impl FnMut(&[usize]) -> Result<Option<bool>, E>,
) -> Result<Minimal, E> {
    let mut kept = groups.concat();
    kept.sort_unstable();
    let mut pending: VecDeque<Vec<usize>> = groups.into_iter().filter(|group| !group.is_empty()).collect();
    loop {
        let (count, mut undecided) = (kept.len(), Vec::new());
        while let Some(group) = pending.pop_front() {
            let rest: Vec<usize> = kept.iter().copied().filter(|item| !group.contains(item)).collect();
            match (shows(&rest)?, &group[..]) {
                (Some(true), _) => kept = rest,
                (Some(false), [_]) => {}
                (None, [item]) => undecided.push(*item),
                _ => {
                    let (first, second) = group.split_at(group.len() / 2);
                    pending.push_front(second.to_vec());
                    pending.push_front(first.to_vec());
                }
            }
        }
        if kept.len() == count {
            return Ok(Minimal { kept, undecided });
        }
        // One that was needed beside the others may not be now that they are gone.
        pending = kept.iter().map(|&item| vec![item]).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn two_of_many_are_found_in_few_trials() {
        let mut tried = BTreeSet::new();
        let found = minimal::<()>(vec![(0..64).collect()], |set| {
            tried.insert(set.to_vec());
            Ok(Some(set.contains(&5) && set.contains(&40)))
        });
        assert_eq!(found.unwrap().kept, [5, 40]);
        assert!(tried.len() <= 26, "{}", tried.len());
    }

    #[test]
    fn one_that_another_needs_is_dropped_after_it() {
        let shows = |set: &[usize]| Ok::<_, ()>((set.contains(&0) || !set.contains(&1)).then(|| set.contains(&2)));
        let found = minimal(vec![vec![0], vec![1], vec![2]], shows).unwrap();
        assert_eq!((found.kept, found.undecided), (vec![2], vec![]));
    }
}
