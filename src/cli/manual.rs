//! `turnlake completions` and `turnlake man`, both made from the definitions that the help comes from.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

use super::summary::{Summary, table};
use crate::files::cannot_write;

#[derive(Args)]
#[command(after_help = "Examples:\n  \
    turnlake completions bash > ~/.local/share/bash-completion/completions/turnlake\n  \
    turnlake completions zsh > ~/.zfunc/_turnlake\n  \
    turnlake completions fish > ~/.config/fish/completions/turnlake.fish")]
pub struct CompletionsArgs {
    /// The shell that is to read the script
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  turnlake man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// The folder for turnlake.1, and a page for each command
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(args: CompletionsArgs, mut definitions: Command) -> Result<Summary> {
    // Not straight to standard output, where a closed pipe would be a panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definitions, "turnlake", &mut script);
    Ok(Summary { text: String::from_utf8(script)?, ..Summary::default() })
}

pub fn man(ManArgs { folder }: ManArgs, definitions: Command) -> Result<Summary> {
    // Unlike all else that turnlake writes, these are for every user to read.
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(definitions, &folder))
        .with_context(|| cannot_write(&folder))?;
    let written = format!("{}, and a page for each command", folder.join("turnlake.1").display());
    Ok(Summary { text: table([("Wrote", written)]), ..Summary::default() })
}
