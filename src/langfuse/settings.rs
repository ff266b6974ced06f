//! What is to be delivered, where to, and when.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ledger::Disclosure;
use super::{Address, Labels, Protocol};
use crate::input::Input;
use crate::model::digest;

pub enum Destination {
    Server {
        address: Address,
        state: PathBuf,
    },
    Folder(PathBuf),
    /// For a dry run with no keys.
    Unknown,
}

pub struct Delivery {
    pub input: Input,
    pub destination: Destination,
    pub protocol: Option<Protocol>,
    pub labels: Labels,
    pub max_chars: usize,
    pub settle: Duration,
    /// Whether the steps of a turn go out before all of it is finished.
    pub streams: bool,
    pub confirm_wait: Duration,
    pub subagent_window: Duration,
    pub is_dry_run: bool,
    pub verifies: bool,
    pub resends_missing: bool,
    pub may_loosen: bool,
}

impl Delivery {
    /// Such a run reads no transcript and sends nothing.
    pub fn only_verifies(&self) -> bool {
        self.verifies && !self.resends_missing
    }

    /// The folder that all servers' ledgers are below.
    pub fn state(&self) -> Option<&Path> {
        if let Destination::Server { state, .. } = &self.destination { Some(state) } else { None }
    }

    pub(super) fn disclosure(&self) -> Disclosure {
        Disclosure { settings: self.input.settings(), max_chars: self.max_chars }
    }

    /// Equal for two that would send the same of a session to the same project, but for the task id.
    pub fn digest(&self) -> u64 {
        let project = match &self.destination {
            Destination::Server { address, .. } => Some((address.base(), &address.public_key)),
            _ => None,
        };
        let Labels { user, environment, tags, .. } = &self.labels;
        digest(
            &serde_json::json!([project, self.disclosure(), self.input.selection.digest(), user, environment, tags])
                .to_string(),
        )
    }
}
