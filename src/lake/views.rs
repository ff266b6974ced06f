//! `views.sql`, which opens a lake in DuckDB.

use std::path::Path;

use anyhow::Result;

use crate::files;

const VIEWS: &[u8] = include_bytes!("views.sql");
/// How every version of it starts. A file that starts otherwise is the user's.
const MARK: &[u8] = b"-- turnlake's views";

pub fn provide(folder: &Path) -> Result<()> {
    let path = folder.join("views.sql");
    let stored = files::read(&path)?.unwrap_or_default();
    let is_ours = stored.is_empty() || stored.starts_with(MARK);
    if is_ours && stored != VIEWS { files::replace(&path, VIEWS) } else { Ok(()) }
}
