//! One profile of `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use ini::{Ini, ParseOption};

use crate::environment::variable;
use crate::files;

/// Has no `Debug`, so that its keys cannot end up in a message.
pub struct Profile {
    pub name: String,
    values: BTreeMap<String, String>,
    config: Ini,
}

impl Profile {
    pub fn read() -> Result<Self> {
        let name = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE")).unwrap_or("default".to_owned());
        let config = read_file("AWS_CONFIG_FILE", "config")?;
        let credentials = read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        // Later ones win.
        let sections = [
            config.section(Some("default")).filter(|_| name == "default"),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(&name)),
        ];
        ensure!(
            name == "default" || sections.iter().any(Option::is_some),
            "AWS_PROFILE names the profile {name}, which is in neither ~/.aws/config nor ~/.aws/credentials"
        );
        let pairs = sections.into_iter().flatten().flatten().filter(|(_, value)| !value.is_empty());
        let values = pairs.map(|(key, value)| (key.to_ascii_lowercase(), value.to_owned())).collect();
        Ok(Self { name, values, config })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).cloned()
    }

    /// One that the variable of the same name overrides.
    pub fn setting(&self, key: &str) -> Option<String> {
        variable(&format!("AWS_{}", key.to_ascii_uppercase())).or_else(|| self.get(key))
    }

    pub fn endpoint(&self) -> Option<String> {
        let of_s3 = || {
            // A service's settings follow its name, which is a key with no value.
            let services = self.config.section(Some(format!("services {}", self.get("services")?)))?;
            let after_s3 = services.iter().skip_while(|(key, _)| *key != "s3").skip(1);
            after_s3.take_while(|(_, value)| !value.is_empty()).find(|(key, _)| *key == "endpoint_url")
        };
        of_s3().map(|(_, url)| url.to_owned()).or_else(|| self.get("endpoint_url"))
    }
}

fn read_file(moved_by: &str, name: &str) -> Result<Ini> {
    let at_home = || Some(etcetera::home_dir().ok()?.join(".aws").join(name));
    let Some(path) = variable(moved_by).map(PathBuf::from).or_else(at_home) else { return Ok(Ini::new()) };
    let bytes = files::read(&path)?.unwrap_or_default();
    let as_written = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    Ini::load_from_str_opt(String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}'), as_written)
        .map_err(|error| anyhow!("cannot make sense of {} at line {}", path.display(), error.line))
}
