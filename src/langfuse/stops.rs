//! The stops that hooks have reported. Each is a file, until all of its session has been delivered.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::model::{Label, Time};

const FOLDER: &str = "stops";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stopped {
    Nothing,
    Turn,
    Agent(Label),
    Session,
}

#[derive(Serialize, Deserialize)]
pub struct Stop {
    pub session_id: Label,
    pub transcript: PathBuf,
    pub stopped: Stopped,
    /// The latest time in the stopped thread's transcript.
    pub until: Time,
    pub task_id: Option<String>,
}

/// Those of the hooks with one set of settings. No hook sends what was meant for another project.
pub struct Stops {
    pub folder: PathBuf,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Stops {
    pub fn new(state: &Path, settings: u64) -> Self {
        Self { folder: state.join(FOLDER).join(format!("{settings:016x}")) }
    }

    /// Whatever their settings: that a thread has stopped is a fact for any run.
    pub(super) fn all(state: &Path) -> Vec<Stop> {
        entries(&state.join(FOLDER)).flat_map(|folder| Self { folder }.list()).map(|(_, stop)| stop).collect()
    }

    pub fn add(&self, stop: &Stop) -> Result<()> {
        files::create_folder(&self.folder)?;
        let name = format!("{}-{}.json", Time::now().0, std::process::id());
        files::replace(&self.folder.join(name), &serde_json::to_vec(stop)?)
    }

    /// Without one that cannot be read, its turn only waits for the clock.
    pub fn list(&self) -> Vec<(PathBuf, Stop)> {
        let paths = entries(&self.folder).filter(|path| path.extension() == Some("json".as_ref()));
        paths.filter_map(|path| serde_json::from_slice(&fs::read(&path).ok()?).ok().map(|stop| (path, stop))).collect()
    }
}
