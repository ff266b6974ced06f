use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Time, digest, digest_of};

/// Which turns a run wants. A turn is taken or left whole, by its start and its folder.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub since: Option<Time>,
    /// Exclusive.
    pub until: Option<Time>,
    /// Any of them will do.
    pub projects: Vec<String>,
    pub skips_subagents: bool,
}

impl Selection {
    pub(super) fn takes(&self, started_at: Option<Time>, project: Option<&str>) -> bool {
        self.takes_time(started_at) && self.takes_project(project)
    }

    pub fn takes_time(&self, started_at: Option<Time>) -> bool {
        self.since.is_none_or(|since| started_at.is_some_and(|at| at >= since))
            && self.until.is_none_or(|until| started_at.is_some_and(|at| at < until))
    }

    pub fn takes_project(&self, project: Option<&str>) -> bool {
        let is_within = |project: &str, wanted: &String| {
            let (project, wanted) = (project.replace('\\', "/"), wanted.replace('\\', "/"));
            Path::new(&project).ancestors().any(|folder| folder.ends_with(&wanted))
        };
        self.projects.is_empty()
            || project.is_some_and(|project| self.projects.iter().any(|wanted| is_within(project, wanted)))
    }

    pub fn takes_every_turn(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.projects.is_empty()
    }

    /// Equal for two selections that take the same turns.
    pub fn digest(&self) -> u64 {
        let [since, until] = [self.since, self.until].map(|bound| Time::or_last(bound).to_le_bytes());
        let projects = self.projects.iter().map(String::as_bytes);
        digest_of(&[&since[..], &until[..]].into_iter().chain(projects).collect::<Vec<_>>())
    }
}

/// The outline of the turns of one file that selections have left out so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// The digest of the selection, if it was always the same one.
    by: Option<u64>,
    first: Option<Time>,
    last: Option<Time>,
    /// The digests of the names in their folders' paths.
    names: BTreeSet<u64>,
}

fn names_in(path: &str) -> impl Iterator<Item = u64> {
    path.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")).map(digest)
}

impl LeftOut {
    pub(super) fn new(selection: &Selection, started_at: Option<Time>, project: Option<&str>) -> Self {
        let names = names_in(project.unwrap_or_default()).collect();
        Self { by: Some(selection.digest()), first: started_at, last: started_at, names }
    }

    pub fn join(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|mut a, b| {
            a.names.extend(b.names);
            Self {
                by: a.by.filter(|_| a.by == b.by),
                first: Time::earliest(a.first, b.first),
                last: a.last.max(b.last),
                ..a
            }
        })
    }

    /// False only if `selection` would certainly leave them all out too.
    pub fn may_matter_to(&self, selection: &Selection) -> bool {
        let may_hold = |wanted: &String| names_in(wanted).all(|name| self.names.contains(&name));
        self.by != Some(selection.digest())
            && selection.since.is_none_or(|since| self.last >= Some(since))
            && selection.until.is_none_or(|until| self.first.is_some_and(|first| first < until))
            && (selection.projects.is_empty() || selection.projects.iter().any(may_hold))
    }
}
