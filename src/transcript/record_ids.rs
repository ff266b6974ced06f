//! What a raw line shares with its copies, for taking lines out of a file.

use serde::Deserialize;

use crate::model::{digest, is_uuid};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordIds {
    r#type: Option<String>,
    uuid: Option<String>,
    leaf_uuid: Option<String>,
    session_id: Option<String>,
    forked_from: Option<Box<Self>>,
    message_uuid: Option<String>,
    message: Option<Message>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Response { id: String },
    Other(serde::de::IgnoredAny),
}

impl RecordIds {
    /// Of each record on the line.
    pub fn of(line: &[u8]) -> Vec<Self> {
        let line = super::salvage::mend(line);
        super::salvage::whole_objects(&line)
            .0
            .iter()
            .filter_map(|object| serde_json::from_str(object.text).ok())
            .collect()
    }

    /// The digests of its uuids and of its response's id.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        let original = self.forked_from.as_ref().and_then(|from| from.message_uuid.as_ref());
        let uuids =
            [self.uuid.as_ref(), self.leaf_uuid.as_ref(), original].into_iter().flatten().filter(|id| is_uuid(id));
        // Some relays give every response the same short one.
        let response = self.message.iter().filter_map(|message| match message {
            Message::Response { id } if id.len() >= 20 => Some(id),
            _ => None,
        });
        uuids.chain(response).map(|id| digest(id))
    }

    /// The digest of the session that it names.
    pub fn session(&self) -> Option<u64> {
        self.session_id.as_deref().map(digest)
    }

    /// Whether it repeats what earlier lines said, as a title does.
    pub fn is_recap(&self) -> bool {
        matches!(self.r#type.as_deref(), Some("custom-title" | "ai-title" | "summary" | "last-prompt"))
    }
}
