//! Where Claude Code keeps transcripts.

use std::env;
use std::path::PathBuf;

use walkdir::WalkDir;

pub struct DefaultRoot {
    pub path: PathBuf,
    /// The user named it, so its absence is worth an error.
    pub is_named: bool,
}

/// Every folder that may hold this user's transcripts, whether or not it exists.
///
/// Each is a `projects` folder: the login credentials lie one level above.
pub fn default_roots(with_other_apps: bool) -> Vec<DefaultRoot> {
    let home = env::home_dir().unwrap_or_default();
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let config = folder("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let mut homes = match folder("CLAUDE_CONFIG_DIR") {
        // ccusage's users list several, with commas.
        Some(list) if !list.exists() => list.to_string_lossy().split(',').map(|one| one.trim().into()).collect(),
        Some(one) => vec![one],
        None => vec![home.join(".claude"), config.join("claude")],
    };
    let named = if folder("CLAUDE_CONFIG_DIR").is_some() { homes.len() } else { 0 };
    homes.extend(with_other_apps.then(|| home.join(".trpc-claudecode")));

    let desktop_apps = [
        Some(home.join("Library/Application Support/Claude")),
        Some(config.join("Claude")),
        folder("APPDATA").map(|data| data.join("Claude")),
        folder("LOCALAPPDATA").map(|data| data.join("Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude")),
    ];
    for app in desktop_apps.into_iter().flatten().filter(|_| with_other_apps) {
        // <organisation>/<workspace>/local_<id>/.claude
        let sessions = WalkDir::new(app.join("local-agent-mode-sessions")).min_depth(3).max_depth(3);
        homes.extend(
            sessions.into_iter().flatten().map(|entry| entry.path().join(".claude")).filter(|home| home.is_dir()),
        );
    }
    homes
        .into_iter()
        .enumerate()
        .map(|(place, home)| DefaultRoot { path: home.join("projects"), is_named: place < named })
        .collect()
}
