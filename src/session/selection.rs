use std::path::Path;

use crate::model::{Time, digest_of};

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
        let is_within = |project: &str, wanted: &String| {
            let (project, wanted) = (project.replace('\\', "/"), wanted.replace('\\', "/"));
            Path::new(&project).ancestors().any(|folder| folder.ends_with(&wanted))
        };
        self.since.is_none_or(|since| started_at.is_some_and(|at| at >= since))
            && self.until.is_none_or(|until| started_at.is_some_and(|at| at < until))
            && (self.projects.is_empty()
                || project.is_some_and(|project| self.projects.iter().any(|wanted| is_within(project, wanted))))
    }

    pub(super) fn takes_every_turn(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.projects.is_empty()
    }

    /// Equal for two selections that take the same turns.
    pub fn digest(&self) -> u64 {
        let [since, until] = [self.since, self.until].map(|bound| Time::or_last(bound).to_le_bytes());
        let projects = self.projects.iter().map(String::as_bytes);
        digest_of(&[&since[..], &until[..]].into_iter().chain(projects).collect::<Vec<_>>())
    }
}
